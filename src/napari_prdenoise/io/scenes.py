"""Sorts an instrument's planes into images that OME formats can hold, so that each is in one."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from napari_prdenoise.arrays import Region, regions
from napari_prdenoise.arrays.axes import UNKNOWN
from napari_prdenoise.arrays.blocks import decoded_once
from napari_prdenoise.arrays.views import LazyArray
from napari_prdenoise.io.metadata import FileImage, Header, Step, frame_interval

# Reads a part of a plane, given its index along each axis before the plane's own.
ReadPlane = Callable[[tuple[int, ...], Region], np.ndarray]


def full_parts(there: np.ndarray, picks: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Cuts a grid with holes into few grids without, each given by its indices along every axis."""
    part = there[np.ix_(*picks)]
    if part.all():
        yield picks
    elif part.any():
        # Slices with the same holes are of one kind. Cut where the kind changes least often.
        cuts = []
        for axis, size in enumerate(part.shape):
            patterns = np.moveaxis(part, axis, 0).reshape(size, -1)
            kinds = np.unique(patterns, axis=0, return_inverse=True)[1].ravel()
            if kinds.any():
                cuts.append((np.count_nonzero(np.diff(kinds)), axis, kinds))
        _, axis, kinds = min(cuts, key=lambda cut: cut[:2])
        for kind in dict.fromkeys(kinds):
            alike = picks[axis][kinds == kind]
            yield from full_parts(there, [*picks[:axis], alike, *picks[axis + 1 :]])


def incomplete(planes: int, series: int) -> str:
    """The note on an acquisition that stopped, or skipped some planes."""
    return (
        f"The acquisition is incomplete. Its {planes} planes are kept as {series} "
        "series, so that none is made up."
    )


class _Planes(LazyArray):
    """The planes at some indices. Axes with only one are left out."""

    def __init__(self, read: ReadPlane, picks: Sequence[np.ndarray], header: Header) -> None:
        super().__init__(header.shape, header.dtype)
        self._read, self._picks = read, [pick.tolist() for pick in picks]
        self._rows = header.axes.index("Y")
        self.chunks: tuple[int, ...] = ()

    def read(self, region: Region) -> np.ndarray:
        spans, part = iter(region), region[self._rows :]
        picks = [pick[next(spans)] if len(pick) > 1 else pick for pick in self._picks]
        result = np.empty((math.prod(map(len, picks)), *regions.shape_of(part)), self.dtype)
        for i, index in enumerate(itertools.product(*picks)):
            result[i] = self._read(index, part)
        return result.reshape(regions.shape_of(region))


def _with_rows_as_y(header: Header) -> Header:
    """In an XZ scan or a line scan, the rows of a plane lie along another axis than Y."""
    rows = header.axes[header.axes.index("X") - 1]
    if rows == "Y":
        return header
    swap = {rows: "Y", "Y": rows}
    steps = {swap.get(letter, letter): step for letter, step in header.steps.items()}
    kept = "XYZT" if rows == "Z" else "XZ"  # No format has a pixel that is seconds high.
    note = f"Its {'XZ' if rows == 'Z' else 'line'} scans are written as scanned, with {rows} as Y."
    return replace(
        header.noting(note),
        axes=header.axes.translate(str.maketrans(swap)),
        steps={letter: step for letter, step in steps.items() if letter in kept},
    )


def _for_scene(header: Header, picks: Sequence[np.ndarray]) -> Header:
    header = header.for_planes(dict(zip(header.axes, picks, strict=False)))
    sizes = [(a, len(pick)) for a, pick in zip(header.axes, picks, strict=False) if len(pick) > 1]
    axes = "".join(letter for letter, _ in sizes) + header.axes[len(picks) :]
    steps = {"T": frame_interval(header.planes, dict(sizes))} | header.steps
    return replace(
        header,
        shape=(*(size for _, size in sizes), *header.shape[len(picks) :]),
        dtype=header.dtype.newbyteorder("="),
        axes=axes,
        steps={
            letter: Step(abs(float(step.size)), step.unit)
            for letter, step in steps.items()
            if letter in axes and step
        },
        native={"ome": {}} | header.native,
    )


def scenes(
    read: ReadPlane,
    header: Header,
    there: np.ndarray | None = None,
    names: Mapping[str, Sequence[str]] | None = None,
    block: tuple[int, int] | None = None,
) -> list[FileImage]:
    """An image for each index along the axes that OME lacks, such as stage positions.

    Parameters
    ----------
    header
        Of all the planes. Its axes end in those of a plane's rows, X, and any S.
    there
        Which planes were acquired, in C order, if perhaps not all were.
    names
        What to call the indices of an axis. Otherwise they are numbered.
    block
        The height and width of the pieces that are compressed together.
    """
    header = _with_rows_as_y(header)
    there = np.ones(header.grid, bool) if there is None else there.reshape(header.grid)
    apart = [i for i, a in enumerate(header.axes) if a not in f"TZCYXS{UNKNOWN}"]
    parts = []
    for place in np.ndindex(*(header.shape[axis] for axis in apart)):
        picks, words = [np.arange(size) for size in header.grid], [header.name]
        for axis, i in zip(apart, place, strict=True):
            letter, picks[axis] = header.axes[axis], np.array([i])
            if header.shape[axis] > 1:
                words.append(names[letter][i] if names and letter in names else f"{letter}{i + 1}")
        parts += [(" ".join(words).strip(), part) for part in full_parts(there, picks)]
    if not there.all():
        header = header.noting(incomplete(there.sum(), len(parts)))
    images = []
    for name, part in parts:
        own = replace(_for_scene(header, part), name=name)
        data = _Planes(read, part, own)
        if block:
            data.chunks = (*[1] * len(own.grid), *block, *own.shape[len(own.grid) + 2 :])
        images.append(FileImage(decoded_once(data, own.axes), own))
    return images
