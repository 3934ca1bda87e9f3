"""Gathers the means of the planes that go with each plane of a stack."""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_prdenoise.arrays import Region, regions
from napari_prdenoise.arrays.axes import colour_planes
from napari_prdenoise.arrays.pieces import Pieces
from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.inference.noise.survey import exact_float
from napari_prdenoise.models.spec import Neighbourhood

# A plane that has moved further than this many pixels from another is left out of its neighbours.
FURTHEST = 64


class BlockMeans(NamedTuple):
    """`means` is (plane, block, sample, Y, X), NaN where missing. `counts` is (plane, block)."""

    means: np.ndarray
    counts: np.ndarray

    def grouped(self, samples: int) -> "BlockMeans":
        """The same, as planes of this many samples."""
        groups = self.means.shape[2] // samples
        means = self.means.reshape(*self.counts.shape, groups, samples, *self.means.shape[3:])
        means = means.swapaxes(1, 2).reshape(-1, means.shape[1], *means.shape[3:])
        return BlockMeans(means, self.counts.repeat(groups, 0))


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


def comb_rows(planes: np.ndarray, top: int, shift: int, fill: float = np.nan) -> np.ndarray:
    """Float planes whose first row is the image's row `top`, with the odd rows moved right."""
    if not shift:
        return planes
    moved = planes.copy()
    odd = moved[..., 1 - top % 2 :: 2, :]
    odd[:] = np.roll(odd, shift, -1)
    odd[..., slice(shift) if shift > 0 else slice(shift, None)] = fill
    return moved


def _mean(planes: list[np.ndarray], corners: np.ndarray, mean: np.ndarray) -> None:
    """Fill `mean` from the planes' windows at `corners`, or with NaN where under half reach."""
    size, whole = np.array(mean.shape[-2:]), np.array(planes[0].shape[-2:])
    starts, stops = (-corners).clip(0, size), (whole - corners).clip(0, size)
    mean[:] = 0
    for plane, (y, x), (top, left), (bottom, right) in zip(
        planes, corners.tolist(), starts.tolist(), stops.tolist(), strict=True
    ):
        if top < bottom and left < right:
            mean[:, top:bottom, left:right] += plane[:, y + top : y + bottom, x + left : x + right]
    if not starts.any() and (stops == size).all():
        mean /= len(planes)
        return
    rows, columns = (
        np.asarray(
            (np.arange(size[i]) >= starts[:, i, None]) & (np.arange(size[i]) < stops[:, i, None]),
            np.float32,
        )
        for i in range(2)
    )
    counts = rows.T @ columns
    mean /= np.where(2 * counts >= len(planes), counts, np.nan)


@np.errstate(over="ignore", invalid="ignore")
def block_means(
    held: Pieces, axes: str, region: Region, series: Series, noise: PlaneNoise
) -> BlockMeans:
    """The neighbours of each plane of a region, shifted onto it and in the units of its `noise`."""
    axis, yx, dtype = series.axis, [axes.index(letter) for letter in "YX"], exact_float(held.dtype)
    wide = regions.grow(region, axes, held.shape, series.margin, 1)
    span = series.needed(region[axis], held.shape[axis])
    place = sum(letter not in "YXS" for letter in axes[:axis])
    runs = (colour_planes(run, axes) for run in held.runs(regions.along(wide, axis, span), axis))
    if series.comb:
        runs = (comb_rows(run.astype(dtype), wide[yx[0]].start, -series.comb) for run in runs)
    stack = [planes for run in runs for planes in np.moveaxis(run, place, 0)]
    corner = np.array([region[i].start - wide[i].start for i in yx])

    leading = [i for i, letter in enumerate(axes) if letter not in "YXS"]
    shape = noise.unit.shape[1], *(regions.shape_of(region)[i] for i in yx)
    counts = np.zeros((len(noise.unit), len(series.neighbourhood.blocks)), np.float32)
    means, mean = np.empty((*counts.shape, *shape), np.float32), np.empty(shape, dtype)
    indices = itertools.product(*(range(region[i].start, region[i].stop) for i in leading))
    for n, index in enumerate(indices):
        others = tuple(
            i - region[a].start for i, a in zip(index, leading, strict=True) if a != axis
        )
        shifts = np.zeros((span.stop - span.start, 2), int)
        if series.track is not None:
            track = series.track.reshape(*(held.shape[i] for i in leading), 2)
            track = np.moveaxis(track, place, -2)[index[:place] + index[place + 1 :]]
            shifts = np.rint(track[span] - track[index[place]]).astype(int)
        near = (np.abs(shifts).max(1) <= FURTHEST).tolist()
        for b, members in enumerate(series.members(index[place], held.shape[axis])):
            if used := [i - span.start for i in members if near[i - span.start]]:
                _mean([stack[i][others] for i in used], corner + shifts[used], mean)
            means[n, b] = noise[n].to_units(mean) if used else np.nan
            counts[n, b] = len(used)
    return BlockMeans(means, counts)
