"""DeltaVision, through mrc."""

from pathlib import Path
from typing import Any

import mrc

from napari_prdenoise.io.instruments.raw import RawPlanes
from napari_prdenoise.io.metadata import FileImage, Header, Step, as_text, plane_record
from napari_prdenoise.io.scenes import scenes


def _sections(file: Any) -> list[Any]:
    """Each plane's record, if the file has them in the one layout that the library reads."""
    about = file.hdr
    whole = about.ext_hdr_len >= 4 * (about.n_ints + about.n_floats) * about.n_sections
    if not (whole and about.n_ints == 8 and about.n_floats >= 14 and file.dtype.isnative):
        return []
    return [file.ext_hdr.frame(i) for i in range(about.n_sections)]


def read(path: Path) -> list[FileImage]:
    """The one image, with its channels named by their wavelengths."""
    with mrc.DVFile(path) as file:
        about, sections = file.hdr._asdict(), _sections(file)
        waves = [about.get(f"wave{i + 1}") for i in range(file.sizes["C"])]
        whole = about | {"sections": [section._asdict() for section in sections]}
        header = Header(
            file.shape,
            file.dtype,
            file.axes,
            steps={a: Step(size, "µm") for a, size in zip("XYZ", file.voxel_size, strict=True)},
            channel_names=tuple(f"{wave} nm" for wave in waves if all(waves)),
            planes=tuple(
                plane_record(s.timeStampSeconds, s.stageXCoord, s.stageYCoord, s.stageZCoord)
                for s in sections
            ),
            maker={"DeltaVision": as_text(whole)},
        )
        return scenes(RawPlanes(path, file.data.offset, file.shape, file.dtype), header)
