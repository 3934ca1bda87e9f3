"""Denoises a region under a plan: the one path for whole arrays, chunks and previews."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.arrays.axes import to_planes
from napari_prdenoise.arrays.pieces import Pieces
from napari_prdenoise.inference.backends.base import Device
from napari_prdenoise.inference.backends.devices import is_out_of_memory
from napari_prdenoise.inference.backends.proof import distrust, proven
from napari_prdenoise.inference.backends.transfers import start
from napari_prdenoise.inference.buffer import PlaneBuffer
from napari_prdenoise.inference.casting import check_rounding, warn_of_loss
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.tiles import denoise_tile
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.memory import fits_in_memory

SMALLEST_TILE = 32
# Where a plane's neighbours would take more bytes than this, a stack is streamed in bands.
NEIGHBOURS_BYTES = 650_000_000
# A card has this many tiles to work on while the caller reads the next chunk and writes the last.
TILES_AHEAD = {"cpu": 0, "mps": 0, "cuda": 6}


class Denoised(NamedTuple):
    """The result, then any uncertainty map, and how many of the pixels were spikes."""

    arrays: tuple[np.ndarray, ...]
    spikes: int

    @property
    def pixels(self) -> np.ndarray:
        """The result."""
        return self.arrays[0]


# Tiles, each with its planes (n, sample, Y, X) for each of the plan's `dtypes`.
Tiles = Iterator[tuple[Region, list[np.ndarray]]]


@dataclass
class _Run:
    """Works through chunks. Tiles shrink if memory runs out, and a device that errs gives way."""

    plan: Plan
    device: Device
    side: int
    spikes: int = 0
    change: float = 0
    total: float = 0

    @classmethod
    def of(cls, plan: Plan) -> "_Run":
        return cls(plan, proven(plan.device), plan.tile)

    @property
    def axis(self) -> int | None:
        return self.plan.series.axis if self.plan.series else None

    def steps(self, region: Region) -> list[int]:
        plan = self.plan
        return regions.tile_steps(
            regions.shape_of(region), plan.axes, self.side, plan.footprint.grid
        )

    def _begun(self, buffer: PlaneBuffer, region: Region) -> Iterator[Tiles]:
        """Begins each tile of a region, and gives what will wait for it."""
        for tile in regions.split(region, self.steps(region)):
            work = partial(
                denoise_tile, self.plan, self.device, replace(buffer, where=self.device.home), tile
            )
            yield self._finished(buffer, tile, replace(self), start(self.device.home, work))

    def _finished(
        self, buffer: PlaneBuffer, tile: Region, then: "_Run", wait: Callable[[], list[np.ndarray]]
    ) -> Tiles:
        try:
            *parts, (spikes, found, change, total) = wait()
        except RuntimeError as error:
            if not is_out_of_memory(error) or then.side <= SMALLEST_TILE:
                raise
            self.side = min(self.side, then.side // 2)
        else:
            if np.isfinite(found):
                check_rounding(change, self.plan.dtype)
                self.spikes += int(spikes)
                self.change, self.total = self.change + change, self.total + total
                yield tile, parts
                return
            self.device = distrust(then.device, "gave values that are not finite")
        for again in self._begun(buffer, tile):
            yield from again

    def tiles(self, image: ImageArray, chunks: Iterable[Region]) -> Tiles:
        """In order. Chunks that follow each other along a series keep their shared neighbours."""
        plan, waiting = self.plan, deque[Tiles]()
        buffer = PlaneBuffer.empty(image, self.device.home, plan.pattern)
        for chunk in chunks:
            # In two steps, so that the old planes are freed before the new ones are read.
            buffer = buffer.kept_for(plan.needed(chunk, image.shape), self.axis)
            buffer = buffer.filled(image, self.axis)
            for begun in self._begun(buffer, chunk):
                waiting.append(begun)
                if len(waiting) > TILES_AHEAD[self.device.where.type]:
                    yield from waiting.popleft()
        while waiting:
            yield from waiting.popleft()
        warn_of_loss(self.change, self.total, plan.dtype)


def _store(
    arrays: tuple[np.ndarray, ...], place: Region, axes: str, parts: list[np.ndarray]
) -> None:
    for array, planes in zip(arrays, parts, strict=True):
        target = to_planes(array[place], axes)
        target[...] = planes.reshape(target.shape)


def _empty(plan: Plan, region: Region) -> tuple[np.ndarray, ...]:
    return tuple(np.empty(regions.shape_of(region), dtype) for dtype in plan.dtypes)


def denoise_region(plan: Plan, image: ImageArray, region: Region | None = None) -> Job[Denoised]:
    """Denoise part of an image, or all of it. A region takes in all of the S axis."""
    region = region or regions.whole(image.shape)
    if not fits_in_memory((len(plan.dtypes), *regions.shape_of(region)), plan.dtypes[-1]):
        size = regions.size_of(region) * sum(dtype.itemsize for dtype in plan.dtypes)
        raise ValueError(
            f"The result would take {size / 1e9:.1f} GB, more than the free memory. Pass a dask or "
            "zarr array, or use 'prdenoise denoise'."
        )
    image = ImageArray(Pieces.read(image, plan.needed(region, image.shape)), plan.axes)
    run, arrays, done = _Run.of(plan), _empty(plan, region), 0
    chunks = regions.split_along(region, run.steps(region), run.axis)
    for tile, parts in run.tiles(image, chunks):
        _store(arrays, regions.within(tile, region), plan.axes, parts)
        done += regions.size_of(tile)
        yield Progress(done, regions.size_of(region))
    return Denoised(arrays, run.spikes)


def denoise_chunks(
    plan: Plan, image: ImageArray, deliver: Callable[[Region, Denoised], object]
) -> Job[int]:
    """Deliver each denoised chunk with the number of spikes so far, and return their total.

    In a series, the chunks run along its axis, so that each plane is read once.
    """
    axis, area = None, math.inf
    if series := plan.series:
        axis, samples = series.axis, dict(zip(plan.axes, image.shape, strict=True)).get("S", 1)
        planes = min(2 * series.neighbourhood.reach * series.stride + 1, image.shape[axis])
        area = NEIGHBOURS_BYTES / (planes * samples * image.dtype.itemsize)
    run, chunks = _Run.of(plan), partial(regions.chunks, image.shape, plan.axes, axis, area)
    tiles, done = run.tiles(image, chunks()), 0
    for chunk in chunks():
        arrays, end = _empty(plan, chunk), done + regions.size_of(chunk)
        while done < end:
            tile, parts = next(tiles)
            _store(arrays, regions.within(tile, chunk), plan.axes, parts)
            done += regions.size_of(tile)
            yield Progress(done, math.prod(image.shape))
        deliver(chunk, Denoised(arrays, run.spikes))
    next(tiles, None)  # Lets the run end, and give any warning.
    return run.spikes
