"""The metrics panel's work, which runs in workers."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
from scipy.ndimage import map_coordinates
from skimage.draw import polygon2mask

from napari_prdenoise.arrays import ImageArray, Region
from napari_prdenoise.arrays.regions import shape_of, size_of
from napari_prdenoise.io.inputs import Inputs
from napari_prdenoise.io.snapshot import write_snapshot
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.metrics.report import NamedImage, Report, assess
from napari_prdenoise.widgets.common import Source
from napari_prdenoise.widgets.common.drawings import bounding_region
from napari_prdenoise.widgets.common.view_region import middle

LARGEST_SIDE = 4096


class Scope(StrEnum):
    """Which pixels are measured. The values are the labels in the panel's list."""

    PLANE = "Current plane"
    STACK = "Whole stack"
    REGION = "Drawn region"
    LINE = "Profile along a line"


@dataclass(frozen=True)
class Request:
    """What the panel showed when the work was asked for. `shown` are the axes in the screen."""

    noisy: Source
    results: list[Source]
    reference: Source | None
    scope: Scope
    plane: Region
    shown: list[int]
    outline: np.ndarray | None = None

    def axes(self) -> str:
        """The whole stack goes by its own axes, and a plane by what is in the screen."""
        if self.scope == Scope.STACK:
            return self.results[0].header().axes
        if len(self.shown) != 2:
            raise ValueError("Switch to the 2-D view, or measure the whole stack.")
        letters = dict(zip(self.shown, "YX", strict=True)) | {len(self.noisy.scale): "S"}
        return "".join(letters.get(axis, "Q") for axis in range(len(self.plane)))


def _profile(request: Request, region: Region, outline: np.ndarray) -> Report:
    """Intensities one pixel apart, interpolated linearly; for RGB, the mean of the colours."""
    reach = np.append(0, np.linalg.norm(np.diff(outline, axis=0), axis=1).cumsum())
    places = [np.interp(np.arange(int(reach[-1]) + 1), reach, values) for values in outline.T]
    sources = [request.noisy, *request.results, *filter(None, [request.reference])]
    report = Report([source.name for source in sources], curve_labels=("Pixel", "Intensity"))
    for i, source in enumerate(sources):
        plane = ImageArray(source.data, request.axes()).read_planes(region).mean(0)
        report.curves[i] = map_coordinates(plane, places, order=1, cval=np.nan).tolist()
    return report


def measure(request: Request) -> Job[Report]:
    """The figures for the request's scope, or for a line, the profiles along it."""
    axes, region, mask = request.axes(), request.plane, None
    if request.outline is not None:
        region, outline = bounding_region(region, axes, request.outline)
    if request.scope != Scope.STACK and not size_of(region):
        raise ValueError("Nothing of the image is here. Move the sliders or the drawing onto it.")
    if request.scope == Scope.LINE:
        return _profile(request, region, outline)
    if request.scope == Scope.REGION:
        mask = polygon2mask([shape_of(region)[axis] for axis in request.shown], outline)
        if not mask.any():
            raise ValueError("The region holds no pixel. Draw a larger one.")
    noisy, *results = (NamedImage(s.name, s.data) for s in (request.noisy, *request.results))
    reference = request.reference.data if request.reference else None
    cut = request.scope == Scope.PLANE and size_of(region) > 3 * LARGEST_SIDE**2
    part = None if request.scope == Scope.STACK else middle(region, LARGEST_SIDE) if cut else region
    report = yield from assess(noisy, results, reference, axes, region=part, mask=mask)
    if cut:
        report.readings.insert(0, "The plane is very large, so these figures are for its middle.")
    return report


def save_picture(request: Request, limits: list[float], path: Path) -> Job[Path]:
    """The noisy plane and the first result, side by side."""
    yield Progress(0, 1)
    if not size_of(request.plane):
        raise ValueError("Nothing of the image is in view.")
    shown = (request.noisy, request.results[0])
    Inputs(source.path for source in shown if source.path).refuse(path)
    panes, region = [], middle(request.plane, LARGEST_SIDE)
    for source in shown:
        planes = ImageArray(source.data, request.axes()).read_planes(region)
        panes.append((source.name, np.moveaxis(planes, 0, -1) if len(planes) == 3 else planes[0]))
    write_snapshot(path, panes, limits, overwrite=True)
    return path
