"""The table of image formats, and opening and creating files by it."""

import math
import shutil
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from tifffile import TiffFileError

from napari_prdenoise.arrays import Region
from napari_prdenoise.io.atomic import atomic_path, refuse_moved
from napari_prdenoise.io.metadata import FileImage, Header, Write
from napari_prdenoise.io.ome_zarr.reader import read_omezarr, stored_zarr_header
from napari_prdenoise.io.pictures import create_picture, read_picture
from napari_prdenoise.io.tiff.reader import companion_files, read_tiff, stored_tiff_header
from napari_prdenoise.io.tiff.writer import create_tiff

# Decoders report damage with any of these. Pillow's is SyntaxError.
DAMAGE = (
    TiffFileError, OSError, ValueError, RuntimeError, LookupError, SyntaxError, struct.error,
    ArithmeticError, TypeError, MemoryError, EOFError, AssertionError,
)  # fmt: skip
# A result that is this many times the free space cannot be hoped to fit, even compressed.
BEST_COMPRESSION = 20


@dataclass(frozen=True)
class Format:
    """How to read and write one kind of file.

    Attributes
    ----------
    name, suffixes
        Messages give the name and the first suffix.
    read
        Gives every image in a file, with Y, X and S last. No file stays open.
    create
        Lays out a file for some headers, and gives a function that writes chunks for each, in any
        order. The file is finished when its block ends. None for a format that is only read.
    stored_header
        Gives the first image's header, with its axes in the order that other readers give them,
        or None if the format has no axes or calibration to tell of.
    companions
        Gives the other files whose planes are read along with this one's.
    is_picture
        Whether the format holds only one plane of integers.
    """

    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Path], list[FileImage]]
    create: Callable[[Path, Sequence[Header]], AbstractContextManager[list[Write]]] | None = None
    stored_header: Callable[[Path], Header | None] = lambda _: None
    companions: Callable[[Path], set[Path]] = lambda _: set()
    is_picture: bool = False


def _create_omezarr(path: Path, headers: Sequence[Header]) -> AbstractContextManager[list[Write]]:
    from napari_prdenoise.io.ome_zarr.writer import create_omezarr  # It loads pydantic.

    return create_omezarr(path, headers)


def _instrument(name: str, module: str, *suffixes: str, extra: str = "") -> Format:
    """A format whose module in `instruments`, and so its library, is imported on first use."""

    def read(path: Path) -> list[FileImage]:
        try:
            reader = import_module(f"napari_prdenoise.io.instruments.{module}")
        except ModuleNotFoundError as error:
            if not extra:
                raise
            raise ValueError(
                f"the reader for {name} is not installed. Install "
                f"napari-prdenoise's extra '{extra}', or run: pip install {EXTRAS[extra]}"
            ) from error
        return reader.read(path)

    return Format(name, suffixes, read, stored_header=partial(_first_header, read))


def _first_header(read: Callable[[Path], list[FileImage]], path: Path) -> Header:
    return read(path)[0].header


def _either(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} or {words[-1]}"


EXTRAS = {"czi": "pylibCZIrw", "dm": "rosettasciio"}
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
FORMATS = (
    Format("TIFF", TIFF_SUFFIXES, read_tiff, create_tiff, stored_tiff_header, companion_files),
    ZARR := Format("OME-Zarr", (".zarr",), read_omezarr, _create_omezarr, stored_zarr_header),
    _instrument("CZI", "czi", ".czi", extra="czi"),
    _instrument("ND2", "nd2", ".nd2"),
    _instrument("LIF", "lif", ".lif"),
    _instrument("DV", "dv", ".dv", ".r3d"),
    _instrument("MRC", "mrc", ".mrc", ".mrcs"),
    _instrument("DM3/DM4", "dm", ".dm3", ".dm4", extra="dm"),
    _instrument("HDF5", "hdf5", ".h5", ".hdf5"),
    _instrument("Imaris", "imaris", ".ims"),
    *(
        Format(name, (f".{name.lower()}",), read_tiff, None, partial(_first_header, read_tiff))
        for name in ("LSM", "STK", "SVS", "QPTIFF")
    ),
    Format("PNG", (".png",), read_picture, create_picture, is_picture=True),
    Format("JPEG", (".jpg", ".jpeg"), read_picture, create_picture, is_picture=True),
    Format("BMP", (".bmp",), read_picture, is_picture=True),
)
BY_SUFFIX = {suffix: kind for kind in FORMATS for suffix in kind.suffixes}
# For messages: the names of the formats that are read, and the suffixes of those that are written.
ANY_NAME = _either([kind.name for kind in FORMATS])
ANY_SUFFIX = _either([kind.suffixes[0] for kind in FORMATS if kind.create])


def is_store(path: Path) -> bool:
    """Whether a folder is a zarr store, whatever its name."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_image(path: Path) -> bool:
    """Whether a path is of a known format. The file is not opened."""
    return path.suffix.lower() in BY_SUFFIX or is_store(path)


def format_of(path: Path) -> Format:
    """A path's format, by its suffix. A store needs none, as the images in a plate have none."""
    if not is_image(path):
        raise ValueError(
            f"{path.name} is not named as a {ANY_NAME} file. "
            "Convert images of other formats to OME-TIFF, as Fiji's Bio-Formats can."
        )
    return ZARR if is_store(path) else BY_SUFFIX[path.suffix.lower()]


def open_images(path: Path) -> list[FileImage]:
    """Every image in a file. Its pixels are read when they are sliced, and nothing stays open."""
    if path.is_symlink() and (not path.exists() or (path.is_dir() and not is_image(path))):
        raise ValueError(f"{path} is a link that leads nowhere, or in a circle. Mend or remove it.")
    if not path.exists():
        raise ValueError(f"{path} does not exist.")
    if path.is_dir() and not is_image(path):
        raise ValueError(f"{path} is a folder. Name an image file.")
    if not (path.is_dir() or path.is_file()):
        raise ValueError(f"{path} is not an ordinary file.")
    read = format_of(path).read
    try:
        images = read(path)
    except DAMAGE as error:
        raise ValueError(f"{path.name} cannot be read: {error}.") from error
    if not images:
        raise ValueError(f"{path.name} holds no image.")
    return images


def read_headers(path: Path) -> list[Header]:
    """The header of every image in a file."""
    images = open_images(path)
    return [header for _, header in images]


def header_as_stored(path: Path) -> Header | None:
    """The first image's header, with its axes in the order that other readers give them.

    A picture has no axes or calibration to tell of.
    """
    return format_of(path).stored_header(path)


def companions(path: Path) -> set[Path]:
    """The other files that are read with this one. Whoever reads a damaged file reports it."""
    try:
        return format_of(path).companions(path)
    except DAMAGE:
        return set()


def _refuse_too_large(draft: Path, headers: Sequence[Header]) -> None:
    size = sum(math.prod(header.shape) * header.dtype.itemsize for header in headers)
    free = shutil.disk_usage(draft.parent).free
    compressed = draft.suffix.lower() not in TIFF_SUFFIXES
    # Some network disks report no free space at all.
    if 0 < free * (BEST_COMPRESSION if compressed else 1) < size:
        raise OSError(
            f"{draft.name} needs {size / 1e9:,.1f} GB, and its disk has {free / 1e9:,.1f} GB free. "
            "Choose another place."
        )


def _write_to_draft(draft: Path, write: Write, region: Region, block: np.ndarray) -> None:
    refuse_moved(draft)
    write(region, block)


@contextmanager
def create_images(path: Path, headers: Sequence[Header], overwrite: bool) -> Iterator[list[Write]]:
    """A function that writes chunks for each image. The file appears when the block succeeds."""
    create = format_of(path).create if is_image(path) else None
    if create is None:
        raise ValueError(f"{path.name} cannot be written. Name a {ANY_SUFFIX} file.")
    if path.is_dir() and not is_store(path):
        raise ValueError(f"{path} is a folder of other files. Choose another name.")
    with atomic_path(path, overwrite=overwrite) as draft:
        _refuse_too_large(draft, headers)
        with create(draft, headers) as writers:
            yield [partial(_write_to_draft, draft, write) for write in writers]
