"""Gatan's DM3 and DM4, through RosettaSciIO."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from rsciio.digitalmicrograph import file_reader

from napari_prdenoise.arrays import Region, Sliceable
from napari_prdenoise.arrays.axes import UNKNOWN
from napari_prdenoise.io import units
from napari_prdenoise.io.instruments.raw import RawPlanes
from napari_prdenoise.io.metadata import FileImage, Header, Step, as_text, with_note
from napari_prdenoise.io.scenes import ReadPlane, scenes


def _from_memory(pixels: Sliceable, index: tuple[int, ...], part: Region) -> np.ndarray:
    return pixels[(*index, *part)]


def _read_image(path: Path, signal: dict[str, Any]) -> list[FileImage]:
    data, tags = signal["data"], signal["original_metadata"]["ImageList"]["TagGroup0"]
    steps = [Step(axis["scale"], units.symbol(axis["units"])) for axis in signal["axes"]]
    axes = "YX".rjust(data.ndim, UNKNOWN)
    if data.ndim == 3 and steps[0].unit in units.KNOWN:
        axes = "TYX" if steps[0].unit in units.TIMES else "ZYX"
    known = {a: step for a, step in zip(axes, steps, strict=True) if step.unit in units.KNOWN}
    read: ReadPlane
    if data.dtype.names:  # The fourth byte of a colour is unused.
        data, axes = structured_to_unstructured(data)[..., :3], f"{axes}S"
        read = partial(_from_memory, data)
    else:
        read = RawPlanes(path, tags["ImageData"]["Data"]["offset"], data.shape, data.dtype)
    header = Header(
        data.shape,
        data.dtype,
        axes,
        name=signal["metadata"]["General"]["title"],
        steps={letter: step for letter, step in known.items() if letter != UNKNOWN},
        maker={"Gatan DigitalMicrograph": as_text(signal["original_metadata"])},
    )
    return scenes(read, header)


def read(path: Path) -> list[FileImage]:
    """Every image and stack, without the thumbnail."""
    try:
        signals = file_reader(str(path), lazy=True)
    except ValueError:  # The library reads colour only as a whole.
        signals = file_reader(str(path))
    images, others = [], []
    for signal in signals:
        if signal["data"].ndim > 1 and signal["data"].dtype.kind != "c":
            images += _read_image(path, signal)
        else:
            others.append(signal["metadata"]["General"]["title"])
    return with_note(images, others)
