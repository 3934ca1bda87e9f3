"""Nikon ND2, through nd2."""

import math
from pathlib import Path
from typing import Any

import nd2
import numpy as np
from dask.utils import SerializableLock

from napari_prdenoise.arrays import Region
from napari_prdenoise.io.metadata import FileImage, Header, Plane, Step, as_text, plane_record
from napari_prdenoise.io.scenes import scenes
from napari_prdenoise.io.stamps import refuse_changed, stamp


class _Frames:
    """A `ReadPlane`. The file keeps its index while closed, and closing frees what was mapped."""

    def __init__(self, file: Any, loops: tuple[int, ...], frame: tuple[int, ...]) -> None:
        self._file, self._loops, self._frame = file, loops, frame
        self._path, self._lock = Path(file.path), SerializableLock()
        self._stamp = stamp(self._path)
        # Colour is stored as blue, green and red, except in the JPEG 2000 of early versions.
        samples = range(file.components_per_channel)
        self._samples = [*samples] if file.is_legacy else [*samples[2::-1], *samples[3:]]

    def __call__(self, index: tuple[int, ...], part: Region) -> np.ndarray:
        refuse_changed(self._path, self._stamp, stamp(self._path))
        number = np.ravel_multi_index((0, *index[:-1]), (1, *self._loops))
        with self._lock, self._file as file:
            pixels = file.read_frame(number).reshape(self._frame)[(index[-1], *part[:2])].copy()
        return pixels[..., self._samples[part[2]]] if part[2:] else pixels


def _planes(file: Any, acquired: int, planned: int, channels: int) -> tuple[Plane, ...]:
    planes = []
    for number in range(acquired):
        own = [
            plane_record(channel.time.relativeTimeMs / 1000, *channel.position.stagePositionUm)
            for channel in file.frame_metadata(number).channels
        ]
        planes += [*own, *[{}] * channels][:channels]
    return (*planes, *[{}] * channels * (planned - acquired))


def _steps(file: Any, channels: list[Any]) -> dict[str, Step]:
    known = channels[0].volume.axesCalibrated[0] if channels else False
    sizes = zip("XYZ", file.voxel_size(), strict=True)
    return {
        letter: Step(size, "µm") for letter, size in sizes if known or size != 1 or letter == "Z"
    }


def _positions(file: Any) -> list[str]:
    loops = [loop for loop in file.experiment if loop.type == "XYPosLoop"]
    names = dict(enumerate(point.name for loop in loops for point in loop.parameters.points))
    return [names.get(i) or f"P{i + 1}" for i in range(file.sizes.get("P", 0))]


def read(path: Path) -> list[FileImage]:
    """Every stage position, with the frames that were acquired."""
    with nd2.ND2File(path.resolve()) as file:
        about, channels = file.attributes, file.metadata.channels or []
        loops = {letter: size for letter, size in file.sizes.items() if letter not in "CYXS"}
        count, samples = about.channelCount or 1, file.components_per_channel
        frame = (count, about.heightPx, about.widthPx or 1, *[samples] * (samples > 1))
        planned = math.prod(loops.values())
        acquired = min(about.sequenceCount, planned)
        planes: tuple[Plane, ...] = ()
        if file.is_legacy:
            whole = {"text": file.text_info, "experiment": file.experiment}
        else:
            planes, whole = _planes(file, acquired, planned, count), file.unstructured_metadata()
            whole = whole | {"events": file.events(orient="list", null_value=None)}
        colours = (bytes(entry.channel.color[:3]).hex().upper() for entry in channels)
        header = Header(
            (*loops.values(), *frame),
            file.dtype,
            "".join(loops) + "CYXS"[: len(frame)],
            steps=_steps(file, channels),
            channel_names=tuple(entry.channel.name for entry in channels),
            colours=tuple(colours) if samples == 1 else (),
            planes=planes,
            maker={"Nikon ND2": as_text(whole)},
        )
        names = {"P": _positions(file)}
        frames = _Frames(file, tuple(loops.values()), frame)
    there = np.arange(planned * count) < acquired * count
    packed = file.is_legacy or about.compressionType == "lossless"
    return scenes(frames, header, there, names, (frame[1], frame[2]) if packed else None)
