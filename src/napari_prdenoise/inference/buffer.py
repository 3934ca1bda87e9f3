"""The planes that a piece of work needs, on a device and in the dtype that they are stored in."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.arrays.axes import to_planes
from napari_prdenoise.inference.backends.base import CPU
from napari_prdenoise.inference.backends.transfers import upload
from napari_prdenoise.inference.noise.survey import exact_float


def indices_of(region: Region, axes: str) -> Iterator[tuple[int, ...]]:
    """Those of a region's planes along the axes other than Y, X and S, in C order."""
    parts = (s for s, letter in zip(region, axes, strict=True) if letter not in "YXS")
    return itertools.product(*(range(s.start, s.stop) for s in parts))


@dataclass(frozen=True)
class PlaneBuffer:
    """`planes` has the (sample, Y, X) of each plane of `region`, by its indices.

    They are given out on the device `where`. `dtype` is a float that holds their pixels exactly.
    Any `pattern` (sample, Y, X) covers the whole field.
    """

    shape: tuple[int, ...]
    axes: str
    dtype: torch.dtype
    where: torch.device
    pattern: Tensor | None = None
    region: Region = ()
    planes: dict[tuple[int, ...], Tensor] = field(default_factory=dict)

    @classmethod
    def empty(
        cls, image: ImageArray, where: torch.device = CPU.where, pattern: np.ndarray | None = None
    ) -> "PlaneBuffer":
        """Nothing of an image yet."""
        dtype = torch.float32 if exact_float(image.dtype) is np.float32 else torch.float64
        there = None if pattern is None else upload(pattern, where)
        return cls(image.shape, image.axes, dtype, where, there)

    @classmethod
    def read(cls, image: ImageArray, region: Region) -> "PlaneBuffer":
        """A region, on the processor."""
        return cls.empty(image).kept_for(region, None).filled(image, None)

    def kept_for(self, region: Region, axis: int | None) -> "PlaneBuffer":
        """What can stay if the next region has only slid along `axis`. It must then be `filled`."""
        old = self.region
        slid = bool(old) and axis is not None and old == regions.along(region, axis, old[axis])
        wanted = indices_of(region, self.axes) if slid else ()
        kept = {index: self.planes[index] for index in wanted if index in self.planes}
        return replace(self, region=region, planes=kept)

    def filled(self, image: ImageArray, axis: int | None) -> "PlaneBuffer":
        """With the rest of its region read, which lies further along `axis`."""
        rest = self.region
        if self.planes and axis is not None:
            last = max(self.planes)[sum(letter not in "YXS" for letter in self.axes[:axis])]
            rest = regions.along(rest, axis, slice(last + 1, rest[axis].stop))
        if not regions.size_of(rest):
            return self
        planes = [upload(to_planes(image.read(rest), self.axes), self.where)]
        for _ in range(planes[0].ndim - 3):
            planes = [plane for run in planes for plane in run.unbind()]
        fresh = dict(zip(indices_of(rest, self.axes), planes, strict=True))
        return replace(self, planes=self.planes | fresh)

    def _window(self, region: Region) -> tuple[slice, ...]:
        inner = regions.within(region, self.region)
        return tuple(inner[self.axes.index(letter)] for letter in "YX")

    @property
    def colours(self) -> int:
        """How many samples are not alpha, which is the last of two or four."""
        return 3 if "S" in self.axes and self.shape[self.axes.index("S")] >= 3 else 1

    @property
    def has_alpha(self) -> bool:
        """Whether there is a sample beyond the colours."""
        return "S" in self.axes and self.shape[self.axes.index("S")] > self.colours

    def floats(self, region: Region, alpha: bool = False) -> Tensor:
        """A copy of a region as planes (n, sample, Y, X): its colours, or else any `alpha`."""
        part = slice(self.colours, None) if alpha else slice(self.colours), *self._window(region)
        indices = indices_of(region, self.axes)
        return torch.stack([self.planes[i][part].to(self.where, self.dtype) for i in indices])

    def pattern_in(self, region: Region) -> Tensor | None:
        """The part of any pattern that lies in a region."""
        if self.pattern is None:
            return None
        rows, columns = (region[self.axes.index(letter)] for letter in "YX")
        return self.pattern[:, rows, columns].to(self.where, self.dtype)

    def plane(self, index: tuple[int, ...], region: Region) -> Tensor:
        """One plane's colours in a region, less any pattern. It may be a view of any dtype."""
        stored, pattern = (
            self.planes[index][: self.colours, *self._window(region)],
            self.pattern_in(region),
        )
        return stored if pattern is None else stored.to(pattern) - pattern
