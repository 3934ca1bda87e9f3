"""What every format is read into and written from."""

import itertools
import json
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from napari_prdenoise.arrays import ImageArray, Region, Sliceable
from napari_prdenoise.arrays.axes import UNKNOWN
from napari_prdenoise.arrays.views import Transposed

PROVENANCE_KEY = "napari-prdenoise"
# What ImageJ needs to turn stored values into calibrated ones.
CALIBRATION_FUNCTION = ("cf", "c0", "c1", "c2", "c3", "c4", "zeroclip", "vunit")

Write = Callable[[Region, np.ndarray], object]
# When and where a plane was taken, under the names that OME gives the attributes of a Plane.
Plane = dict[str, Any]


class Step(NamedTuple):
    """The distance between samples along an axis. The unit is a symbol such as µm or s, or ""."""

    size: float
    unit: str = ""


@dataclass(frozen=True)
class Header:
    """An image without its pixels. Its axes end in YX, or YXS.

    `steps` leaves out sizes that are zero or not finite, and a negative one is a mirrored axis.
    `colours` has each channel's, such as "00FF00". `provenance` is stored as it is after the last
    write. `note` tells the user of anything unusual in how the image was read.

    `planes` has a record for every plane in C order, or none. `well` is a row and a column of a
    plate, from 0. `maker` has the instrument's own metadata whole, as named texts.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str
    name: str = ""
    steps: dict[str, Step] = field(default_factory=dict)
    channel_names: tuple[str, ...] = ()
    provenance: dict[str, Any] = field(default_factory=dict)
    # What only one format can express, under its name, to be handed back to that format.
    native: dict[str, dict[str, Any]] = field(default_factory=dict)
    colours: tuple[str, ...] = ()
    is_pyramid: bool = False
    note: str = ""
    planes: tuple[Plane, ...] = ()
    well: tuple[int, int] | None = None
    maker: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        known = {a: step for a, step in self.steps.items() if 0 < abs(step.size) < math.inf}
        object.__setattr__(self, "steps", known)

    @property
    def grid(self) -> tuple[int, ...]:
        """The lengths of the axes other than Y, X and S."""
        return tuple(n for n, a in zip(self.shape, self.axes, strict=True) if a not in "YXS")

    @property
    def record(self) -> str:
        """The provenance as a line of text, which `read_record` finds again."""
        return f"{PROVENANCE_KEY} = {json.dumps(self.provenance)}"

    def noting(self, sentence: str) -> "Header":
        """With a sentence added to its note."""
        return replace(self, note=f"{self.note} {sentence}".strip())

    def for_channels(self, picked: Sequence[int]) -> "Header":
        """With the metadata of only these channels. The shape stays as it is."""

        def pick(values: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(values[i] for i in picked if i < len(values))

        native = {key: own for key, own in self.native.items() if key in ("ome", "tiff")}
        if ome := native.get("ome"):
            native["ome"] = ome | {"channels": pick(ome["channels"])}
        imagej = self.native.get("imagej", {})
        native["imagej"] = {key: imagej[key] for key in CALIBRATION_FUNCTION if key in imagej}
        names, colours = pick(self.channel_names), pick(self.colours)
        planes = self._planes_at({"C": pick(range(self.length("C")))})
        return replace(self, channel_names=names, colours=colours, native=native, planes=planes)

    def for_planes(self, picked: Mapping[str, Any]) -> "Header":
        """With the metadata of only these indices along some axes. The shape stays as it is."""
        steps = dict(self.steps)
        for letter in steps.keys() & picked.keys():
            stride = min(np.diff(picked[letter]).tolist(), default=1)
            steps[letter] = Step(stride * steps[letter].size, steps[letter].unit)
        header = replace(self, planes=())
        header = header.for_channels(picked["C"]) if "C" in picked else header
        return replace(header, steps=steps, planes=self._planes_at(picked))

    def _planes_at(self, picked: Mapping[str, Sequence[int]]) -> tuple[Plane, ...]:
        if len(self.planes) != math.prod(self.grid):
            return ()
        numbers, sizes = [0], zip(self.axes, self.shape, strict=True)
        for letter, size in ((a, n) for a, n in sizes if a not in "YXS"):
            numbers = [n * size + i for n in numbers for i in picked.get(letter, range(size))]
        return tuple(self.planes[number] for number in numbers)

    def length(self, letter: str) -> int:
        """The length of the axis with this letter, or 1 if there is none."""
        return self.shape[self.axes.index(letter)] if letter in self.axes else 1

    @property
    def has_calibration_function(self) -> bool:
        """Whether ImageJ shows other values than are stored. It does that for integers only."""
        return self.dtype.kind == "u" and "cf" in self.native.get("imagej", {})


def plane_record(seconds: Any, *position: Any) -> Plane:
    """A plane's time, and the stage's X, Y and Z in µm. What is not known is None, or left out."""
    plane: Plane = {}
    keys = "DeltaT", "PositionX", "PositionY", "PositionZ"
    for key, value in zip(keys, (seconds, *position), strict=False):
        if value is not None and math.isfinite(float(value)):
            plane |= {key: float(value), f"{key}Unit": "s" if key == "DeltaT" else "µm"}
    return plane


def frame_interval(planes: Sequence[Plane], sizes: Mapping[str, int]) -> Step | None:
    """The usual time between frames, from the planes of a grid with these `sizes`."""
    if "T" not in sizes or len(planes) != math.prod(sizes.values()):
        return None
    after_time = list(sizes.values())[list(sizes).index("T") + 1 :]
    stride = math.prod(after_time)
    timed = [plane for plane in planes[: stride * sizes["T"] : stride] if "DeltaT" in plane]
    gaps = [b - a for a, b in itertools.pairwise(sorted(float(p["DeltaT"]) for p in timed))]
    interval = statistics.median(gaps or [0])
    return Step(interval, timed[0].get("DeltaTUnit", "s")) if interval > 0 else None


def as_text(metadata: object) -> str:
    """A library's nested metadata as JSON."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return plain(value.tolist())
        if isinstance(value, bytes | bytearray):
            return value.rstrip(b"\0").decode("latin-1")
        if isinstance(value, Mapping):
            return {str(key): plain(entry) for key, entry in value.items()}
        return [plain(entry) for entry in value] if isinstance(value, list | tuple) else value

    return json.dumps(plain(metadata), default=str, ensure_ascii=False)


def read_record(text: str) -> dict[str, Any]:
    """The last provenance in a text of ours, or of someone else's."""
    _, found, record = text.rpartition(f"{PROVENANCE_KEY} = ")
    return json.loads(record.splitlines()[0]) if found else {}


class FileImage(NamedTuple):
    """An image's pixels and its header. The pixels may not have been read yet."""

    data: Sliceable
    header: Header

    def wrapped(self) -> ImageArray:
        """The pixels with the header's axes. Raises ValueError if they are no image."""
        return ImageArray.of(self.data, self.header.axes)


def with_note(images: list[FileImage], left_out: Sequence[str]) -> list[FileImage]:
    """The images of a file, with a note that names its other contents."""
    if not (images and left_out):
        return images
    (data, header), *others = images
    more = f" and {len(left_out) - 5} more" if len(left_out) > 5 else ""
    note = f"These are not images, and are left out: {', '.join(left_out[:5])}{more}."
    return [FileImage(data, header.noting(note)), *others]


def file_order(axes: str) -> list[int]:
    """The permutation that puts Y, X and S last."""
    return sorted(range(len(axes)), key=lambda axis: "YXS".find(axes[axis]))


def in_file_order(data: Sliceable, header: Header) -> FileImage:
    """The image with Y, X and S last, as every format stores it. Nothing is read."""
    order = file_order(header.axes)
    if order == sorted(order):
        return FileImage(data, header)
    moved = (
        data.transpose(order)
        if isinstance(data, np.ndarray | da.Array)
        else Transposed(data, order)
    )
    axes = "".join(header.axes[i] for i in order)
    return FileImage(moved, replace(header, shape=moved.shape, axes=axes))


def with_axes(image: FileImage, axes: str | None) -> FileImage:
    """The image with the user's letters, if there are any, in place of the file's."""
    if axes is None:
        return image
    own = image.header.axes
    backwards = len(own) > 2 and axes.upper().startswith("XY")
    if UNKNOWN not in own and (backwards or len(axes) != len(own)):
        raise ValueError(
            f"The axes {axes!r} do not fit the shape {image.header.shape}, which the file calls "
            f"'{own}'. Give one letter for each axis in that order, the reverse of Fiji's."
        )
    return in_file_order(
        image.data, replace(image.header, axes=ImageArray.of(image.data, axes).axes)
    )


def name_axes(axes: str) -> str:
    """Give the axes that are not T, C, Z, Y, X or S one of those letters, as OME demands."""
    free = [letter for letter in "ZTC" if letter not in axes]
    unknown = [i for i, letter in enumerate(axes) if letter not in "TCZYXS"]
    if len(unknown) > len(free):
        raise ValueError(f"OME formats cannot hold the axes {axes}. Write a plain .tif instead.")
    names = dict(zip(reversed(unknown), free, strict=False))
    return "".join(names.get(i, letter) for i, letter in enumerate(axes))
