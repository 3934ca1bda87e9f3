"""Writes TIFF files a chunk at a time."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_prdenoise.arrays import Region
from napari_prdenoise.io import ome_xml
from napari_prdenoise.io.metadata import PROVENANCE_KEY, Header, Write, name_axes
from napari_prdenoise.io.tiff import dialects
from napari_prdenoise.io.tiff.tiles import TILE, level_shapes, tile_writer

# Offsets in a classic TIFF have 32 bits; the margin leaves room for the pages' tags.
CLASSIC_LIMIT = 2**32 - 2**28
# The tag that lists the lengths of the entries in ImageJ's binary metadata.
IMAGEJ_BYTE_COUNTS = 50838


def _fits_imagej(header: Header) -> bool:
    if "S" in header.axes:
        samples = header.dtype == np.uint8 and header.length("S") == 3 and "C" not in header.axes
    else:
        samples = header.dtype.char in "BHf"
    return samples and re.fullmatch("T?Z?C?YXS?", header.axes) is not None


def _fits_ome(header: Header) -> bool:
    return header.dtype.char in ome_xml.DTYPES and set(header.axes) <= set("TCZYXS")


def _write(path: Path, offset: int, header: Header, region: Region, block: np.ndarray) -> None:
    start = np.ravel_multi_index([s.start for s in region], header.shape)
    with path.open("r+b") as file:
        file.seek(offset + int(start) * header.dtype.itemsize)
        file.write(np.ascontiguousarray(block, header.dtype).data)


def _dialect(path: Path, headers: Sequence[Header], big: bool) -> str:
    """OME if the name says so, and ImageJ's if that can hold it and the source was not OME.

    Otherwise it is OME or, failing that, tifffile's own.
    """
    first, *others = headers
    if ".ome." in path.name.lower():
        for header in headers:
            name_axes(header.axes)
            if header.dtype.char not in ome_xml.DTYPES:
                raise ValueError(
                    f"OME-TIFF cannot hold {header.dtype}. Use float32, or a plain .tif."
                )
        return "ome"
    if not (big or others or first.is_pyramid or "ome" in first.native) and _fits_imagej(first):
        return "imagej"
    return "ome" if all(map(_fits_ome, headers)) else "plain"


def _size(header: Header) -> int:
    """At least the bytes that an image takes in the file."""
    margin = TILE * header.is_pyramid
    sizes = (n + margin * (a in "YX") for n, a in zip(header.shape, header.axes, strict=True))
    pixels = math.prod(sizes) * header.dtype.itemsize * (1 + header.is_pyramid)
    return pixels + 300 * math.prod(header.grid)


def _lay_out(tiff: tifffile.TiffWriter, header: Header, **options: Any) -> Any:
    """Reserve an image's bytes. Gives their offset and number, unless they are tiles."""
    samples = header.length("S")
    options.setdefault("shape", header.shape)
    return tiff.write(
        dtype=header.dtype,
        photometric="rgb" if samples >= 3 else "minisblack",
        planarconfig="contig" if samples > 1 else None,
        extrasamples=["unassalpha"] if samples in (2, 4) else None,
        returnoffset=True,
        **options,
    )


def _lay_out_pyramid(tiff: tifffile.TiffWriter, header: Header, **options: Any) -> None:
    _, *smaller = level_shapes(header)
    _lay_out(tiff, header, tile=(TILE, TILE), subifds=len(smaller) or None, **options)
    for shape in smaller:
        _lay_out(tiff, header, tile=(TILE, TILE), shape=shape, subfiletype=1, metadata=None)


def _describe(path: Path, headers: Sequence[Header], dialect: str) -> None:
    """Store what is known only once all is written."""
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tags = tiff.pages.first.tags
        if dialect == "ome":
            from napari_prdenoise.io.ome_xml.writer import describe  # ome-types is slow to import.

            tags["ImageDescription"].overwrite(describe(headers, in_tiff=True))
        elif dialect == "imagej":
            info = dialects.imagej_options(headers[0])["metadata"]
            for code, _, count, value, _ in tifffile.imagej_metadata_tag(info, tiff.byteorder):
                if code == IMAGEJ_BYTE_COUNTS:
                    value = np.frombuffer(value, "u4", count).tolist()
                tags[code].overwrite(value)
        else:
            for series, header in zip(tiff.series, headers, strict=True):
                tag = series.keyframe.tags["ImageDescription"]
                tag.overwrite(
                    json.dumps(json.loads(tag.value) | {PROVENANCE_KEY: header.provenance})
                )


@contextmanager
def create_tiff(path: Path, headers: Sequence[Header]) -> Iterator[list[Write]]:
    """Lay out an uncompressed file. Each region written must be one run of bytes in C order."""
    big = sum(map(_size, headers)) > CLASSIC_LIMIT
    dialect = _dialect(path, headers, big)
    writers: list[Write] = []
    options: dict[str, Any]
    pages = 0
    with tifffile.TiffWriter(path, bigtiff=big, imagej=dialect == "imagej", ome=False) as tiff:
        for header in headers:
            if dialect == "ome":
                options = {"metadata": None, "description": None if writers else "OME"}
                options |= dialects.resolution_tags(header)
            elif dialect == "imagej":
                options = dialects.imagej_options(header)
            else:
                options = dialects.plain_options(header)
            makers = header.native.get("tiff", {}).get("tags", [])
            options["extratags"] = [*options.get("extratags", []), *makers]
            if header.is_pyramid and dialect == "ome":
                _lay_out_pyramid(tiff, header, **options)
                writers.append(tile_writer(path, header, pages))
            else:
                offset, _ = _lay_out(tiff, header, **options)
                writers.append(partial(_write, path, offset, header))
            pages += math.prod(header.grid)
    yield writers
    _describe(path, headers, dialect)
