"""Opens a finished file and its source as two layers that Compare can take."""

from typing import Any, NamedTuple

import napari
from napari.layers import Image

from napari_prdenoise.io.formats import open_images
from napari_prdenoise.io.metadata import with_axes
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.widgets.common.layers import RECORD_KEY, derive
from napari_prdenoise.widgets.common.sources.viewable import (
    layer_options,
    shown_header,
    shown_pixels,
)
from napari_prdenoise.workflows.tasks import Task


class Pair(NamedTuple):
    """The first image of a source and of its result, laid out alike, and how many there are."""

    task: Task
    noisy: Any
    result: Any
    options: dict[str, Any]
    record: dict[str, Any]
    series: int


def read_pair(task: Task, axes: str | None) -> Job[Pair]:
    """`axes` are those that the batch was given in place of the file's."""
    yield Progress(0, 1, f"Opening {task.source.name}…")
    sources, results = task.open(), open_images(task.output)
    source, result = with_axes(sources[0], axes), results[0]
    header = shown_header(source.header)
    denoised = shown_pixels(result, header.axes, task.output)
    noisy = shown_pixels(source, header.axes, task.source)
    if noisy.shape != denoised.shape:
        raise ValueError(f"{task.source.name} has changed since it was denoised. Run it again.")
    record = result.header.provenance | {"axes": header.axes}
    options = layer_options(noisy, header, task.source)
    return Pair(task, noisy, denoised, options, record, len(sources))


def add_pair(viewer: napari.Viewer, pair: Pair) -> list[Image]:
    """Add the two layers, with the file's axes and calibration, and bring them into view."""
    name = pair.task.movie.name if pair.task.movie else pair.task.source.name
    noisy = Image(pair.noisy, name=name, **pair.options)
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
