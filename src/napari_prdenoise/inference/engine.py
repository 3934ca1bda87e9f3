"""Denoises a region under a plan: the one path for whole arrays, chunks and previews."""

import math
from collections import deque
from typing import Any

import numpy as np

from napari_prdenoise.inference import regions
from napari_prdenoise.inference.axes import to_planes, without_alpha
from napari_prdenoise.inference.casting import Caster, fits_in_memory
from napari_prdenoise.inference.devices import is_out_of_memory
from napari_prdenoise.inference.held import find_held
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.regions import Region
from napari_prdenoise.inference.runner import predict_noise
from napari_prdenoise.jobs import Job, Progress

SMALLEST_TILE = 32
# Planes are scaled to about this range: far from both ends of what float16 holds.
RANGE_BITS = 8


def _noise(plan: Plan, planes: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The noise to subtract from float planes of shape (n, channels, Y, X)."""
    visible = np.where(held, np.nan, planes) if held.any() else planes
    low = np.fmin.reduce(visible, axis=(2, 3), keepdims=True)
    span = np.fmax.reduce(np.fmax.reduce(visible, axis=(2, 3), keepdims=True) - low, 1)[:, None]
    # Scaling by a power of two is exact, so it cannot make one tile differ from the next.
    limit = np.finfo(planes.dtype).maxexp - 2
    exponent = (RANGE_BITS - np.frexp(np.nan_to_num(span))[1]).clip(-limit, limit)
    scale = np.ldexp(planes.dtype.type(1), exponent)
    batch = visible - low
    batch *= scale
    noise = predict_noise(plan.variant, plan.device, batch.astype(np.float32, copy=False))
    return noise * (plan.strength / scale)


def _denoise_tile(plan: Plan, block: np.ndarray, tile: Region) -> np.ndarray:
    """Denoised float planes, without alpha, for one tile of a block that starts on the grid."""
    read = regions.grow(tile, plan.axes, block.shape, plan.halo, plan.grid)
    seen = regions.grow(tile, plan.axes, block.shape, plan.variant.network.halo, plan.grid)

    def window(inner: Region, outer: Region) -> tuple[Any, ...]:
        slices = regions.within(inner, outer)
        return ..., slices[plan.axes.index("Y")], slices[plan.axes.index("X")]

    samples = without_alpha(to_planes(block[read], plan.axes))
    wide = block.dtype.itemsize > (4 if block.dtype.kind == "f" else 2)
    planes = np.ascontiguousarray(samples, np.float64 if wide else np.float32)
    planes = planes.reshape(-1, plan.variant.channels, *planes.shape[-2:])
    held = find_held(planes.reshape(-1, *planes.shape[-2:])).reshape(planes.shape)
    noise = _noise(plan, planes[window(seen, read)], held[window(seen, read)])
    result = planes[window(tile, read)] - noise[window(tile, seen)]
    return result.reshape(*samples.shape[:-2], *result.shape[-2:])


def denoise_region(plan: Plan, image: Any, region: Region | None = None) -> Job[np.ndarray]:
    """Denoise part of an image, or all of it. A region takes in all of the S axis."""
    region = region or regions.whole(image.shape)
    shape = regions.shape_of(region)
    if not fits_in_memory(shape, plan.dtype):
        raise ValueError(
            f"The result would take {math.prod(shape) * plan.dtype.itemsize / 1e9:.1f} GB, more "
            "than the free memory. Pass a dask or zarr array, or use 'prdenoise denoise'."
        )
    read = regions.grow(region, plan.axes, image.shape, plan.halo, plan.grid)
    block, region = np.asarray(image[read]), regions.within(region, read)
    result, cast = np.empty(shape, plan.dtype), Caster(plan.dtype)

    side, done = plan.tile, 0
    tiles = deque(regions.split(region, regions.tile_steps(shape, plan.axes, side, plan.grid)))
    while tiles:
        try:
            planes = _denoise_tile(plan, block, tiles[0])
        except RuntimeError as error:
            if not is_out_of_memory(error) or side <= SMALLEST_TILE:
                raise
            side //= 2
            steps = regions.tile_steps(regions.shape_of(tiles[0]), plan.axes, side, plan.grid)
            tiles = deque(piece for tile in tiles for piece in regions.split(tile, steps))
            continue
        tile = tiles.popleft()
        target = to_planes(result[regions.within(tile, region)], plan.axes)
        colours = planes.shape[-3]
        target[..., :colours, :, :] = cast(planes)
        if colours < target.shape[-3]:
            alpha = to_planes(block[tile], plan.axes)[..., colours:, :, :]
            target[..., colours:, :, :] = Caster(plan.dtype)(alpha.astype(planes.dtype))
        done += regions.size_of(tile)
        yield Progress(done, result.size)
    cast.warn_of_loss()
    return result
