"""The metrics panel's work, which runs in workers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import map_coordinates
from skimage.draw import polygon2mask

from napari_prdenoise.arrays import ImageArray, Region, Sliceable
from napari_prdenoise.arrays.axes import UNKNOWN, stack_axes
from napari_prdenoise.arrays.regions import along, shape_of, size_of
from napari_prdenoise.io.inputs import Inputs
from napari_prdenoise.io.snapshot import write_snapshot
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.metrics.areas import Areas, LabelImage, Outlines
from napari_prdenoise.metrics.assessment import assess
from napari_prdenoise.metrics.report import NamedImage, Report
from napari_prdenoise.metrics.spots import report_spots
from napari_prdenoise.metrics.sums import report_sums
from napari_prdenoise.metrics.uncertainty import read_errors
from napari_prdenoise.widgets.common import Source
from napari_prdenoise.widgets.common.drawings import bounding_region
from napari_prdenoise.widgets.common.view_region import middle
from napari_prdenoise.workflows.denoise import MAP_OF
from napari_prdenoise.workflows.methods import methods_text

LARGEST_SIDE, SPOTS_SIDE = 4096, 512
NOTHING_HERE = "Nothing of the image is here. Move the sliders or the drawing onto it."
BAND = "The band is twice the result's expected error, from its uncertainty map."
NO_BAND = "Denoise with an uncertainty map to see the result's expected error as a band."


class Scope(StrEnum):
    """Which pixels are measured. The values are the labels in the panel's list."""

    PLANE = "Current plane"
    STACK = "Whole stack"
    REGION = "Drawn region"
    LINE = "Profile along a line"
    SUMS = "Sums in regions"
    TRACES = "Traces along time"
    SPOTS = "Faint spots kept"


@dataclass(frozen=True)
class Request:
    """What the panel showed when the work was asked for.

    `maps` has each result's uncertainty map or None, and `shown` are the axes in the screen.
    Regions are `outlines` or `labels`, of which the one with the number `selected` is plotted.
    """

    noisy: Source
    results: list[Source]
    maps: list[Sliceable | None]
    reference: Source | None
    scope: Scope
    plane: Region
    shown: list[int]
    outlines: Sequence[np.ndarray] = ()
    labels: Sliceable | None = None
    selected: int = 0

    @cached_property
    def axes(self) -> str:
        """The whole stack goes by its own axes, and a plane by what is in the screen."""
        own = self.results[0].header().axes
        if self.scope == Scope.STACK:
            return own
        if len(self.shown) != 2:
            raise ValueError("Switch to the 2-D view, or measure the whole stack.")
        letters = dict(zip(self.shown, "YX", strict=True)) | {len(self.noisy.scale): "S"}
        return "".join(letters.get(i, a if a in "TZC" else UNKNOWN) for i, a in enumerate(own))


def record_of(source: Source) -> dict[str, Any]:
    """How a layer was made, by its own record or else by its file's."""
    return source.record or source.header().provenance


def _images(request: Request) -> list[NamedImage]:
    """The noisy image, and then the results."""
    images = []
    for source, errors in zip(
        [request.noisy, *request.results], [None, *request.maps], strict=True
    ):
        if MAP_OF in (record := record_of(source)):
            raise ValueError(f"{source.name} is an uncertainty map. Choose another layer.")
        images.append(NamedImage(source.name, source.data, errors, methods_text(record)))
    return images


def _profile(request: Request, images: list[NamedImage]) -> Report:
    """Intensities one pixel apart, interpolated linearly; for RGB, the mean of the colours."""
    axes = request.axes
    region, outline = _around_outline(request)
    reach = np.append(0, np.linalg.norm(np.diff(outline, axis=0), axis=1).cumsum())
    places = [np.interp(np.arange(int(reach[-1]) + 1), reach, values) for values in outline.T]

    def on_line(plane: np.ndarray) -> list[float]:
        return map_coordinates(plane, places, order=1, cval=np.nan).tolist()

    if request.reference:
        images = [*images, NamedImage(request.reference.name, request.reference.data)]
    report = replace(Report.of(images), curve_labels=("Pixel", "Intensity"))
    for i, image in enumerate(images):
        report.curves[i] = on_line(ImageArray(image.data, axes).read_planes(region).mean(0))
        if image.uncertainty is not None:
            report.bands[i] = on_line(read_errors(image.uncertainty, axes, region))
    report.notes.append(BAND if report.bands else NO_BAND)
    return report


def _around_outline(request: Request) -> tuple[Region, np.ndarray]:
    region, outline = bounding_region(request.plane, request.axes, request.outlines[0])
    if not size_of(region):
        raise ValueError(NOTHING_HERE)
    return region, outline


def _figures(request: Request, images: list[NamedImage]) -> Job[Report]:
    region, mask = request.plane, None
    if request.scope == Scope.REGION:
        region, outline = _around_outline(request)
        mask = polygon2mask([shape_of(region)[axis] for axis in request.shown], outline)
        if not mask.any():
            raise ValueError("The region holds no pixel. Draw a larger one.")
    reference = request.reference.data if request.reference else None
    cut = request.scope == Scope.PLANE and size_of(region) > 3 * LARGEST_SIDE**2
    part = None if request.scope == Scope.STACK else middle(region, LARGEST_SIDE) if cut else region
    report = yield from assess(
        images[0], images[1:], reference, request.axes, region=part, mask=mask
    )
    if cut:
        report.notes.insert(0, "The plane is very large, so these figures are for its middle.")
    return report


def _time_axis(shape: tuple[int, ...], axes: str) -> int:
    """T, or else the first axis of unknown meaning."""
    stacks = [axis for axis in stack_axes(shape, axes) if axes[axis] != "Z"]
    if not stacks:
        raise ValueError("The image has no time axis. Choose 'Sums in regions'.")
    return min(stacks, key=lambda axis: axes[axis] != "T")


def _sums(request: Request, images: list[NamedImage]) -> Job[Report]:
    axes, shape, region = request.axes, tuple(request.noisy.data.shape), request.plane
    areas: Areas = Outlines(request.outlines, tuple(shape[axis] for axis in request.shown))
    if request.labels is not None:
        areas = LabelImage.on(shape, axes, request.labels)
    interval = request.results[0].calibration().steps.get("T")
    if request.scope == Scope.SUMS:
        return (yield from report_sums(images, axes, region, areas, interval))
    axis = _time_axis(shape, axes)
    region = along(region, axis, slice(0, shape[axis]))
    if isinstance(areas, LabelImage):
        areas = areas.for_trace(region, axis)
    report = yield from report_sums(images, axes, region, areas, interval, request.selected)
    return replace(report, curve_axis=axis)


def _spots(request: Request, images: list[NamedImage]) -> Job[Report]:
    axes, plane = request.axes, middle(request.plane, SPOTS_SIDE)
    channel = plane[axes.index("C")].start if "C" in axes else 0
    planes = ImageArray(request.noisy.data, axes).read_planes(plane)
    return report_spots(images[:2], planes, record_of(request.results[0]), channel)


def measure(request: Request) -> Job[Report]:
    """The report for the request's scope."""
    images = _images(request)
    if request.scope != Scope.STACK and not size_of(request.plane):
        raise ValueError(NOTHING_HERE)
    if request.scope == Scope.LINE:
        return _profile(request, images)
    job = {Scope.SUMS: _sums, Scope.TRACES: _sums, Scope.SPOTS: _spots}.get(request.scope, _figures)
    return (yield from job(request, images))


def save_picture(request: Request, limits: list[float], path: Path) -> Job[Path]:
    """The noisy plane and the first result, side by side."""
    yield Progress(0, 1)
    if not size_of(request.plane):
        raise ValueError("Nothing of the image is in view.")
    shown = (request.noisy, request.results[0])
    Inputs(source.path for source in shown if source.path).refuse(path)
    panes, region = [], middle(request.plane, LARGEST_SIDE)
    for source in shown:
        planes = ImageArray(source.data, request.axes).read_planes(region)
        panes.append((source.name, np.moveaxis(planes, 0, -1) if len(planes) == 3 else planes[0]))
    write_snapshot(path, panes, limits, overwrite=True)
    return path
