"""Lays out a file's image for napari, with its axes and calibration."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_prdenoise.io import units
from napari_prdenoise.io.metadata import FileImage, Header, Step
from napari_prdenoise.memory import fits_in_memory
from napari_prdenoise.widgets.common.layers import HEADER_KEY, PATH_KEY
from napari_prdenoise.widgets.common.view_region import middle
from napari_prdenoise.workflows.reading import lazily

# An image of more values than this stays in its file, and is read as the sliders move.
LARGEST_IN_MEMORY = 2**25
# A layer, its result and the views hold about this many copies of the plane that is shown.
PLANE_COPIES = 8


def _long_axes(header: Header) -> list[int]:
    return [i for i, n in enumerate(header.shape) if n > 1 or header.axes[i] in "YX"]


def shown_header(header: Header) -> Header:
    """The header as a layer has it. Two samples are no colours, so they get a slider."""
    order = _long_axes(header)
    if header.length("S") == 2:
        order = [order[-1], *order[:-1]]
    axes, shape = "".join(header.axes[i] for i in order), tuple(header.shape[i] for i in order)
    return replace(header, axes=axes, shape=shape)


def shown_pixels(image: FileImage, axes: str, path: Path) -> Any:
    """The pixels as napari can slice them, with no axis of length 1 and the rest as in `axes`."""
    header = image.header
    if not fits_in_memory((PLANE_COPIES, *map(header.length, "YXS")), header.dtype):
        raise ValueError(
            f"A plane of {path.name} is too large to show whole. "
            "Open it with a reader plugin that shows pyramids."
        )
    small = math.prod(header.shape) <= LARGEST_IN_MEMORY
    data: Any = np.asarray(image.data) if small else lazily(image).data
    own = _long_axes(header)
    data = data.squeeze(tuple(i for i in range(data.ndim) if i not in own))
    letters = [header.axes[i] for i in own]
    if sorted(letters) != sorted(axes):  # A format had to rename them, and kept their order.
        return data
    order = np.argsort(letters, kind="stable")[np.argsort(np.argsort([*axes], kind="stable"))]
    return data.transpose(order.tolist())


def _limits(data: Any, header: Header) -> tuple[float, float]:
    """From the middle plane, as napari would take them, but without reading all of it."""
    sizes = zip(header.shape, header.axes, strict=True)
    plane = tuple(slice(0, n) if a in "YXS" else slice(n // 2, n // 2 + 1) for n, a in sizes)
    if header.axes[-1] == "S" and header.dtype == np.uint8:
        return 0, 255
    sample = np.asarray(data[middle(plane, 1024)])
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, [0.1, 99.9]).tolist() if sample.size else (0, 1)
    return low, high if high > low else low + max(abs(low), 1)


def layer_options(data: Any, header: Header, path: Path) -> dict[str, Any]:
    """What an `Image` of `shown_pixels` needs beside them."""
    letters = header.axes.removesuffix("S")
    steps = [header.steps.get(letter, Step(1)) for letter in letters]
    steps = [step if step.unit in units.KNOWN and step.size > 0 else Step(1) for step in steps]
    return {
        "rgb": header.axes.endswith("S"),
        "multiscale": False,
        "axis_labels": tuple(letters),
        "scale": [step.size for step in steps],
        "units": [units.full_name(step.unit) or "pixel" for step in steps],
        "contrast_limits": _limits(data, header),
        "metadata": {HEADER_KEY: header, PATH_KEY: str(path)},
    }
