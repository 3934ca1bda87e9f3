"""Arrays that are stored in compressed blocks, read without decoding a block again and again."""

import itertools
import math
import os
import shutil
import sys
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from napari_prdenoise.arrays import regions
from napari_prdenoise.arrays.regions import Region
from napari_prdenoise.arrays.views import LazyArray, Sliceable
from napari_prdenoise.memory import fits_in_memory

# Smaller blocks are kept in groups of about this many values, since each costs a call to read.
GROUP = 2**22
SHARE_OF_DISK, SHARE_OF_MEMORY = 0.2, 0.5
ARRAYS_AT_ONCE = 4


def block_region(number: Sequence[int], steps: Sequence[int], shape: Sequence[int]) -> Region:
    """Where the block with this number along every axis lies in an array."""
    sizes = zip(number, steps, shape, strict=True)
    return tuple(slice(i * n, min(i * n + n, size)) for i, n, size in sizes)


def _touched_along(part: slice, step: int) -> Iterator[tuple[int, slice, slice]]:
    """As `touched_blocks`, for one axis."""
    for start in range(part.start // step * step, part.stop, step):
        low, high = max(part.start, start), min(part.stop, start + step)
        in_block = slice(low - start, high - start)
        yield start // step, in_block, slice(low - part.start, high - part.start)


def touched_blocks(region: Region, steps: Sequence[int]) -> Iterator[tuple[tuple, Region, Region]]:
    """The blocks of size `steps` that a region touches, in C order.

    Each has its number along every axis, and where what the two share lies in the block and in the
    region.
    """
    cuts = (_touched_along(part, step) for part, step in zip(region, steps, strict=True))
    for block in itertools.product(*cuts):
        number, in_block, in_region = zip(*block, strict=True)
        yield number, in_block, in_region


class _Cache:
    """Decoded blocks, in the slots of a file that has no name and so cannot be left behind.

    A block keeps its slot until as many values have been taken from it as it holds. In whatever
    order an array is read, no more is then decoded than is read, plus the array once.
    """

    def __init__(self, slot_bytes: int) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        room = SHARE_OF_DISK * shutil.disk_usage(tempfile.gettempdir()).free
        self._slot_bytes, self._most = slot_bytes, max(room // slot_bytes, 1)
        self._held: dict[tuple, tuple[int, np.dtype, tuple[int, ...]]] = {}
        self._owed: dict[tuple, int] = {}
        self._spent: set[tuple] = set()
        self._lock = threading.Lock()

    def _put(self, number: tuple, block: np.ndarray) -> None:
        offset = self._file.seek(0, os.SEEK_END)
        if self._spent or len(self._held) >= self._most:
            leaving = self._spent.pop() if self._spent else next(reversed(self._held))
            offset = self._held.pop(leaving)[0]
            del self._owed[leaving]
        else:
            self._file.truncate(offset + self._slot_bytes)
        self._file.seek(offset)
        self._file.write(np.ascontiguousarray(block).data)
        self._file.flush()
        self._held[number], self._owed[number] = (offset, block.dtype, block.shape), block.size

    def take(
        self, number: tuple, part: Region, decode: Callable[[tuple], np.ndarray]
    ) -> np.ndarray:
        with self._lock:
            if number not in self._held:
                self._put(number, decode(number))
            self._owed[number] -= regions.size_of(part)
            if self._owed[number] <= 0:
                self._spent.add(number)
            offset, dtype, shape = self._held[number]
            return np.array(np.memmap(self._file, dtype, "r", offset, shape)[part])


# The caches of the arrays that were read last, by array and process: a fork must not share a file.
_caches: dict[tuple[uuid.UUID, int], _Cache] = {}


def _cache_of(array: uuid.UUID, slot_bytes: int) -> _Cache:
    key = array, os.getpid()
    if (cache := _caches.get(key)) is None:
        cache = _caches.setdefault(key, _Cache(slot_bytes))
        for old in list(_caches)[:-ARRAYS_AT_ONCE]:
            _caches.pop(old, None)
    return cache


class BlockCached(LazyArray):
    """An array, `stored`, whose blocks of size `steps` are kept once they are decoded."""

    def __init__(self, stored: Sliceable, steps: Sequence[int]) -> None:
        super().__init__(stored.shape, stored.dtype)
        self.stored, self._steps, self._name = stored, list(steps), uuid.uuid4()
        for axis in (-1, -2):
            more = max(GROUP // math.prod(self._steps), 1)
            self._steps[axis] = min(self._steps[axis] * more, self.shape[axis])
        # A task that waited for other tasks could block every thread of a later cluster.
        self._scheduler = None if on_cluster() else "synchronous"
        weakref.finalize(self, _caches.pop, (self._name, os.getpid()), None)

    def _decode(self, number: tuple) -> np.ndarray:
        block = self.stored[block_region(number, self._steps, self.shape)]
        if hasattr(block, "dask"):
            block = block.compute(scheduler=self._scheduler)
        return np.asarray(block)

    def read(self, region: Region) -> np.ndarray:
        """A region's pixels, from the blocks that it touches."""
        cache = _cache_of(self._name, math.prod(self._steps) * self.dtype.itemsize)
        result = np.empty(regions.shape_of(region), self.dtype)
        for number, in_block, in_region in touched_blocks(region, self._steps):
            result[in_region] = cache.take(number, in_block, self._decode)
        return result


def on_cluster() -> bool:
    """Whether dask arrays are now computed by a dask.distributed client."""
    dask = sys.modules.get("dask")
    return dask is not None and "distributed" in str(dask.config.get("scheduler", ""))


def _block_shape(data: Any) -> Sequence[int] | None:
    """The size of the blocks that an array is stored in, if it is."""
    if hasattr(data, "encoding"):  # xarray notes those of its file by dimension.
        sizes = data.encoding.get("preferred_chunks")
        return sizes and [int(np.max(sizes.get(name, 1))) for name in data.dims]
    if not hasattr(data, "chunksize"):
        return getattr(data, "chunks", None)
    # A dask chunk that outgrows the memory is a view of a file, and can only be read in parts.
    return data.chunksize if fits_in_memory(data.chunksize, data.dtype, SHARE_OF_MEMORY) else None


def decoded_once(data: Sliceable, axes: str) -> Sliceable:
    """The array, made cheap to read by planes and bands if its blocks are deeper or taller."""
    chunks = _block_shape(data)
    if not chunks or not all(isinstance(n, Integral) for n in chunks):
        return data
    steps = [min(n, size) for n, size in zip(chunks, data.shape, strict=True)]
    read = regions.chunk_steps(tuple(data.shape), axes)
    fits = (n <= (r if a in "YXS" else 1) for n, r, a in zip(steps, read, axes, strict=True))
    return data if all(fits) else BlockCached(data, steps)
