"""Finds a layer's pixels in a file, which knows their axes and calibration."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_prdenoise.arrays import Region, Sliceable
from napari_prdenoise.arrays.axes import guess_axes
from napari_prdenoise.arrays.views import Transposed
from napari_prdenoise.io.formats import DAMAGE, format_of, header_as_stored, is_image, open_images
from napari_prdenoise.io.metadata import FileImage, Header, file_order
from napari_prdenoise.widgets.common.view_region import middle

# A patch of this side is compared, in at most this many parts of a series.
SIDE, MOST_PARTS = 256, 256


class Cut(NamedTuple):
    """A way for a layer to be part of an image: by lacking these of its axes."""

    header: Header
    data: Sliceable | None
    lost: tuple[int, ...]

    def part(self, at: Mapping[int, int]) -> Header:
        """The header of what is left. `at` has its index along the lost axes, where known."""
        header = self.header
        if not self.lost:
            return header
        kept = [i for i in range(len(header.axes)) if i not in self.lost]
        axes = "".join(header.axes[i] for i in kept)
        known = {i: 0 for i in self.lost if header.shape[i] == 1} | dict(at)
        picked = {header.axes[i]: [known[i]] if i in known else [] for i in self.lost}
        return replace(
            header.for_planes({"C": range(header.length("C"))} | picked),
            shape=tuple(header.shape[i] for i in kept),
            axes=axes,
            steps={letter: step for letter, step in header.steps.items() if letter in axes},
        )

    def part_holding(self, pixels: Sliceable) -> Header | None:
        """`part`, if one of the parts begins and ends with the same patches as `pixels`."""
        if (data := self.data) is None:
            return None
        shape = self.header.shape
        places = [_patch(self.header, last) for last in (False, True)]
        patches = [
            np.ravel(np.asarray(pixels[tuple(s for i, s in enumerate(x) if i not in self.lost)]))
            for x in places
        ]
        for index in itertools.islice(np.ndindex(*(shape[i] for i in self.lost)), MOST_PARTS):
            at = dict(zip(self.lost, index, strict=True))
            theirs = (
                np.asarray(
                    data[tuple(slice(at[i], at[i] + 1) if i in at else s for i, s in enumerate(x))]
                )
                for x in places
            )
            pairs = zip(theirs, patches, strict=True)
            if all(np.array_equal(a.ravel(), b, equal_nan=True) for a, b in pairs):
                return self.part(at)
        return None


def _patch(header: Header, last: bool) -> Region:
    """The middle of an image's first plane, or of its last."""
    sizes = zip(header.axes, header.shape, strict=True)
    plane = (
        slice(0, n) if a in "YXS" else slice(n - 1, n) if last else slice(0, 1) for a, n in sizes
    )
    return middle(tuple(plane), SIDE)


def _cuts(header: Header, data: Sliceable | None, shape: tuple[int, ...]) -> Iterator[Cut]:
    """Those that leave this shape, the leading axes first, which are what Split Stack takes."""
    others = [i for i, letter in enumerate(header.axes) if letter not in "YX"]
    for lost in itertools.combinations(others, max(len(header.shape) - len(shape), 0)):
        if tuple(n for i, n in enumerate(header.shape) if i not in lost) == shape:
            yield Cut(header, data, lost)


def header_for(header: Header, shape: tuple[int, ...]) -> Header | None:
    """What still holds of an image's header for a layer of this shape that was made from it."""
    if cut := next(_cuts(header, None, shape), None):
        return cut.part({})
    if header.axes[-2:] != "YX" or header.shape[-2:] != shape[-2:]:
        return None
    # A stack of such files still has their pixel size.
    steps = {letter: step for letter, step in header.steps.items() if letter in "YX"}
    return Header(shape, header.dtype, guess_axes(shape), steps=steps)


def _layouts(path: Path, images: Sequence[FileImage]) -> list[tuple[Header, Sliceable | None]]:
    """Each series, and before them the first one as other readers give it, if that differs."""
    layouts: list[tuple[Header, Sliceable | None]] = [(header, data) for data, header in images]
    stored = header_as_stored(path)
    if stored is None or stored.axes == images[0].header.axes:
        return layouts
    order = file_order(stored.axes)
    same = "".join(stored.axes[i] for i in order) == images[0].header.axes
    data = Transposed(images[0].data, np.argsort(order).tolist()) if same else None
    return [(stored, data), *layouts]


def find_header(pixels: Sliceable, path: Path, *, certain: bool) -> Header | None:
    """The header of the series, or the part of one, that `pixels` were read from.

    They are compared with the file's. If they are `certain` to be from it, their shape is enough.
    """
    shape = tuple(pixels.shape)
    with suppress(*DAMAGE):  # The file has gone or changed, but the layer still has its pixels.
        if format_of(path).is_picture:
            return None
        images = open_images(path)
        layouts = _layouts(path, images)
        cuts = [cut for layout in layouts for cut in _cuts(*layout, shape)]
        if certain and len(cuts) == 1 and not cuts[0].lost:
            return cuts[0].header
        found = next(filter(None, (cut.part_holding(pixels) for cut in cuts)), None)
        if found or not certain:
            return found
        by_channel = (cut for cut in cuts if all(cut.header.axes[i] == "C" for i in cut.lost))
        cut = next(itertools.chain(by_channel, cuts), None)
        return cut.part({}) if cut else header_for(layouts[0][0], shape)
    return None


def files_called(stem: str, folders: Iterable[Path]) -> Iterator[Path]:
    """The images in these folders after which napari would give a layer this name."""
    for folder in folders:
        with suppress(OSError):
            named = (x for x in folder.iterdir() if stem in (x.stem, x.stem.rpartition(".")[0]))
            yield from (path.absolute() for path in sorted(named) if is_image(path))
