"""Reads TIFF files, without loading their pixels."""

from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
import zarr

from napari_prdenoise.arrays.axes import guess_axes
from napari_prdenoise.io.metadata import FileImage, Header, file_order
from napari_prdenoise.io.palettes import apply_palette, is_display_table
from napari_prdenoise.io.tiff.dialects import read_fields

RGB = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)


def _offset_in(path: Path, series: tifffile.TiffPageSeries) -> int | None:
    """Where a series starts, if it is one run of plain bytes in this file and not in another."""
    here = not series.is_multifile and path.samefile(series.keyframe.parent.filehandle.path)
    return series.dataoffset if here else None


class TiffArray:
    """One series, read by slicing, with its axes in `order`. It can be sent to other processes."""

    def __init__(self, path: Path, index: int, series: tifffile.TiffPageSeries, order: list[int]):
        self.path, self.index, self.order = path.resolve(), index, order
        self.shape = tuple(series.shape[axis] for axis in order)
        self.dtype, self.ndim = series.dtype, len(order)
        self._stored = np.dtype(series.keyframe.parent.byteorder + series.dtype.char), series.shape
        self._offset = _offset_in(path, series)

    @cached_property
    def _decoder(self) -> Any:
        return zarr.open(
            tifffile.imread(self.path, aszarr=True, series=self.index, level=0), mode="r"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_decoder"}

    def __getitem__(self, region: tuple[slice, ...]) -> np.ndarray:
        region = tuple(region[axis] for axis in np.argsort(self.order))
        if self._offset is None:
            return self._decoder[region].transpose(self.order)
        # A map of its own for each read, so that the pages read do not stay in this process.
        dtype, shape = self._stored
        mapped = np.memmap(self.path, dtype, "r", self._offset, shape)
        return np.array(mapped[region], self.dtype).transpose(self.order)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self[(slice(None),) * self.ndim]

    def close(self) -> None:
        """Let go of the file. A later read opens it again."""
        if "_decoder" in vars(self):
            vars(self).pop("_decoder").store.close()


def _stored_axes(tiff: tifffile.TiffFile, index: int) -> str:
    """A series' axes in the file's order, with S only for what really is colour or alpha."""
    series = tiff.series[index]
    page, axes = series.keyframe, series.axes.replace("I", "Q")
    bare = series.kind == "shaped" and "axes" not in (tiff.shaped_metadata or ())[index]
    # tifffile stores a bare array of three or four planes as planar RGB.
    if bare and ("SYX" in axes or "S" not in axes):
        return guess_axes(series.shape)
    colours = 3 if page.photometric in RGB else 1
    alpha = sum(extra in ALPHA for extra in page.extrasamples[:1])
    if page.samplesperpixel == colours + alpha:
        return axes
    return axes.replace("S", "Q" if "C" in axes else "C")


def _check_complete(path: Path, tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> None:
    """tifffile reads what is left of a truncated file, where we must not drop planes silently."""
    declared = tiff.is_shaped or (tiff.imagej_metadata or {}).get("images", 1) > 1
    if (offset := _offset_in(path, series)) is not None:
        complete = offset + series.nbytes <= tiff.filehandle.size
    else:
        complete = all(
            page is not None
            and page.dataoffsets[-1] + page.databytecounts[-1] <= page.parent.filehandle.size
            for page in series
        )
    if not complete or (declared and series.kind == "generic"):
        raise OSError("some of its planes are cut short or missing")


def _ends_properly(tiff: tifffile.TiffFile) -> bool:
    """The last page links to no further one."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)


def _read_series(path: Path, tiff: tifffile.TiffFile, index: int) -> FileImage:
    series = tiff.series[index]
    _check_complete(path, tiff, series)
    axes, fields = _stored_axes(tiff, index), read_fields(tiff, index)
    order = file_order(axes)
    axes = "".join(axes[axis] for axis in order)
    data: Any = TiffArray(path, index, series, order)

    page, table = series.keyframe, None
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        table = np.repeat(np.arange(255, -1, -1, dtype=np.uint8)[:, None], 3, 1)
    indexed = page.photometric == tifffile.PHOTOMETRIC.PALETTE
    if (indexed or tiff.is_imagej) and page.colormap is not None:
        table = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        # In an ImageJ stack or calibrated image, the numbers are measurements whatever the table.
        measured = tiff.is_imagej and (not indexed or len(axes) > 2 or "X" in fields["steps"])
        if not (measured or is_display_table(table)):
            data, table = apply_palette(np.asarray(data), table), None
            axes += "S" * (data.ndim - len(axes))
    if table is not None and len(table) == 256:
        fields.setdefault("native", {}).setdefault("imagej", {}).setdefault("LUTs", [table.T])
    return FileImage(data, Header(data.shape, data.dtype, axes, **fields))


def stored_tiff_header(path: Path) -> Header:
    """The first series' header, with its axes in the file's order."""
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        return Header(series.shape, series.dtype, _stored_axes(tiff, 0), **read_fields(tiff, 0))


def linked_files(path: Path) -> set[Path]:
    """The files that an OME-TIFF's images are spread over."""
    with tifffile.TiffFile(path) as tiff:
        links = ElementTree.fromstring(tiff.ome_metadata or "<OME/>").findall(".//{*}UUID")
    return {(path.parent / link.get("FileName", path.name)).resolve() for link in links}


def read_tiff(path: Path) -> list[FileImage]:
    """Every series in a file, with Y, X and S last. A truncated file raises OSError."""
    with tifffile.TiffFile(path) as tiff:
        if not _ends_properly(tiff):
            raise OSError("it ends before its last plane")
        return [_read_series(path, tiff, index) for index in range(len(tiff.series))]
