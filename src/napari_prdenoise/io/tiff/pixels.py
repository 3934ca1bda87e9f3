"""Reads any region of a TIFF series. Between reads, no file is open."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tifffile

from napari_prdenoise.arrays import Region, regions
from napari_prdenoise.arrays.blocks import touched_blocks
from napari_prdenoise.arrays.views import LazyArray
from napari_prdenoise.io.stamps import refuse_changed, stamp

CUT_SHORT = "some of its planes are cut short or missing"


@dataclass(frozen=True)
class _Coding:
    """How pages of one kind are stored in one file. `key` is where the first of them starts.

    `steps` is the size of a strip or tile, in the five axes of tifffile's `TiffPage.shaped`.
    """

    path: Path
    stamp: object
    key: int
    dtype: np.dtype
    steps: tuple[int, ...]


class _Page(NamedTuple):
    """Where a page's strips or tiles lie. One run of plain bytes has no `counts`."""

    coding: _Coding
    offsets: tuple[int, ...]
    counts: tuple[int, ...] = ()
    tables: bytes | None = None


@lru_cache(8)
def _decoder(coding: _Coding) -> Callable[..., Any]:
    with tifffile.TiffFile(coding.path) as tiff:
        tiff.filehandle.seek(coding.key)
        key = tifffile.TiffPage(tiff, index=0)
        return partial(key.decode, jpegheader=key.jpegheader)


class PageIndex:
    """Notes where pages lie, and raises OSError for one that holds less than it claims."""

    def __init__(self) -> None:
        self._codings: dict[tuple[str, int], _Coding] = {}

    def _coding(self, key: tifffile.TiffPage) -> _Coding:
        kind = key.parent.filehandle.path, key.hash
        if kind not in self._codings:
            tile = key.tiledepth, key.tilelength, key.tilewidth
            steps = tile if key.is_tiled else (1, key.rowsperstrip, key.imagewidth)
            path, dtype = Path(kind[0]).resolve(), np.dtype(key.dtype)
            self._codings[kind] = _Coding(
                path,
                stamp(path),
                key.offset,
                dtype.newbyteorder(key.parent.byteorder),
                (1, *steps, key.shaped[-1]),
            )
        return self._codings[kind]

    def locate(self, page: Any, copies: int = 1) -> _Page:
        """`copies` counts the pages that follow this one's bytes directly, and this one."""
        key, offsets, counts = page.keyframe, page.dataoffsets, page.databytecounts
        ends = [offset + count for offset, count in zip(offsets, counts, strict=False)]
        if key.is_final and ends[:-1] == list(offsets[1:]):
            size = page.parent.filehandle.size
            whole = sum(counts) >= key.nbytes and 0 < offsets[0] <= size - copies * key.nbytes
            found = _Page(self._coding(key), offsets[:1])
        else:
            # Tiles may be left out where an image is empty, but strips may not.
            whole = len(ends) >= math.prod(key.chunked) and (key.is_tiled or all(counts))
            whole = whole and max(ends) <= page.parent.filehandle.size
            found = _Page(self._coding(key), offsets, counts, page.jpegtables)
        if not whole:
            raise OSError(CUT_SHORT)
        return found


def _read_plain(file: BinaryIO, page: _Page, shaped: Region, key: Sequence[int], out: Any) -> None:
    *planes, rows, columns, samples = shaped
    row = key[3] * key[4]
    for layer in np.ndindex(out.shape[:2]):
        first = [s.start + i for s, i in zip(planes, layer, strict=True)]
        start = ((first[0] * key[1] + first[1]) * key[2] + rows.start) * row
        file.seek(page.offsets[0] + start * out.itemsize)
        band = np.frombuffer(file.read(out.shape[2] * row * out.itemsize), page.coding.dtype)
        out[layer] = band.reshape(-1, *key[3:])[:, columns, samples]


def _read_coded(file: BinaryIO, page: _Page, shaped: Region, key: Sequence[int], out: Any) -> None:
    decode, steps = _decoder(page.coding), page.coding.steps
    grid = [-(-size // step) for size, step in zip(key, steps, strict=True)]
    for number, in_segment, in_region in touched_blocks(shaped, steps):
        index = int(np.ravel_multi_index(number, grid))
        if page.counts[index]:
            file.seek(page.offsets[index])
            segment = decode(file.read(page.counts[index]), index, jpegtables=page.tables)[0]
            out[in_region] = segment[None][in_segment]


class TiffArray(LazyArray):
    """A series of pages like `key`, in C order. It can be sent to other processes.

    A single page stands for all of them if their bytes follow each other.
    """

    def __init__(self, shape: Sequence[int], key: tifffile.TiffPage, pages: list[_Page]) -> None:
        super().__init__(shape, np.dtype(key.dtype))
        self._pages, self._shaped, self._page_bytes = pages, key.shaped, key.nbytes
        # Apart from axes of length 1, the shape is that of a grid of pages and then of one page.
        self._long = [axis for axis, size in enumerate(shape) if size > 1]
        inner = [axis for axis, size in enumerate(key.shaped) if size > 1]
        self._outer = self._long[: len(self._long) - len(inner)]
        self._inner = dict(zip(inner, self._long[len(self._outer) :], strict=True))
        steps = {axis: pages[0].coding.steps[own] for own, axis in self._inner.items()}
        self.chunks = pages[0].counts and tuple(steps.get(axis, 1) for axis in range(self.ndim))

    def _page(self, number: int) -> _Page:
        if number < len(self._pages):
            return self._pages[number]
        first = self._pages[0]
        return first._replace(offsets=(first.offsets[0] + number * self._page_bytes,))

    def read(self, region: Region) -> np.ndarray:
        """A region's pixels, decoded from the file."""
        numbers = [0]
        for axis in self._outer:
            along = range(region[axis].start, region[axis].stop)
            numbers = [number * self.shape[axis] + i for number in numbers for i in along]
        shaped = tuple(
            region[self._inner[i]] if i in self._inner else slice(0, 1) for i in range(5)
        )
        result = np.zeros((len(numbers), *regions.shape_of(shaped)), self.dtype)
        pages = zip(map(self._page, numbers), result, strict=True)
        for coding, group in itertools.groupby(pages, lambda pair: pair[0].coding):
            refuse_changed(coding.path, coding.stamp, stamp(coding.path))
            with coding.path.open("rb") as file:
                for page, out in group:
                    read = _read_coded if page.counts else _read_plain
                    read(file, page, shaped, self._shaped, out)
        return result.reshape(regions.shape_of(region))
