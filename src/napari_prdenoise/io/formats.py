"""Opens and creates image files by their suffix."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from napari_prdenoise.io.atomic import atomic_path
from napari_prdenoise.io.metadata import Header, Image, Write
from napari_prdenoise.io.ome_zarr.reader import read_omezarr, stored_images
from napari_prdenoise.io.ome_zarr.writer import create_omezarr
from napari_prdenoise.io.pictures import create_picture, read_picture
from napari_prdenoise.io.tiff.reader import TiffArray, linked_files, read_tiff, stored_header
from napari_prdenoise.io.tiff.writer import create_tiff

TIFF, PICTURE, ZARR = (".tif", ".tiff", ".btf", ".tf8"), (".png", ".jpg", ".jpeg"), (".zarr",)
SUFFIXES = TIFF + PICTURE + ZARR
# Decoders report damage with any of these. Pillow's is SyntaxError.
DAMAGE = (OSError, ValueError, RuntimeError, LookupError, SyntaxError, struct.error)


def is_store(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or is_store(path)


def suffix(path: Path) -> str:
    """A store needs none in its name, as the images within a plate have none."""
    if is_store(path):
        return ZARR[0]
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(
            f"{path.name} is not a .tif, .zarr, .png or .jpg file. "
            "Convert images of other formats to OME-TIFF, as Fiji's Bio-Formats can."
        )
    return path.suffix.lower()


@contextmanager
def open_images(path: Path) -> Iterator[list[Image]]:
    """Every image in a file."""
    if not path.exists():
        raise ValueError(f"{path} does not exist.")
    if path.is_dir() and not is_image(path):
        raise ValueError(f"{path} is a folder. Name an image file.")
    kind = suffix(path)
    read = read_tiff if kind in TIFF else read_picture if kind in PICTURE else read_omezarr
    try:
        images = read(path)
    except DAMAGE as error:
        raise ValueError(f"{path.name} cannot be read: {error}.") from error
    try:
        yield images
    finally:
        for data, _ in images:
            if isinstance(data, TiffArray):
                data.close()


def companions(path: Path) -> set[Path]:
    """The files whose images are read along with this one's."""
    return linked_files(path) if suffix(path) in TIFF else set()


def header_as_stored(path: Path) -> Header | None:
    """The first image's header, with its axes in the order that other readers give them.

    A picture has no axes or calibration to tell of.
    """
    if suffix(path) in TIFF:
        return stored_header(path)
    return None if suffix(path) in PICTURE else stored_images(path)[0].header


@contextmanager
def create_images(path: Path, headers: Sequence[Header], overwrite: bool) -> Iterator[list[Write]]:
    """A function that writes chunks for each image. The file appears when the block succeeds."""
    kind = suffix(path)
    if path.is_dir() and not is_store(path):
        raise ValueError(f"{path} is a folder of other files. Choose another name.")
    create = create_tiff if kind in TIFF else create_picture if kind in PICTURE else create_omezarr
    with atomic_path(path, overwrite=overwrite) as draft:
        yield create(draft, headers)
