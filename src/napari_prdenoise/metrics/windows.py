"""The parts of an image that are judged, and the noise that was measured for each."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_prdenoise.arrays import ImageArray, ImagePair, Region, Sliceable, regions
from napari_prdenoise.arrays.axes import MOST_CHANNELS, context_axis, stack_axes
from napari_prdenoise.arrays.views import LazyArray
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.settings import Settings

if TYPE_CHECKING:
    from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
    from napari_prdenoise.inference.plan import Plan

# Up to this many values are judged whole, in tiles of this side.
MOST_VALUES, TILE = 2**25, 1024
# A sample has up to this many patches, of this side.
MOST_PATCHES, PATCH = 12, 512
# The noise in part of an image is measured with this many more pixels and planes on each side.
MORE_PIXELS, MORE_PLANES = 128, 3


def _shifted(region: Region, outer: Region) -> Region:
    """The inverse of `regions.within`."""
    pairs = zip(region, outer, strict=True)
    return tuple(slice(s.start + o.start, s.stop + o.start) for s, o in pairs)


class _Cropped(LazyArray):
    def __init__(self, data: Sliceable, region: Region) -> None:
        super().__init__(regions.shape_of(region), data.dtype)
        self._data, self._region = data, region

    def read(self, region: Region) -> np.ndarray:
        return np.asarray(self._data[_shifted(region, self._region)])


class Patchwork(LazyArray):
    """An array of zeros, but for the `patches` that are laid on it."""

    def __init__(self, shape: Sequence[int], dtype: np.dtype) -> None:
        super().__init__(shape, dtype)
        self.patches: list[tuple[Region, np.ndarray]] = []

    def read(self, region: Region) -> np.ndarray:
        """A region's values. Where patches overlap, a zero hides nothing."""
        values = np.zeros(regions.shape_of(region), self.dtype)
        for place, patch in self.patches:
            if shared := regions.overlap(place, region):
                part = patch[regions.within(shared, place)]
                np.copyto(values[regions.within(shared, region)], part, where=part != 0)
        return values


class Window(NamedTuple):
    """A `region` of an image, with a plan that was made for the part `measured` around it."""

    region: Region
    plan: "Plan"
    measured: Region

    def tiles(self) -> list[Region]:
        """The region in pieces that each lie in one plane."""
        axes = self.plan.axes
        steps = regions.tile_steps(regions.shape_of(self.region), axes, TILE, 16)
        steps = [n if letter in "YXS" else 1 for n, letter in zip(steps, axes, strict=True)]
        return list(regions.split(self.region, steps))

    def noise_at(self, place: Region) -> Iterator[tuple[slice, "PlaneNoise"]]:
        """For part of one plane: each group of samples that share a noise model, and that model."""
        noise, size = self.plan.noise, self.plan.variants[0].channels
        numbers = noise.numbers_in(regions.within(place, self.measured), self.plan.axes)
        groups = noise.planes[numbers].grouped(size)
        for i in range(len(groups.unit)):
            yield slice(i * size, (i + 1) * size), groups[[i]]


def mask_in(pair: ImagePair, tile: Region) -> np.ndarray:
    """Which pixels (Y, X) of a tile within a pair's region count."""
    y, x = (regions.within(tile, pair.region)[pair.axes.index(letter)] for letter in "YX")
    return np.ones(regions.shape_of((y, x)), bool) if pair.mask is None else pair.mask[y, x]


def sample(region: Region, axes: str, values: int) -> list[Region]:
    """The region if it has at most so many `values`, or else patches from all over it.

    Those have no more values in all, and each takes in every channel.
    """
    if regions.size_of(region) <= values:
        return [region]
    shape = regions.shape_of(region)
    is_whole = [
        a == "S" or (a == "C" and n <= MOST_CHANNELS) for a, n in zip(axes, shape, strict=True)
    ]
    depth = math.prod(n for n, whole in zip(shape, is_whole, strict=True) if whole)
    side = min(math.isqrt(values // depth), PATCH)
    area = math.prod(min(side, shape[axes.index(letter)]) for letter in "YX")
    patches = regions.sample(shape, axes, side, min(values // depth // area, MOST_PATCHES))
    sizes = [
        tuple(slice(0, n) if whole else s for s, n, whole in zip(p, shape, is_whole, strict=True))
        for p in patches
    ]
    return [_shifted(p, region) for i, p in enumerate(sizes) if p not in sizes[:i]]


def _surroundings(region: Region, image: ImageArray) -> Region:
    """A small region shows too little of the noise, and one plane less than a series does."""
    shape, axes = image.shape, image.axes
    region = regions.grow(region, axes, shape, MORE_PIXELS, 16)
    axis = context_axis(shape, axes, "auto")
    if axis is None:
        axis = max(stack_axes(shape, axes), key=shape.__getitem__, default=None)
    if axis is None:
        return region
    start = max(min(region[axis].start - MORE_PLANES, shape[axis] - 2 * MORE_PLANES - 1), 0)
    stop = min(max(region[axis].stop + MORE_PLANES, 2 * MORE_PLANES + 1), shape[axis])
    return regions.along(region, axis, slice(start, stop))


def measure_window(image: ImageArray, region: Region) -> Job[Window]:
    """Measure the noise for a region as the default model would. torch is loaded once this runs."""
    from napari_prdenoise.inference.planning import make_plan

    around = _surroundings(region, image)
    part = ImageArray(_Cropped(image.data, around), image.axes)
    return Window(region, (yield from make_plan(part, Settings(device="cpu"))), around)


def measure_windows(image: ImageArray, region: Region, values: int) -> Job[list[Window]]:
    """A window for each part of the `sample` of a region."""
    parts, windows = sample(region, image.axes, values), []
    for i, part in enumerate(parts):
        windows.append((yield from part_of(measure_window(image, part), i, 1, len(parts))))
    return windows
