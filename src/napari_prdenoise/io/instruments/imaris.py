"""Imaris, which is HDF5 with a padded volume for each time point and channel."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_prdenoise.arrays import Region, regions
from napari_prdenoise.arrays.blocks import decoded_once
from napari_prdenoise.arrays.views import LazyArray
from napari_prdenoise.io import units
from napari_prdenoise.io.instruments.hdf5 import Dataset
from napari_prdenoise.io.metadata import (
    FileImage,
    Header,
    Plane,
    Step,
    as_text,
    frame_interval,
    plane_record,
)


class _Volumes(LazyArray):
    """Volumes by time point and channel, without their padding or the axes of length 1."""

    def __init__(self, volumes: Sequence[Sequence[Dataset]], sizes: dict[str, int]) -> None:
        self.axes = "".join(a for a, size in sizes.items() if size > 1 or a in "YX")
        super().__init__([sizes[letter] for letter in self.axes], volumes[0][0].dtype)
        steps = dict(zip("ZYX", volumes[0][0].chunks or (1, 1, 1), strict=True))
        self._volumes, self.chunks = volumes, tuple(steps.get(letter, 1) for letter in self.axes)

    def read(self, region: Region) -> np.ndarray:
        spans = dict(zip(self.axes, region, strict=True))
        times, channels, *part = (spans.get(letter, slice(0, 1)) for letter in "TCZYX")
        blocks = [[v.read(tuple(part)) for v in row[channels]] for row in self._volumes[times]]
        return np.reshape(blocks, regions.shape_of(region))


def _texts(group: Any) -> dict[str, str]:
    """Imaris stores each attribute as an array of letters."""
    values = {key: np.asarray(value) for key, value in group.attrs.items()}
    return {
        key: b"".join(value.flat).decode(errors="replace")
        if value.dtype.kind == "S"
        else " ".join(map(str, value.flat))
        for key, value in values.items()
    }


def _planes(times: dict[str, str], sizes: dict[str, int]) -> tuple[Plane, ...]:
    try:
        dates = [datetime.fromisoformat(times[f"TimePoint{t + 1}"]) for t in range(sizes["T"])]
    except (KeyError, ValueError):  # Converters leave them out, or blank.
        return ()
    records = [plane_record((date - dates[0]).total_seconds()) for date in dates]
    return tuple(record for record in records for _ in range(sizes["C"] * sizes["Z"]))


def _colour(channel: dict[str, str]) -> str:
    return bytes(round(255 * float(v)) for v in channel.get("Color", "1 1 1").split()).hex().upper()


def _read_image(levels: Any, about: Any) -> FileImage:
    info = {name: _texts(group) for name, group in about.items()}
    level = levels["ResolutionLevel 0"]
    image, first = info["Image"], level["TimePoint 0/Channel 0"]
    sizes = {"T": len(level), "C": len(first.parent)}
    sizes |= {a: int(_texts(first).get(f"ImageSize{a}") or image[a]) for a in "ZYX"}
    volumes = [
        [Dataset(level[f"TimePoint {t}/Channel {c}/Data"]) for c in range(sizes["C"])]
        for t in range(sizes["T"])
    ]
    data, planes = _Volumes(volumes, sizes), _planes(info.get("TimeInfo", {}), sizes)
    steps = {}
    for i, letter in enumerate("XYZ"):
        extent = abs(float(image.get(f"ExtMax{i}", 0)) - float(image.get(f"ExtMin{i}", 0)))
        if extent and letter in data.axes:
            steps[letter] = Step(extent / sizes[letter], units.symbol(image.get("Unit", "µm")))
    if interval := frame_interval(planes, {letter: sizes[letter] for letter in "TCZ"}):
        steps["T"] = interval
    channels = [info.get(f"Channel {c}", {}) for c in range(sizes["C"])]
    header = Header(
        data.shape,
        data.dtype,
        data.axes,
        steps=steps,
        channel_names=tuple(channel.get("Name", "") for channel in channels),
        colours=tuple(map(_colour, channels)),
        native={"ome": {}},
        is_pyramid=len(levels) > 1,
        planes=planes,
        maker={"Imaris": as_text(info)},
    )
    return FileImage(decoded_once(data, data.axes), header)


def read(path: Path) -> list[FileImage]:
    """Every image at full resolution, without the spots and surfaces that were found in it."""
    with h5py.File(path, "r") as file:
        numbers = [match[1] for name in file if (match := re.fullmatch("DataSet([0-9]*)", name))]
        numbers.sort(key=lambda number: int(number or 0))
        return [_read_image(file[f"DataSet{n}"], file[f"DataSetInfo{n}"]) for n in numbers]
