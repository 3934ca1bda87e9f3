"""How many pixels the host can pass to a GPU and back, measured without one.

python benchmarks/host.py

The caller's thread reads, copies to pinned memory and stores results: here a tile's work is left
out, and an upload is a copy into a buffer. The device's thread launches kernels: that takes at most
as long as a tile of a few pixels takes on the processor.
"""

import math
import time
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import torch
from skimage import data

from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.inference import buffer, engine
from napari_prdenoise.inference.backends.base import CPU
from napari_prdenoise.inference.planning import DEFAULT_TILE, make_plan
from napari_prdenoise.jobs import drain
from napari_prdenoise.settings import Settings

RNG, SCENE = np.random.default_rng(0), data.camera() / 8
reused = cache(lambda shape, dtype: torch.zeros(shape, dtype=dtype))


def upload(pixels, _):
    x = torch.from_numpy(pixels)
    return reused(x.shape, x.dtype).copy_(x)


def no_work(plan, device, planes, tile):
    *leading, height, width = regions.shape_of(tile)
    return [reused((math.prod(leading), 1, height, width), torch.float32), torch.zeros(4)]


def timed(job):
    start = time.perf_counter()
    return drain(job), time.perf_counter() - start


def rates(frames, repeats, context):
    noisy = RNG.poisson(SCENE, (frames, 512, 512)).astype("u2")
    image = ImageArray(np.tile(noisy, (1, repeats, repeats)), "TYX")
    settings = Settings(device="cpu", tile=DEFAULT_TILE["cuda"], context=context)
    plan, planning = timed(make_plan(image, settings))
    plan = replace(plan, device=CPU)
    with (
        mock.patch.object(engine, "denoise_tile", no_work),
        mock.patch.object(buffer, "upload", upload),
    ):
        # A virtual machine takes far longer over memory that it has never touched.
        drain(engine.denoise_region(plan, image))
        steps = []
        start = time.perf_counter()
        drain(engine.denoise_region(plan, image), steps.append)
        copying = time.perf_counter() - start

    tiny = ImageArray(image.data[:, :16, :16], "TYX")
    middle = slice(frames // 2, frames // 2 + 1), slice(0, 16), slice(0, 16)
    launching = min(timed(engine.denoise_region(plan, tiny, middle))[1] for _ in range(9))
    size = image.data.size / 1e6
    print(
        f"{image.shape}, {plan.context or 'a plane'}: Mpx/s copying {size / copying:.0f}, "
        f"launching {size / len(steps) / launching:.0f} ({1000 * launching:.1f} ms a tile); "
        f"planning takes {planning:.2f} s once"
    )


if __name__ == "__main__":
    rates(1, 16, None)
    rates(100, 4, None)
    rates(100, 4, "auto")
