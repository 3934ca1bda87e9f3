"""PNG, JPEG and BMP files."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
from PIL import BmpImagePlugin, ImageOps, JpegImagePlugin, PngImagePlugin

from napari_prdenoise.io.metadata import PROVENANCE_KEY, FileImage, Header, Write
from napari_prdenoise.io.palettes import is_display_table, is_gray_with_marks
from napari_prdenoise.memory import fits_in_memory

KEPT = ("icc_profile", "dpi", "exif")
# No file of the format can hold more pixels in a byte than this.
DENSEST = {"PNG": 8300, "JPEG": 520, "BMP": 8300}


def _decode_lossless(path: Path, picture: PIL.Image.Image, native: dict[str, Any]) -> np.ndarray:
    if picture.mode == "P" and "transparency" not in picture.info:
        indices = np.asarray(picture)
        table = np.array(picture.getpalette(), np.uint8).reshape(-1, 3)
        if (table == table[:, :1]).all():
            return table[:, 0][indices]
        if is_display_table(table, int(indices.max()) + 1):
            native["imagej"] = {"LUTs": [table.T]}
            return indices
        if is_gray_with_marks(indices, table):
            return indices
    if picture.format == "BMP":
        return np.asarray(picture.convert({"1": "L", "P": "RGB"}.get(picture.mode, picture.mode)))
    # Pillow would cut 16-bit colour to 8 bits.
    return imagecodecs.png_decode(path.read_bytes())


def _provenance(picture: PIL.Image.Image) -> dict[str, Any]:
    """A PNG has it under our own key, and a JPEG as its comment, which others write too."""
    comment = picture.info.get("comment")
    if isinstance(comment, bytes) and comment.startswith(b'{"software": "napari-prdenoise'):
        return json.loads(comment)
    return json.loads(picture.info.get(PROVENANCE_KEY, "{}"))


def read_picture(path: Path) -> list[FileImage]:
    """The one image in a PNG, JPEG or BMP, read whole. The content tells which, not the suffix."""
    native: dict[str, Any] = {}
    # Unlike PIL.Image.open, the formats' own classes do not refuse very large pictures.
    with path.open("rb") as file:
        start = file.read(8)
    is_png = imagecodecs.png_check(start)
    picture: PIL.Image.Image
    other = BmpImagePlugin.BmpImageFile if start[:2] == b"BM" else JpegImagePlugin.JpegImageFile
    with (PngImagePlugin.PngImageFile if is_png else other)(path) as picture:
        if getattr(picture, "n_frames", 1) > 1:
            raise ValueError("it is an animation; save its frames as a TIFF stack")
        if picture.width * picture.height > DENSEST[str(picture.format)] * path.stat().st_size:
            raise ValueError(f"it is too short for its {picture.width} x {picture.height} pixels")
        if not fits_in_memory((*picture.size, len(picture.getbands())), np.dtype(np.uint16)):
            raise ValueError("it is too large for the free memory; save it as a TIFF")
        if picture.format != "JPEG":
            data = _decode_lossless(path, picture, native)
        else:
            ImageOps.exif_transpose(picture, in_place=True)
            if picture.mode == "CMYK":
                picture = picture.convert("RGB")
                picture.info.pop("icc_profile", None)
            data = np.asarray(picture)
        native["picture"] = {key: picture.info[key] for key in KEPT if picture.info.get(key)}
        provenance = _provenance(picture)
    header = Header(
        data.shape, data.dtype, "YXS"[: data.ndim], provenance=provenance, native=native
    )
    return [FileImage(data, header)]


@contextmanager
def create_picture(path: Path, headers: Sequence[Header]) -> Iterator[list[Write]]:
    """A writer that gathers one plane, which is saved when the block ends."""
    header, *others = headers
    is_png, samples = path.suffix.lower() == ".png", header.length("S")
    if others or header.axes not in ("YX", "YXS"):
        raise ValueError(f"{path.name} could hold only one plane of this image. Write a .tif.")
    sixteen = is_png and samples == 1 and header.dtype == np.uint16
    if not (header.dtype == np.uint8 or sixteen) or (samples in (2, 4) and not is_png):
        kind = f"{header.dtype} with {samples} sample{'s' * (samples > 1)} a pixel"
        raise ValueError(f"{path.name} cannot hold {kind}. Write a .tif.")

    pixels = np.empty(header.shape, header.dtype)
    yield [pixels.__setitem__]

    options = dict(header.native.get("picture", {}))
    if is_png:
        options["pnginfo"] = text = PngImagePlugin.PngInfo()
        text.add_text(PROVENANCE_KEY, json.dumps(header.provenance))
    else:
        options |= {"comment": json.dumps(header.provenance), "quality": 97, "subsampling": 0}
    PIL.Image.fromarray(pixels).save(path, **options)
