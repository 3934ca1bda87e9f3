"""Gathers the means of the planes that go with each plane of a stack."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_prdenoise.arrays import Region, regions
from napari_prdenoise.inference.buffer import PlaneBuffer, indices_of
from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.models.spec import Neighbourhood

# A plane that has moved further than this many pixels from another is left out of its neighbours.
FURTHEST = 64


class BlockMeans(NamedTuple):
    """`means` is (plane, block, sample, Y, X), NaN where missing. `counts` is (plane, block)."""

    means: Tensor
    counts: Tensor

    def grouped(self, samples: int) -> "BlockMeans":
        """The same, as planes of this many samples."""
        groups = self.means.shape[2] // samples
        means = self.means.reshape(*self.counts.shape, groups, samples, *self.means.shape[3:])
        means = means.swapaxes(1, 2).reshape(-1, means.shape[1], *means.shape[3:])
        return BlockMeans(means, self.counts.repeat_interleave(groups, 0))


@dataclass(frozen=True, eq=False)
class Series:
    """Along `axis`, every `stride`-th plane shows one scene.

    If the scene moves, `track` has the image's axes, with Y, X and S of length 1, and then the
    scene's place in Y and X. A resonant scanner has put the odd rows `comb` pixels to the right.
    """

    axis: int
    neighbourhood: Neighbourhood
    stride: int = 1
    track: np.ndarray | None = None
    comb: int = 0

    @property
    def margin(self) -> int:
        """How much further than usual the neighbours are read in Y and X."""
        return abs(self.comb) + (0 if self.track is None else FURTHEST)

    def transposed(self, order: list[int]) -> "Series":
        """The series of `image.transpose(order)`."""
        track = None if self.track is None else self.track.transpose(*order, -1)
        return replace(self, axis=order.index(self.axis), track=track)

    def needed(self, part: slice, length: int) -> slice:
        """The planes that must be read to denoise `part` of the axis."""
        reach = self.neighbourhood.reach * self.stride
        start, stop = part.start - reach, part.stop + reach
        if self.neighbourhood.wraps:
            start, stop = min(start, length - 2 * reach - 1), max(stop, 2 * reach + 1)
        return slice(max(start, 0), min(stop, length))

    def members(self, index: int, length: int) -> list[list[int]]:
        """The planes in each block around the plane `index`."""
        blocks = [
            [index + self.stride * offset for offset in block]
            for block in self.neighbourhood.blocks
        ]
        if self.neighbourhood.wraps:
            size = 2 * self.neighbourhood.reach + 1
            first = min(max(index - size // 2, 0), max(length - size, 0))
            blocks = [[first + (i - first) % size for i in block] for block in blocks]
        return [[i for i in block if 0 <= i < length] for block in blocks]


def comb_rows(planes: Tensor, top: int, shift: int, fill: float = np.nan) -> Tensor:
    """Planes whose first row is the image's row `top`, with the odd rows moved right."""
    if not shift:
        return planes
    moved = planes.clone()
    odd = moved[..., 1 - top % 2 :: 2, :]
    odd[:] = odd.roll(shift, -1)
    odd[..., slice(shift) if shift > 0 else slice(shift, None)] = fill
    return moved


def _mean(planes: list[Tensor], corners: np.ndarray, mean: Tensor) -> None:
    """Fill `mean` from the planes' windows at `corners`, or with NaN where under half reach."""
    size, whole = np.array(mean.shape[-2:]), np.array(planes[0].shape[-2:])
    starts, stops = (-corners).clip(0, size), (whole - corners).clip(0, size)
    complete = not starts.any() and (stops == size).all()
    mean.zero_()
    for plane, (y, x), (top, left), (bottom, right) in zip(
        planes, corners.tolist(), starts.tolist(), stops.tolist(), strict=True
    ):
        if top < bottom and left < right:
            part = mean if complete else mean[:, top:bottom, left:right]
            part.add_(plane[:, y + top : y + bottom, x + left : x + right].to(mean))
    if complete:
        mean /= len(planes)
        return
    indices = (np.arange(length) for length in size)
    rows, columns = (
        torch.from_numpy((index >= starts[:, i, None]) & (index < stops[:, i, None])).to(mean)
        for i, index in enumerate(indices)
    )
    counts = rows.T @ columns
    mean /= counts.masked_fill_(2 * counts < len(planes), torch.nan)


def block_means(
    buffer: PlaneBuffer, region: Region, series: Series, noise: PlaneNoise
) -> BlockMeans:
    """The neighbours of each plane of a region, shifted onto it and in the units of its `noise`."""
    axes, axis = buffer.axes, series.axis
    wide, yx = regions.grow(region, axes, buffer.shape, series.margin, 1), [*map(axes.index, "YX")]
    corner, top = np.array([region[i].start - wide[i].start for i in yx]), wide[yx[0]].start
    place, length = sum(letter not in "YXS" for letter in axes[:axis]), buffer.shape[axis]
    grid = [n for n, letter in zip(buffer.shape, axes, strict=True) if letter not in "YXS"]

    @cache
    def plane(index: tuple[int, ...]) -> Tensor:
        stored = buffer.plane(index, wide)
        return comb_rows(stored.to(buffer.dtype), top, -series.comb) if series.comb else stored

    counts = np.zeros((len(noise.unit), len(series.neighbourhood.blocks)), np.float32)
    shape = *counts.shape, noise.unit.shape[1], *(regions.shape_of(region)[i] for i in yx)
    means = torch.empty(shape, dtype=buffer.dtype, device=buffer.where)
    for n, index in enumerate(indices_of(region, axes)):
        before, own, after = index[:place], index[place], index[place + 1 :]
        line: Any = *before, slice(None), *after
        track = None if series.track is None else series.track.reshape(*grid, 2)[line]
        for b, members in enumerate(series.members(own, length)):
            shifts = np.zeros((len(members), 2)) if track is None else track[members] - track[own]
            near = np.abs(np.rint(shifts)).max(1) <= FURTHEST
            if used := [plane((*before, i, *after)) for i in compress(members, near)]:
                _mean(used, corner + np.rint(shifts[near]).astype(int), means[n, b])
            else:
                means[n, b] = torch.nan
            counts[n, b] = len(used)
    means = noise.to_units(means.transpose(0, 1)).transpose(0, 1)
    return BlockMeans(means, torch.from_numpy(counts).to(buffer.where))
