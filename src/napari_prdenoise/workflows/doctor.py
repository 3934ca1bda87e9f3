"""Says what is installed, which devices work, and how fast they are."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from time import perf_counter

import numpy as np
import torch

from napari_prdenoise.arrays import ImageArray
from napari_prdenoise.inference.backends import devices
from napari_prdenoise.inference.backends.base import CPU, Device
from napari_prdenoise.inference.backends.proof import TOLERANCE, disagreement
from napari_prdenoise.inference.engine import denoise_region
from napari_prdenoise.inference.planning import DEFAULT_TILE, make_plan
from napari_prdenoise.jobs import drain
from napari_prdenoise.settings import Settings

PACKAGES = "napari-prdenoise", "torch", "numpy", "napari", "dask", "zarr", "tifffile"


def _versions() -> Iterator[str]:
    yield f"Python {platform.python_version()} on {platform.platform()}"
    for name in PACKAGES:
        with suppress(PackageNotFoundError):
            yield f"{name} {version(name)}"


def _rate(device: Device) -> float:
    """Megapixels a second from array to array, once the noise is measured and the device warm."""
    tile = DEFAULT_TILE[device.where.type]
    shape = 1 if device.where.type == "cpu" else 8, tile, tile
    image = ImageArray(np.random.default_rng(0).integers(90, 110, shape, np.uint16), "CYX")
    plan = replace(drain(make_plan(image, Settings(device="cpu"))), device=device, tile=tile)
    for _ in range(2):
        start = perf_counter()
        result = drain(denoise_region(plan, image))
    return result.pixels.size / 1e6 / (perf_counter() - start)


def _trial(device: Device) -> str:
    try:
        off = disagreement(device)
        if not off < TOLERANCE:
            return f"{device}: WRONG, by {off:.1%} of the noise. It will not be used."
        return (
            f"{device}: agrees to {off:.1%} of the noise, {_rate(device):.3g} megapixels a second"
        )
    except RuntimeError as error:
        return f"{device}: FAILED. {error}"


def examine() -> Iterator[str]:
    """The report, a line at a time. Agreement is with the processor's float32."""
    yield from _versions()
    yield f"Processor: {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
    yield f"NVIDIA card: {devices.nvidia_card() or 'none found'}"
    places = [CPU.where, *[torch.device("mps")] * torch.backends.mps.is_available()]
    for index in range(max(torch.cuda.device_count(), bool(devices.nvidia_card()))):
        if problem := devices.cuda_problem(index):
            yield f"cuda:{index} is not used. {problem}"
        else:
            places.append(torch.device("cuda", index))
    yield from (_trial(devices.fastest_on(where)) for where in places)
    yield f"Used by default: {devices.choose_device()}"
