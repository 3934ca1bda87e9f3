"""Denoises a region under a plan: the one path for whole arrays, chunks and previews."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.arrays.axes import to_planes
from napari_prdenoise.arrays.dtypes import Caster
from napari_prdenoise.arrays.pieces import Pieces
from napari_prdenoise.inference.backends.devices import is_out_of_memory
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.tiles import Denoised, denoise_tile
from napari_prdenoise.jobs import Job, Progress, map_ahead, part_of
from napari_prdenoise.memory import fits_in_memory

SMALLEST_TILE = 32
# Where a plane's neighbours would take more bytes than this, a stack is streamed in bands.
NEIGHBOURS_BYTES = 650_000_000
# A GPU would otherwise wait while the processor prepares each tile and stores its result.
TILES_AHEAD = {"cpu": 0, "mps": 1, "cuda": 2}


def _tiles(plan: Plan, region: Region, side: int) -> Iterator[Region]:
    steps = regions.tile_steps(regions.shape_of(region), plan.axes, side, plan.footprint.grid)
    return regions.split(region, steps)


def _denoise_tiles(plan: Plan, held: Pieces, region: Region) -> Iterator[tuple[Region, Denoised]]:
    """Each tile with its planes. The tiles shrink if the device runs out of memory."""
    side, ahead = plan.tile, TILES_AHEAD[plan.device.where.type]
    tiles = deque(_tiles(plan, region, side))
    while tiles:
        try:
            for denoised in map_ahead(partial(denoise_tile, plan, held), list(tiles), ahead):
                yield tiles.popleft(), denoised
        except RuntimeError as error:
            if not is_out_of_memory(error) or side <= SMALLEST_TILE:
                raise
            side //= 2
            tiles = deque(piece for tile in tiles for piece in _tiles(plan, tile, side))


def denoise_region(plan: Plan, image: ImageArray, region: Region | None = None) -> Job[Denoised]:
    """Denoise part of an image, or all of it. A region takes in all of the S axis."""
    region = region or regions.whole(image.shape)
    shape = regions.shape_of(region)
    if not fits_in_memory((len(plan.dtypes), *shape), plan.dtypes[-1]):
        size = math.prod(shape) * sum(dtype.itemsize for dtype in plan.dtypes)
        raise ValueError(
            f"The result would take {size / 1e9:.1f} GB, more than the free memory. Pass a dask or "
            "zarr array, or use 'prdenoise denoise'."
        )
    held = Pieces.read(image, plan.needed(region, image.shape))
    arrays, casts = [np.zeros(shape, d) for d in plan.dtypes], [*map(Caster, plan.dtypes)]

    done = spikes = 0
    for tile, (parts, count) in _denoise_tiles(plan, held, region):
        targets = [to_planes(x[regions.within(tile, region)], plan.axes) for x in arrays]
        colours = parts[0].shape[1]
        for target, cast, planes in zip(targets, casts, parts, strict=True):
            target[..., :colours, :, :] = cast(planes).reshape(
                *target.shape[:-3], *planes.shape[1:]
            )
        if colours < targets[0].shape[-3]:
            alpha = to_planes(held[tile], plan.axes)[..., colours:, :, :]
            targets[0][..., colours:, :, :] = Caster(plan.dtype)(alpha.astype(parts[0].dtype))
        done, spikes = done + regions.size_of(tile), spikes + count
        yield Progress(done, math.prod(shape))
    casts[0].warn_of_loss()
    return Denoised(tuple(arrays), spikes)


def denoise_chunks(
    plan: Plan, image: ImageArray, deliver: Callable[[Region, Denoised], object]
) -> Job[int]:
    """Deliver each denoised chunk with the number of spikes so far, and return their total.

    In a series, the chunks run along its axis and keep their neighbours for the next, so that each
    plane is read once.
    """
    done, spikes, held = 0, 0, None
    axis, area = None, math.inf
    if series := plan.series:
        axis, samples = series.axis, dict(zip(plan.axes, image.shape, strict=True)).get("S", 1)
        planes = min(2 * series.neighbourhood.reach * series.stride + 1, image.shape[axis])
        area = NEIGHBOURS_BYTES / (planes * samples * image.dtype.itemsize)
    for chunk in regions.chunks(image.shape, plan.axes, axis, area):
        held = Pieces.read(image, plan.needed(chunk, image.shape), axis, held)
        job, size = denoise_region(plan, ImageArray(held, plan.axes), chunk), regions.size_of(chunk)
        arrays, count = yield from part_of(job, done, size, math.prod(image.shape))
        done, spikes = done + size, spikes + count
        deliver(chunk, Denoised(arrays, spikes))
    return spikes
