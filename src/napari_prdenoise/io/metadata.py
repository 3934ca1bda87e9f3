"""What every format is read into and written from."""

import json
from collections.abc import Callable, Sequence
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


class Step(NamedTuple):
    """The distance between samples along an axis. The unit is a symbol such as µm or s, or ""."""

    size: float
    unit: str = ""


@dataclass(frozen=True)
class Header:
    """An image without its pixels. Its axes end in YX, or YXS.

    `colours` has each channel's, such as "00FF00". `provenance` is stored as it is after the last
    write. `note` tells the user of anything unusual in how the image was read.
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

    @property
    def record(self) -> str:
        """The provenance as a line of text, which `read_record` finds again."""
        return f"{PROVENANCE_KEY} = {json.dumps(self.provenance)}"

    def for_channels(self, picked: Sequence[int]) -> "Header":
        """With the metadata of only these channels. The shape stays as it is."""

        def pick(values: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(values[i] for i in picked if i < len(values))

        native = {}
        if "ome" in self.native:
            native["ome"] = {key: pick(values) for key, values in self.native["ome"].items()}
        imagej = self.native.get("imagej", {})
        native["imagej"] = {key: imagej[key] for key in CALIBRATION_FUNCTION if key in imagej}
        names, colours = pick(self.channel_names), pick(self.colours)
        return replace(self, channel_names=names, colours=colours, native=native)

    def length(self, letter: str) -> int:
        """The length of the axis with this letter, or 1 if there is none."""
        return self.shape[self.axes.index(letter)] if letter in self.axes else 1

    @property
    def has_calibration_function(self) -> bool:
        """Whether ImageJ shows other values than are stored. It does that for integers only."""
        return self.dtype.kind == "u" and "cf" in self.native.get("imagej", {})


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
