"""Images too large to read at once, denoised a chunk at a time."""

import math
from collections.abc import Callable

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.inference.engine import denoise_region
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.jobs import Job, part_of


def denoise_chunks(
    plan: Plan, image: ImageArray, write: Callable[[Region, np.ndarray], object]
) -> Job[None]:
    """Hand each denoised chunk to `write`."""
    done, total = 0, math.prod(image.shape)
    for chunk in regions.chunks(image.shape, plan.axes):
        size = regions.size_of(chunk)
        write(chunk, (yield from part_of(denoise_region(plan, image, chunk), done, size, total)))
        done += size
