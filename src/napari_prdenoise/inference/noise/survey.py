"""The noise of a whole image, measured once from a bounded and repeatable sample."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.arrays.axes import MOST_CHANNELS, channel_axis, colour_planes
from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.jobs import Job, Progress

# Up to this many planes are measured, and fewer of large ones, which may have to be decoded whole.
MOST_PLANES, FEWEST_PLANES, PIXELS_READ = 64, 4, 2**26
# Together their samples have about this many pixels, with sides in this range.
PIXELS, SMALLEST_SIDE, LARGEST_SIDE = 2**22, 256, 768
# JPEG's blocks and a colour sensor's mosaic repeat within this many pixels.
ALIGNMENT = 16

# Gives the noise of sample planes (n, sample, Y, X), which come from these regions of the image.
Measure = Callable[[np.ndarray, list[Region]], PlaneNoise]


@dataclass(frozen=True, eq=False)
class ImageNoise:
    """The noise in every plane of an image.

    `planes` was measured at each combination of `positions`, which has indices for each axis.
    `numbers` has the image's axes, and says which of `planes` lies at each combination. Y, X and S
    have the one position 0.
    """

    planes: PlaneNoise
    positions: tuple[np.ndarray, ...]
    numbers: np.ndarray

    def numbers_in(self, region: Region, axes: str) -> np.ndarray:
        """Which measured plane stands for each plane of a region, in C order.

        One that was not measured takes after the noisiest of those on either side of it. A network
        copes with less noise than it is told, but never removes more.
        """
        sides = []
        for part, letter, known in zip(region, axes, self.positions, strict=True):
            index = np.arange(1) if letter in "YXS" else np.arange(part.start, part.stop)
            before, after = (
                np.searchsorted(known, index, "right") - 1,
                np.searchsorted(known, index),
            )
            sides.append([before] if np.array_equal(before, after) else [before, after])
        around = np.stack([self.numbers[np.ix_(*c)].ravel() for c in itertools.product(*sides)])
        noisiest = self.planes.sigma.max(1)[around].argmax(0)
        return np.take_along_axis(around, noisiest[None], 0)[0]

    def by_channel(self, axis: int | None) -> list[np.ndarray]:
        """The numbers of the measured planes of each channel along `axis`, or else of them all."""
        groups = [self.numbers] if axis is None else np.moveaxis(self.numbers, axis, 0)
        return [numbers.ravel() for numbers in groups]

    def transposed(self, order: Sequence[int]) -> "ImageNoise":
        """The noise of `image.transpose(order)`."""
        positions = tuple(self.positions[axis] for axis in order)
        return replace(self, positions=positions, numbers=self.numbers.transpose(order))


def _positions(shape: tuple[int, ...], axes: str) -> tuple[np.ndarray, ...]:
    """Every channel, and evenly spaced planes along each other axis, both its ends among them."""
    area = shape[axes.index("Y")] * shape[axes.index("X")]
    counts = [1 if letter in "YXS" else n for letter, n in zip(axes, shape, strict=True)]
    budget = float(np.clip(PIXELS_READ // area, FEWEST_PLANES, MOST_PLANES))
    others = [i for i, n in enumerate(counts) if n > 1]
    if (channels := channel_axis(shape, axes, guess=True)) in others:
        others.remove(channels)
        budget = max(budget / max(counts[channels] / MOST_CHANNELS * 2, 1), FEWEST_PLANES)
    for done, axis in enumerate(sorted(others, key=shape.__getitem__)):
        counts[axis] = min(shape[axis], max(round(budget ** (1 / (len(others) - done))), 2))
        budget /= counts[axis]
    return tuple(
        np.linspace(0, n - 1, k).round().astype(int) for n, k in zip(shape, counts, strict=True)
    )


def read_floats(image: ImageArray, region: Region) -> np.ndarray:
    """A region as planes (n, sample, Y, X) without alpha, in a float type that loses nothing."""
    planes = colour_planes(image.read(region), image.axes)
    return np.ascontiguousarray(planes, exact_float(planes.dtype)).reshape(-1, *planes.shape[-3:])


def exact_float(dtype: np.dtype) -> type[np.floating]:
    """The narrowest float type that holds any pixel of this dtype."""
    return np.float64 if dtype.itemsize > (4 if dtype.kind == "f" else 2) else np.float32


@lru_cache(8)
def _candidates(shape: tuple[int, ...], axes: str, side: int, count: int) -> list[Region]:
    """`count` patches that are spread evenly, and then spare ones between them."""
    first, spare = (regions.sample(shape, axes, side, n * count) for n in (1, 6))
    return first + [other for other in spare if other not in first]


def read_sample(image: ImageArray, plane: Region, side: int, across: int) -> np.ndarray:
    """One plane's region (sample, Y, X), or if it is large, a mosaic of patches from all over it.

    The mosaic has about `side` squared pixels in up to `across` squared patches. Constant ones,
    such as padding, are passed over while there are others.
    """
    axes, shape = image.axes, regions.shape_of(plane)
    area = shape[axes.index("Y")] * shape[axes.index("X")]
    if area <= 1.3 * side**2:
        return read_floats(image, plane)[0]
    if area <= regions.CHUNK_PIXELS:  # One read then costs less than several.
        image, plane, across = ImageArray(image.read(plane), axes), regions.whole(shape), 4
    patches, count = [], across**2
    for place in _candidates(shape, axes, side // across, count):
        starts = (
            whole.start + part.start // ALIGNMENT * ALIGNMENT
            for whole, part in zip(plane, place, strict=True)
        )
        sizes = regions.shape_of(place)
        [patch] = read_floats(
            image, tuple(slice(s, s + n) for s, n in zip(starts, sizes, strict=True))
        )
        if np.fmax.reduce(patch, None) > np.fmin.reduce(patch, None):
            patches.append(patch)
            if len(patches) == count:
                break
    patches += [np.full_like(patch, np.nan)] * (count - len(patches))
    return np.block([patches[i : i + across] for i in range(0, count, across)])


def survey(image: ImageArray, measure: Measure, region: Region | None = None) -> Job[ImageNoise]:
    """Measure a sample of an image's planes, or of those in a `region` of it."""
    region = region or regions.whole(image.shape)
    positions = _positions(regions.shape_of(region), image.axes)
    places = [
        tuple(
            s if letter in "YXS" else slice(s.start + i, s.start + i + 1)
            for letter, s, i in zip(image.axes, region, index, strict=True)
        )
        for index in itertools.product(*(known.tolist() for known in positions))
    ]
    side = int(np.clip(math.isqrt(PIXELS // len(places)), SMALLEST_SIDE, LARGEST_SIDE)) // 64 * 64
    across = 4 if len(places) == 1 else 2
    # Small planes are measured many at a time.
    step, parts = max(2**18 // regions.size_of(places[0]), 1), []
    for start in range(0, len(places), step):
        batch = places[start : start + step]
        parts.append(measure(np.stack([read_sample(image, p, side, across) for p in batch]), batch))
        yield Progress(start + len(batch), len(places))
    numbers = np.arange(len(places)).reshape([len(known) for known in positions])
    return ImageNoise(PlaneNoise.joined(parts), positions, numbers)
