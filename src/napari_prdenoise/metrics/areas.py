"""The regions whose intensity is summed: outlines, or the labels of a label image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from skimage.draw import polygon

from napari_prdenoise.arrays import Region, Sliceable, regions
from napari_prdenoise.arrays.views import Transposed


class Members(NamedTuple):
    """For each pixel of each region in a plane: the region's number, and the pixel's place."""

    numbers: np.ndarray
    y: np.ndarray
    x: np.ndarray


@dataclass(frozen=True)
class Outlines:
    """Closed (y, x) outlines, numbered from 1, which may overlap and hold for every plane."""

    outlines: Sequence[np.ndarray]
    plane_shape: tuple[int, ...]
    spanned: Sequence[int] = ()

    @cached_property
    def _members(self) -> Members:
        pixels = [polygon(x[:, 0], x[:, 1], self.plane_shape) for x in self.outlines]
        numbers = np.repeat(np.arange(1, len(pixels) + 1), [len(y) for y, _ in pixels])
        return Members(numbers, *np.concatenate(pixels, 1))

    def members(self, plane: Region) -> Members:
        """The pixels of the regions in one plane of the image."""
        return self._members


@dataclass(frozen=True)
class LabelImage:
    """Whole numbers, 0 for no region. Its axes are the `spanned` ones of an image with `axes`."""

    data: Sliceable
    spanned: Sequence[int]
    axes: str

    @classmethod
    def on(cls, shape: Sequence[int], axes: str, data: Sliceable, own: str = "") -> "LabelImage":
        """Lay labels on an image: by their `own` axes if it has those, or else on its last."""
        spanned = [i for i, letter in enumerate(axes) if letter != "S"][-len(data.shape) :]
        if own and len(set(own)) == len(own) and set(own) <= set(axes):
            spanned = sorted(map(axes.index, own))
            data = Transposed(data, [own.index(axes[axis]) for axis in spanned])
        fits = tuple(shape[axis] for axis in spanned) == tuple(data.shape)
        if not fits or not {"Y", "X"} <= {axes[axis] for axis in spanned}:
            raise ValueError(
                f"The labels have the shape {tuple(data.shape)}, and the image {tuple(shape)}. "
                "Use labels of the image's shape, or of one of its planes."
            )
        return cls(data, spanned, axes)

    def _read(self, region: Region) -> np.ndarray:
        return np.asarray(self.data[tuple(region[axis] for axis in self.spanned)])

    def members(self, plane: Region) -> Members:
        """The pixels of the regions in one plane of the image."""
        labels = self._read(plane).reshape([plane[self.axes.index(a)].stop for a in "YX"])
        y, x = np.nonzero(labels)
        if labels.dtype.kind == "f" and (labels != labels.round()).any():
            raise ValueError("Labels must be whole numbers, but these have fractions or NaN.")
        return Members(labels[y, x].astype(np.int64), y, x)

    def for_trace(self, region: Region, axis: int) -> "LabelImage":
        """Labels that were painted in only one frame along `axis` stand for every frame."""
        if axis not in self.spanned:
            return self
        frames = (regions.along(region, axis, slice(i, i + 1)) for i in range(region[axis].stop))
        painted = (frame[axis].start for frame in frames if self._read(frame).any())
        first, second = next(painted, None), next(painted, None)
        if first is None or second is not None:
            return self
        own = self.spanned.index(axis)
        frame = regions.along(regions.whole(self.data.shape), own, slice(first, first + 1))
        spanned = [other for other in self.spanned if other != axis]
        return LabelImage(np.asarray(self.data[frame]).squeeze(own), spanned, self.axes)


Areas = Outlines | LabelImage
