"""What is read from a layer, and what is handed on to the layers derived from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Image

from napari_prdenoise.arrays import ImageArray, Sliceable
from napari_prdenoise.arrays.axes import UNKNOWN, axes_from_names, guess_axes
from napari_prdenoise.arrays.wrapper import as_sliceable
from napari_prdenoise.io import units
from napari_prdenoise.io.formats import DAMAGE, header_as_stored
from napari_prdenoise.io.metadata import Header, Step
from napari_prdenoise.io.palettes import colour_of
from napari_prdenoise.widgets.common.helper_layers import image_layers

RECORD_KEY = "prdenoise"


def levels(layer: Image) -> list[Sliceable]:
    """A layer's arrays, the full resolution first. A layer with no pyramid has one."""
    return [as_sliceable(level) for level in (layer.data if layer.multiscale else [layer.data])]


@dataclass(frozen=True)
class Source:
    """A layer as it was when a job started, so that the job never touches the layer itself."""

    name: str
    data: Sliceable
    rgb: bool
    multiscale: bool
    labels: tuple[str, ...]
    steps: tuple[Step, ...]
    path: Path | None
    record: dict[str, Any]
    colour: str

    @classmethod
    def of(cls, layer: Image) -> "Source":
        """Note what a job needs of a layer. No pixels are copied, unless some are masked."""
        record = layer.metadata.get(RECORD_KEY, {})
        path = layer.source.path or record.get("source_file")
        steps = zip(layer.scale.tolist(), layer.units, strict=True)
        return cls(
            layer.name,
            levels(layer)[0],
            layer.rgb,
            layer.multiscale,
            tuple(layer.axis_labels),
            tuple(Step(abs(size), units.symbol(str(unit))) for size, unit in steps),
            Path(path) if path else None,
            record,
            colour_of((255 * layer.colormap.colors[:, :3].T).round().astype(np.uint8)),
        )

    def _file_header(self) -> Header | None:
        """napari's reader drops a file's axes and calibration, so they are read again."""
        try:
            header = header_as_stored(self.path) if self.path else None
        except DAMAGE:
            return None  # The file has gone or changed, but the layer still has its pixels.
        shape = tuple(self.data.shape)
        if header is None or header.shape == shape:
            return header
        c = header.axes.find("C")
        if c >= 0 and header.shape[:c] + header.shape[c + 1 :] == shape:  # One of its channels.
            return replace(header.for_channels([]), shape=shape, axes=header.axes.replace("C", ""))
        if header.axes[-2:] != "YX" or header.shape[-2:] != shape[-2:]:
            return None
        # A projection, or a stack of such files, still has the file's pixel size.
        steps = {letter: step for letter, step in header.steps.items() if letter in "YX"}
        return Header(shape, header.dtype, guess_axes(shape), steps=steps)

    def _labelled_axes(self) -> str:
        axes = axes_from_names(self.labels)
        if "Y" not in axes or "X" not in axes:
            guess = "YX" if self.rgb else guess_axes(self.data.shape).lstrip(UNKNOWN)
            axes = axes[: -len(guess)] + guess
        axes = "".join(UNKNOWN if a in axes[i + 1 :] else a for i, a in enumerate(axes))
        return axes + "S" * self.rgb

    def header(self, axes: str | None = None) -> Header:
        """Axes come from the user, an earlier run, the file or the labels, in that order."""
        shape, filed = tuple(self.data.shape), self._file_header()
        known = [self.record.get("axes"), filed and filed.axes]
        fitting = (a for a in known if a and len(a) == len(shape) and UNKNOWN not in a)
        axes = ImageArray.of(self.data, axes or next(fitting, None) or self._labelled_axes()).axes
        header = filed or Header(shape, self.data.dtype, axes)
        own = {a: step for a, step in zip(axes, self.steps, strict=False) if step != Step(1)}
        own = {a: step for a, step in own.items() if a in "TZYX"}
        # A scale without units is often only for display, so the file's calibration outranks it.
        steps = own | header.steps | {a: step for a, step in own.items() if step.unit}
        return replace(header, dtype=self.data.dtype, axes=axes, steps=steps)


def derive(source: Image, data: Sequence[Sliceable], **changes: Any) -> Image:
    """A layer of the levels `data` that lies on `source` and looks like it."""
    multiscale = len(data) > 1
    state = source.as_layer_data_tuple()[1]
    state |= {"visible": True, "metadata": {}, "locked_data_level": None}
    state |= {"data": data if multiscale else data[0], "multiscale": multiscale}
    layer = Image(**state | changes)
    if "contrast_limits" not in changes:
        layer.contrast_limits_range = source.contrast_limits_range
        layer.contrast_limits = source.contrast_limits
    return layer


def translation_to(layer: Image, corner: Any) -> np.ndarray:
    """The `translate` of a derived layer whose first pixel lies at `corner` in the layer's data."""
    return np.atleast_1d(layer.affine.inverse(layer.data_to_world(corner)))


def shows_through(layer: Image) -> bool:
    """Whether a layer's twin, laid on top of it, would blend with it and not cover it."""
    return layer.blending in ("additive", "minimum", "multiplicative") or layer.opacity < 1


def source_id(layer: Image) -> str | None:
    """The `unique_id` of the layer that this one is a result of."""
    return layer.metadata.get(RECORD_KEY, {}).get("source_id")


def results_of(viewer: napari.Viewer, source: Image) -> list[Image]:
    """The layers that were denoised from `source`."""
    return [layer for layer in image_layers(viewer) if source_id(layer) == str(source.unique_id)]


def add_result(viewer: napari.Viewer, result: Image, source: Image) -> None:
    """Add a result so that it takes its source's place in the picture, and hides no channel."""
    layers = viewer.layers
    images = [layer for layer in layers if isinstance(layer, Image)]
    if shows_through(source):
        for layer in (source, *results_of(viewer, source)):
            layer.visible = False
        layers.append(result)
    else:
        above = images[images.index(source) + 1 :]
        channels = [layers.index(x) for x in above if x.visible and shows_through(x)]
        layers.insert(min(channels, default=len(layers)), result)
