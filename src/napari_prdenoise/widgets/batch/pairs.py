"""Opens a finished file and its source as two layers that Compare can take."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import napari
import numpy as np
from napari.layers import Image

from napari_prdenoise.io import units
from napari_prdenoise.io.formats import open_images
from napari_prdenoise.io.metadata import FileImage, Header, Step, with_axes
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.memory import fits_in_memory
from napari_prdenoise.widgets.common.layers import HEADER_KEY, PATH_KEY, RECORD_KEY, derive
from napari_prdenoise.widgets.common.view_region import middle
from napari_prdenoise.workflows.reading import lazily
from napari_prdenoise.workflows.tasks import Task

# An image of more values than this stays in its file, and is read as the sliders move.
LARGEST_IN_MEMORY = 2**25
# The two layers and the views hold about this many copies of the plane that is shown.
PLANE_COPIES = 8


class Pair(NamedTuple):
    """The first image of a source and of its result, laid out alike, and how many there are."""

    task: Task
    noisy: Any
    result: Any
    header: Header
    record: dict[str, Any]
    limits: tuple[float, float]
    series: int


def _viewable(image: FileImage, axes: str) -> Any:
    """The pixels as napari can slice them, with no axis of length 1 and the rest as in `axes`."""
    small = math.prod(image.header.shape) <= LARGEST_IN_MEMORY
    data: Any = np.asarray(image.data) if small else lazily(image).data
    own = _long_axes(image.header)
    data = data.squeeze(tuple(i for i in range(data.ndim) if i not in own))
    letters = [image.header.axes[i] for i in own]
    if sorted(letters) != sorted(axes):  # A format had to rename them, and kept their order.
        return data
    order = np.argsort(letters, kind="stable")[np.argsort(np.argsort([*axes], kind="stable"))]
    return data.transpose(order.tolist())


def _long_axes(header: Header) -> list[int]:
    return [i for i, n in enumerate(header.shape) if n > 1 or header.axes[i] in "YX"]


def _shown(header: Header) -> Header:
    """The header as the layers have it. Two samples are no colours, so they get a slider."""
    order = _long_axes(header)
    if header.length("S") == 2:
        order = [order[-1], *order[:-1]]
    axes, shape = "".join(header.axes[i] for i in order), tuple(header.shape[i] for i in order)
    return replace(header, axes=axes, shape=shape)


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


def read_pair(task: Task, axes: str | None) -> Job[Pair]:
    """`axes` are those that the batch was given in place of the file's."""
    yield Progress(0, 1, f"Opening {task.source.name}…")
    with task.open() as sources, open_images(task.output) as results:
        source, result = with_axes(sources[0], axes), results[0]
        header = _shown(source.header)
        if not fits_in_memory((PLANE_COPIES, *map(header.length, "YXS")), result.header.dtype):
            raise ValueError(
                f"A plane of {task.source.name} is too large to show whole. "
                "Open the two files with a reader plugin that shows pyramids."
            )
        noisy, denoised = (_viewable(image, header.axes) for image in (source, result))
    if noisy.shape != denoised.shape:
        raise ValueError(f"{task.source.name} has changed since it was denoised. Run it again.")
    record = result.header.provenance | {
        "axes": header.axes,
    }
    return Pair(task, noisy, denoised, header, record, _limits(noisy, header), len(sources))


def add_pair(viewer: napari.Viewer, pair: Pair) -> list[Image]:
    """Add the two layers, with the file's axes and calibration, and bring them into view."""
    header, name = pair.header, pair.task.movie.name if pair.task.movie else pair.task.source.name
    rgb = header.axes.endswith("S")
    letters = header.axes.removesuffix("S")
    steps = [header.steps.get(letter, Step(1)) for letter in letters]
    steps = [step if step.unit in units.KNOWN and step.size > 0 else Step(1) for step in steps]
    noisy = Image(
        pair.noisy,
        name=name,
        rgb=rgb,
        multiscale=False,
        axis_labels=tuple(letters),
        scale=[step.size for step in steps],
        units=[units.full_name(step.unit) or "pixel" for step in steps],
        contrast_limits=pair.limits,
        metadata={HEADER_KEY: header, PATH_KEY: str(pair.task.source)},
    )
    metadata = noisy.metadata | {
        RECORD_KEY: pair.record | {"source": name, "source_id": str(noisy.unique_id)}
    }
    layers = [noisy, derive(noisy, [pair.result], name=f"{name} denoised", metadata=metadata)]
    viewer.layers.extend(layers)
    _look_at(viewer, noisy)
    return layers


def _look_at(viewer: napari.Viewer, layer: Image) -> None:
    """Other layers may be far larger, so napari's own reset could leave this one a speck."""
    low, high = layer.extent.world
    viewer.dims.ndisplay, viewer.dims.order = 2, tuple(range(viewer.dims.ndim))
    centre = layer.data_to_world([n // 2 for n in layer.data.shape[: layer.ndim]])
    viewer.dims.set_point(range(-layer.ndim, 0), centre)
    camera, size = viewer.scene.camera, (high - low + layer.scale)[-2:]
    camera.center = tuple((low + high)[-2:] / 2)
    camera.zoom = 0.95 * float(min(viewer.canvas.size / size))
