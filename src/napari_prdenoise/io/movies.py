"""Reads a sequence of files, each with a frame or a few, as one movie."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_prdenoise.arrays import Region, regions
from napari_prdenoise.arrays.views import LazyArray
from napari_prdenoise.io.formats import open_images, read_headers
from napari_prdenoise.io.metadata import FileImage, Header


class _Movie(LazyArray):
    """One series of every file. A file is opened when it is read, so that none stays in memory."""

    def __init__(
        self, header: Header, axis: int, paths: list[Path], counts: list[int], series: int
    ) -> None:
        super().__init__(header.shape, header.dtype)
        self._axis, self._paths, self._series = axis, paths, series
        self._starts = [0, *itertools.accumulate(counts)]

    def read(self, region: Region) -> np.ndarray:
        axis, wanted, starts = self._axis, region[self._axis], self._starts
        result = np.empty(regions.shape_of(region), self.dtype)
        first = bisect.bisect_right(starts, wanted.start) - 1
        for i in range(first, bisect.bisect_left(starts, wanted.stop)):
            low, high = max(starts[i], wanted.start), min(starts[i + 1], wanted.stop)
            own = regions.along(region, axis, slice(low - starts[i], high - starts[i]))
            target = result[regions.within(regions.along(region, axis, slice(low, high)), region)]
            images = open_images(self._paths[i])
            data = images[self._series].data
            if len(data.shape) < self.ndim:  # The file has one frame, and no such axis.
                own = own[:axis] + own[axis + 1 :]
            target[...] = np.reshape(data[own], target.shape)
        return result


def _layout(header: Header, letter: str) -> str:
    """All that must be alike in the files of a movie, in words."""
    sizes = zip(header.shape, header.axes, strict=True)
    words = " x ".join(a if a == letter else f"{n} ({a})" for n, a in sizes)
    return f"{words.removeprefix(f'{letter} x ')} of {header.dtype.name}"


def _layouts(headers: Sequence[Header], letter: str) -> str:
    return " and ".join(_layout(header, letter) for header in headers)


def read_movie(paths: Sequence[Path], letter: str = "T") -> list[FileImage]:
    """Each series of the files, joined along the axis `letter`, with the first file's metadata.

    Raises ValueError if a file cannot be read, or does not match the first.
    """
    paths, firsts = [path.absolute() for path in paths], read_headers(paths[0])
    expected, counts, planes = _layouts(firsts, letter), [], []
    for path in paths:
        headers = read_headers(path)
        if (found := _layouts(headers, letter)) != expected:
            raise ValueError(
                f"{path.name} holds {found}, but {paths[0].name} holds {expected}, so they are not "
                "one movie. Move the odd file away, or denoise the files one by one."
            )
        counts.append([header.length(letter) for header in headers])
        planes.append([header.planes for header in headers])
    images = []
    for i, first in enumerate(firsts):
        own, axes = [count[i] for count in counts], first.axes
        axes = axes if letter in axes else letter + axes
        axis = axes.index(letter)
        shape = [*first.shape] if letter in first.axes else [1, *first.shape]
        shape[axis] = sum(own)
        # Each file's clock starts anew, so its planes' times do not hold for the movie.
        places = [{k: v for k, v in p.items() if "DeltaT" not in k} for f in planes for p in f[i]]
        header = replace(
            first.for_channels(range(first.length("C"))),
            shape=tuple(shape),
            axes=axes,
            planes=() if axis else tuple(places),
        )
        images.append(FileImage(_Movie(header, axis, list(paths), own, i), header))
    return images
