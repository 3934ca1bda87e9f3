"""A layer as a job sees it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image

from napari_prdenoise.arrays import Sliceable
from napari_prdenoise.arrays.axes import UNKNOWN, axes_from_names, guess_axes, resolve_axes
from napari_prdenoise.io import units
from napari_prdenoise.io.metadata import Header, Step
from napari_prdenoise.io.palettes import colour_of
from napari_prdenoise.widgets.common.layers import HEADER_KEY, RECORD_KEY, levels
from napari_prdenoise.widgets.common.sources.in_files import files_called, find_header, header_for
from napari_prdenoise.widgets.common.sources.lineage import Origin, origin_of


@dataclass(frozen=True)
class Source:
    """A layer as it was when a job started, so that the job never touches the layer itself.

    `carried` is the header that one of our own layers holds, so that it needs no file.
    """

    name: str
    data: Sliceable
    rgb: bool
    multiscale: bool
    scale: tuple[float, ...]
    origin: Origin
    record: dict[str, Any]
    carried: Header | None
    colour: str

    @classmethod
    def of(cls, layer: Image) -> "Source":
        """Note what a job needs of a layer. No pixels are copied, unless some are masked."""
        return cls(
            layer.name,
            levels(layer)[0],
            layer.rgb,
            layer.multiscale,
            tuple(np.abs(layer.scale).tolist()),
            origin_of(layer),
            layer.metadata.get(RECORD_KEY, {}),
            layer.metadata.get(HEADER_KEY),
            colour_of((255 * layer.colormap.colors[:, :3].T).round().astype(np.uint8)),
        )

    @cached_property
    def _file(self) -> tuple[Path | None, Header | None]:
        """napari's reader drops a file's axes and calibration, so they are read again."""
        origin = self.origin
        if self.carried:
            return origin.path, header_for(self.carried, tuple(self.data.shape))
        if origin.path:
            return origin.path, find_header(self.data, origin.path, certain=True)
        for path in files_called(origin.stem, origin.folders):
            if header := find_header(self.data, path, certain=False):
                return path, header
        return None, None

    @property
    def path(self) -> Path | None:
        """The file that the layer, or what it was made from, was opened from."""
        return self.origin.path or self._file[0]

    def _labelled_axes(self) -> str:
        axes = axes_from_names(self.origin.labels)
        if "Y" not in axes or "X" not in axes:
            guess = "YX" if self.rgb else guess_axes(self.data.shape).lstrip(UNKNOWN)
            axes = axes[: -len(guess)] + guess
        axes = "".join(UNKNOWN if a in axes[i + 1 :] else a for i, a in enumerate(axes))
        return axes + "S" * self.rgb

    def _steps(self, axes: str) -> dict[str, Step]:
        steps = map(Step, self.scale, map(units.symbol, self.origin.units))
        return {a: s for a, s in zip(axes, steps, strict=False) if a in "TZYX" and s != Step(1)}

    def calibration(self, axes: str | None = None) -> Header:
        """As `header`, but without any scale of the layer's that has no units."""
        shape, dtype, filed = tuple(self.data.shape), self.data.dtype, self._file[1]
        known = [self.record.get("axes"), filed and filed.axes]
        fitting = (a for a in known if a and len(a) == len(shape) and UNKNOWN not in a)
        axes = resolve_axes(shape, dtype, axes or next(fitting, None) or self._labelled_axes())
        header = filed or Header(shape, dtype, axes)
        own = {letter: step for letter, step in self._steps(axes).items() if step.unit}
        return replace(header, dtype=dtype, axes=axes, steps=header.steps | own)

    def header(self, axes: str | None = None) -> Header:
        """Axes come from the user, an earlier run, the file or the labels, in that order."""
        header = self.calibration(axes)
        # A scale without units is often only for display, so the file's calibration outranks it.
        return replace(header, steps=self._steps(header.axes) | header.steps)
