"""Reads uncompressed planes from where a format's library says that they lie."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_prdenoise.arrays import Region, regions
from napari_prdenoise.io.stamps import refuse_changed, stamp


class RawPlanes:
    """A `ReadPlane` for an array in C order. A map of the whole file would count as memory.

    `order` permutes the stored axes, as `numpy.transpose` takes it.
    """

    def __init__(
        self,
        path: Path,
        offset: int,
        shape: Sequence[int],
        dtype: np.dtype,
        order: Sequence[int] = (),
    ) -> None:
        self._path, self._offset, self._dtype = path.resolve(), int(offset), dtype
        self._stamp = stamp(path)
        if offset + math.prod(shape) * dtype.itemsize > path.stat().st_size:
            raise OSError("it ends before its last plane")
        axes = order or range(len(shape))
        self._strides = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in axes]

    def _distance(self, place: Sequence[int]) -> int:
        return sum(i * stride for i, stride in zip(place, self._strides, strict=True))

    def __call__(self, index: tuple[int, ...], part: Region) -> np.ndarray:
        refuse_changed(self._path, self._stamp, stamp(self._path))
        first = self._distance([*index, *(s.start for s in part)])
        last = self._distance([*index, *(s.stop - 1 for s in part)])
        with self._path.open("rb") as file:
            file.seek(self._offset + first)
            band = file.read(last - first + self._dtype.itemsize)
        strides = self._strides[len(index) :]
        return np.ndarray(regions.shape_of(part), self._dtype, band, strides=strides)
