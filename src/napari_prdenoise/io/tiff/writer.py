"""Writes TIFF files a chunk at a time."""

import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from napari_prdenoise.io.metadata import Header, Write
from napari_prdenoise.io.tiff import dialects

# Offsets in a classic TIFF have 32 bits; the margin leaves room for the pages' tags.
CLASSIC_LIMIT = 2**32 - 2**28
OME_DTYPES = "bBhHiIfd"


def _fits_imagej(header: Header) -> bool:
    if "S" in header.axes:
        samples = header.dtype == np.uint8 and header.length("S") == 3 and "C" not in header.axes
    else:
        samples = header.dtype.char in "BHf"
    return samples and re.fullmatch("T?Z?C?YXS?", header.axes) is not None


def _fits_ome(header: Header) -> bool:
    return header.dtype.char in OME_DTYPES and set(header.axes) <= set("TCZYXS")


def _write(
    path: Path, offset: int, header: Header, region: tuple[slice, ...], block: np.ndarray
) -> None:
    start = np.ravel_multi_index([s.start for s in region], header.shape)
    with path.open("r+b") as file:
        file.seek(offset + int(start) * header.dtype.itemsize)
        file.write(np.ascontiguousarray(block, header.dtype).data)


def create_tiff(path: Path, headers: Sequence[Header]) -> list[Write]:
    """Lay out an uncompressed file. Each region written must be one run of bytes in C order.

    The file is OME-TIFF if its name says so, ImageJ's if that can hold it and the source was not
    OME, and otherwise OME-TIFF or, failing that, tifffile's own dialect.
    """
    size = sum(
        math.prod(h.shape) * h.dtype.itemsize + 300 * math.prod(h.shape[:-2]) for h in headers
    )
    big, named_ome = size > CLASSIC_LIMIT, ".ome." in path.name.lower()
    first, *others = headers
    imagej = not (named_ome or big or others or "ome" in first.native) and _fits_imagej(first)
    ome = named_ome or (not imagej and all(map(_fits_ome, headers)))
    if ome and any(header.dtype.char not in OME_DTYPES for header in headers):
        raise ValueError(f"OME-TIFF cannot hold {first.dtype}. Use float32, or a plain .tif.")
    options = dialects.imagej_options if imagej else dialects.plain_options
    options = dialects.ome_options if ome else options

    writers: list[Write] = []
    with tifffile.TiffWriter(path, bigtiff=big, imagej=imagej, ome=ome) as tiff:
        for header in headers:
            samples = header.length("S")
            place = tiff.write(
                shape=header.shape,
                dtype=header.dtype,
                photometric="rgb" if samples >= 3 else "minisblack",
                planarconfig="contig" if samples > 1 else None,
                extrasamples=["unassalpha"] if samples in (2, 4) else None,
                returnoffset=True,
                **options(header),
            )
            assert place is not None
            writers.append(partial(_write, path, place[0], header))
    return writers
