"""Lazy arrays that are read by slices, and cost nothing to set up however large they are."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from napari_prdenoise.arrays import regions
from napari_prdenoise.arrays.regions import Region


class Sliceable(Protocol):
    """What all the array libraries offer: a shape, a NumPy dtype, and reading by slices."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""

    @property
    def dtype(self) -> np.dtype:
        """The type of the pixels."""

    def __getitem__(self, key: Any, /) -> Any: ...


class LazyArray(ABC):
    """A `Sliceable` that takes one slice without a step for each axis."""

    def __init__(self, shape: Sequence[int], dtype: np.dtype) -> None:
        self.shape, self.dtype, self.ndim = tuple(shape), dtype, len(shape)

    @abstractmethod
    def read(self, region: Region) -> np.ndarray:
        """The pixels of a region that lies within the array."""

    def __getitem__(self, key: Region) -> np.ndarray:
        bounds = (part.indices(n)[:2] for part, n in zip(key, self.shape, strict=True))
        return self.read(tuple(slice(*pair) for pair in bounds))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self.read(regions.whole(self.shape))


class Transposed(LazyArray):
    """An array with its axes in another order, as `numpy.transpose` takes it."""

    def __init__(self, data: Sliceable, order: Sequence[int]) -> None:
        super().__init__([data.shape[axis] for axis in order], data.dtype)
        self._data, self._order = data, list(order)

    def read(self, region: Region) -> np.ndarray:
        """A region's pixels, read from what lies beneath."""
        stored = tuple(region[axis] for axis in np.argsort(self._order))
        return np.asarray(self._data[stored]).transpose(self._order)


class Stacked(LazyArray):
    """Arrays of one shape along a new axis, as `numpy.stack` joins them."""

    def __init__(self, parts: Sequence[Sliceable], axis: int) -> None:
        shape = [*parts[0].shape[:axis], len(parts), *parts[0].shape[axis:]]
        super().__init__(shape, np.result_type(*(part.dtype for part in parts)))
        self._parts, self._axis = parts, axis

    def read(self, region: Region) -> np.ndarray:
        """A region's pixels, read from what lies beneath."""
        inner = region[: self._axis] + region[self._axis + 1 :]
        blocks = [np.asarray(part[inner]) for part in self._parts[region[self._axis]]]
        return np.stack(blocks, self._axis, dtype=self.dtype)
