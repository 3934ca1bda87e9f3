"""Reads TIFF files, without loading their pixels."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from napari_prdenoise.arrays import Region, Sliceable
from napari_prdenoise.arrays.blocks import decoded_once
from napari_prdenoise.io.metadata import FileImage, Header, in_file_order
from napari_prdenoise.io.palettes import apply_palette, is_display_table, is_gray_with_marks
from napari_prdenoise.io.scenes import scenes
from napari_prdenoise.io.tiff.dialects import series_headers
from napari_prdenoise.io.tiff.pixels import PageIndex, TiffArray
from napari_prdenoise.io.tiff.series import Series, find_series


def _opened(path: Path) -> tifffile.TiffFile:
    """Gel scans are read as they are stored, like every other file."""
    return tifffile.TiffFile(path, is_mdgel=False)


def _ends_properly(tiff: tifffile.TiffFile) -> bool:
    """The last page links to no further one."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)


def _with_palette(image: FileImage, page: tifffile.TiffPage) -> FileImage:
    """A picture's palette becomes colours, and a display table becomes metadata."""
    data, header = image
    table, imagej = None, page.parent.is_imagej
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        table = np.repeat(np.arange(255, -1, -1, dtype=np.uint8)[:, None], 3, 1)
    indexed = page.photometric == tifffile.PHOTOMETRIC.PALETTE
    if (indexed or imagej) and page.colormap is not None:
        table = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        # In an ImageJ stack or calibrated image, the numbers are measurements whatever the table.
        measured = imagej and (not indexed or len(header.axes) > 2 or "X" in header.steps)
        measured = measured or page.parent.is_lsm or page.parent.is_stk
        if not (measured or is_display_table(table)):
            pixels = np.asarray(data)
            if not is_gray_with_marks(pixels, table):
                pixels = apply_palette(pixels, table)
            axes = header.axes.ljust(pixels.ndim, "S")
            return FileImage(
                pixels, replace(header, shape=pixels.shape, dtype=pixels.dtype, axes=axes)
            )
    if table is not None and len(table) == 256:
        header.native.setdefault("imagej", {}).setdefault("LUTs", [table.T])
    return image


def _read_plane(data: Sliceable, index: tuple[int, ...], part: Region) -> np.ndarray:
    return data[(*(slice(i, i + 1) for i in index), *part)][(0,) * len(index)]


def _read_series(series: Series, header: Header, index: PageIndex) -> list[FileImage]:
    copies = math.prod(series.shape) // series.key.size if len(series.pages) == 1 else 1
    data = TiffArray(
        series.shape, series.key, [index.locate(page, copies) for page in series.pages]
    )
    if series.key.parent.is_lsm and header.axes.endswith("X"):  # It may hold positions or XZ scans.
        block = (data.chunks[-2], data.chunks[-1]) if data.chunks else None
        images = scenes(partial(_read_plane, data), header, block=block)
    else:
        images = [in_file_order(decoded_once(data, header.axes), header)]
    return [_with_palette(image, series.key) for image in images]


def stored_tiff_header(path: Path) -> Header:
    """The first series' header, with its axes in the file's order."""
    with _opened(path) as tiff:
        return series_headers(tiff, find_series(tiff)[:1])[0]


def companion_files(path: Path) -> set[Path]:
    """The other files that an OME-TIFF's or Micro-Manager's planes are read from."""
    with _opened(path) as tiff:
        linked = tiff.series if tiff.is_ome or tiff.is_micromanager else []
        names = {page.parent.filehandle.path for s in linked for page in s if page is not None}
    return {Path(name).resolve() for name in names} - {path.resolve()}


def read_tiff(path: Path) -> list[FileImage]:
    """Every series in a file, with Y, X and S last. A truncated file raises OSError."""
    with _opened(path) as tiff:
        if not _ends_properly(tiff):
            raise OSError("it ends before its last plane")
        found, index = find_series(tiff), PageIndex()
        pairs = zip(found, series_headers(tiff, found), strict=True)
        return [image for pair in pairs for image in _read_series(*pair, index)]
