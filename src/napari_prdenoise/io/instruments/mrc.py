"""MRC, through mrcfile."""

import warnings
from pathlib import Path
from typing import Any

import mrc
import mrcfile
import numpy as np

from napari_prdenoise.arrays.axes import UNKNOWN
from napari_prdenoise.io.instruments import dv
from napari_prdenoise.io.instruments.raw import RawPlanes
from napari_prdenoise.io.metadata import FileImage, Header, Step, as_text
from napari_prdenoise.io.scenes import scenes


def _dtype(file: Any) -> np.dtype:
    """IMOD's bytes are unsigned, unless the lowest bit after its signature is set."""
    mark = file.header.extra2.tobytes()[40:45]
    unsigned = file.data.dtype == np.int8 and mark[:4] == b"IMOD" and not mark[4] & 1
    return np.dtype(np.uint8) if unsigned else file.data.dtype


def _fields(records: np.ndarray) -> dict[str, Any]:
    return {name: records[name] for name in records.dtype.names or ()}


def read(path: Path) -> list[FileImage]:
    """The one image, volume or stack."""
    if mrc.DVFile.is_supported_file(str(path)):  # Light microscopes give their files this suffix.
        return dv.read(path)
    # Many programs leave out the marks that the standard asks for.
    with warnings.catch_warnings(action="ignore"), mrcfile.mmap(path, permissive=True) as file:
        if file.data is None:
            raise ValueError("it is cut short, or its type of pixel is unknown")
        shape, dtype, whole = file.data.shape, _dtype(file), _fields(file.header)
        is_fei = file.header.exttyp in (b"FEI1", b"FEI2")  # The only kinds that mrcfile knows.
        if is_fei and (sections := file.indexed_extended_header) is not None:
            whole["sections"] = _fields(sections)
        depth = UNKNOWN if path.suffix.lower() == ".mrcs" else "Z"  # A stack of particles.
        header = Header(
            shape,
            dtype,
            f"{UNKNOWN}{depth}YX"[-len(shape) :],
            steps={a: Step(float(file.voxel_size[a.lower()]), "Å") for a in "XYZ"},
            maker={"MRC": as_text(whole)},
        )
        return scenes(RawPlanes(path, file.data.offset, shape, dtype), header)
