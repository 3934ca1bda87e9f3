"""Denoises a region under a plan: the one path for whole arrays, chunks and previews."""

import math
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region, invalid, regions
from napari_prdenoise.arrays.axes import colour_planes, to_planes
from napari_prdenoise.arrays.dtypes import Caster
from napari_prdenoise.inference.backends.devices import is_out_of_memory
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.series import neighbours
from napari_prdenoise.jobs import Job, Progress, map_ahead
from napari_prdenoise.memory import fits_in_memory

SMALLEST_TILE = 32
# A GPU would otherwise wait while the processor prepares each tile and stores its result.
TILES_AHEAD = {"cpu": 0, "mps": 1, "cuda": 2}


def _denoise_tile(plan: Plan, block: np.ndarray, tile: Region) -> np.ndarray:
    """Denoised float planes, without alpha, for one tile of a block that starts on the grid."""
    read = regions.grow(tile, plan.axes, block.shape, plan.halo, plan.grid)
    seen = regions.grow(tile, plan.axes, block.shape, plan.halo - invalid.REACH, plan.grid)

    def window(inner: Region, outer: Region) -> tuple[Any, ...]:
        slices = regions.within(inner, outer)
        return ..., slices[plan.axes.index("Y")], slices[plan.axes.index("X")]

    wide = block.dtype.itemsize > (4 if block.dtype.kind == "f" else 2)
    planes = np.ascontiguousarray(colour_planes(block[read], plan.axes), "f8" if wide else "f4")
    hidden = invalid.find_invalid(planes.reshape(-1, *planes.shape[-2:])).reshape(planes.shape)
    visible, hidden = planes[window(seen, read)], hidden[window(seen, read)]
    visible = np.where(hidden, np.nan, visible) if hidden.any() else visible

    [row] = plan.for_part(tile).treatments
    channels = row[0].variant.channels
    if plan.context_axis is not None:
        visible = neighbours.gather(visible, ImageArray(block, plan.axes), seen, plan.context_axis)
        channels = neighbours.WINDOW
    groups = visible.reshape(-1, len(row), channels, *visible.shape[-2:])
    noise = [t.noise(groups[:, i], plan.device)[window(tile, seen)] for i, t in enumerate(row)]
    planes = planes[window(tile, read)]
    return planes - plan.strength * np.stack(noise, 1, dtype=planes.dtype).reshape(planes.shape)


def _tile_steps(plan: Plan, region: Region, side: int) -> list[int]:
    """A tile holds one channel, where channels are treated differently."""
    shape = [1 if i == plan.channel_axis else n for i, n in enumerate(regions.shape_of(region))]
    return regions.tile_steps(shape, plan.axes, side, plan.grid)


def _denoise_tiles(
    plan: Plan, block: np.ndarray, region: Region
) -> Iterator[tuple[Region, np.ndarray]]:
    """Each tile with its planes. The tiles shrink if the device runs out of memory."""
    side, ahead = plan.tile, TILES_AHEAD[plan.device.where.type]
    tiles = deque(regions.split(region, _tile_steps(plan, region, side)))
    while tiles:
        try:
            for planes in map_ahead(partial(_denoise_tile, plan, block), list(tiles), ahead):
                yield tiles.popleft(), planes
        except RuntimeError as error:
            if not is_out_of_memory(error) or side <= SMALLEST_TILE:
                raise
            side //= 2
            steps = _tile_steps(plan, tiles[0], side)
            tiles = deque(piece for tile in tiles for piece in regions.split(tile, steps))


def denoise_region(plan: Plan, image: ImageArray, region: Region | None = None) -> Job[np.ndarray]:
    """Denoise part of an image, or all of it. A region takes in all of the S axis."""
    region = region or regions.whole(image.shape)
    shape = regions.shape_of(region)
    if not fits_in_memory(shape, plan.dtype):
        raise ValueError(
            f"The result would take {math.prod(shape) * plan.dtype.itemsize / 1e9:.1f} GB, more "
            "than the free memory. Pass a dask or zarr array, or use 'prdenoise denoise'."
        )
    read = plan.needed(region, image.shape)
    plan, block, region = plan.for_part(read), image.read(read), regions.within(region, read)
    result, cast = np.empty(shape, plan.dtype), Caster(plan.dtype)

    done = 0
    for tile, planes in _denoise_tiles(plan, block, region):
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
