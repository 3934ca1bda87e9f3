"""Which pixels of a layer the user is looking at."""

import itertools
import math

import napari
import numpy as np
from napari.layers import Image

from napari_prdenoise.arrays import Region
from napari_prdenoise.widgets.common.layers import levels


def shown_axes(viewer: napari.Viewer, layer: Image) -> list[int]:
    """The layer's own axes that lie in the screen, in order."""
    offset = viewer.dims.ndim - layer.ndim
    return sorted(axis - offset for axis in viewer.dims.displayed if axis >= offset)


def _region(viewer: napari.Viewer, layer: Image, points: np.ndarray | None) -> Region:
    shape = levels(layer)[0].shape
    here = layer.world_to_data(viewer.dims.point)
    region = [slice(0, size) for size in shape]
    shown = shown_axes(viewer, layer)
    for axis in range(layer.ndim):
        if axis not in shown:
            start, stop = round(here[axis]), round(here[axis]) + 1
        elif points is not None:
            start, stop = round(points[:, axis].min()), round(points[:, axis].max()) + 1
        else:
            continue
        region[axis] = slice(*np.clip([start, stop], 0, shape[axis]).tolist())
    return tuple(region)


def current_plane(viewer: napari.Viewer, layer: Image) -> Region:
    """What the sliders select. It is empty where they are beyond the layer."""
    return _region(viewer, layer, None)


def visible_region(viewer: napari.Viewer, layer: Image) -> Region:
    """The part of the current plane that is in the 2-D canvas, at full resolution."""
    camera = viewer.scene.camera
    half = np.array(viewer.canvas.size) / (2 * camera.zoom)
    corners = np.tile(viewer.dims.point, (4, 1))
    signs = np.array(list(itertools.product((-1, 1), repeat=2)))
    corners[:, list(viewer.dims.displayed)] = camera.center[-2:] + signs * half
    return _region(viewer, layer, np.array([layer.world_to_data(corner) for corner in corners]))


def middle(region: Region, side: int) -> Region:
    """The central part of a region, with at most about `side` squared pixels."""
    spare = [max(s.stop - s.start - side, 0) / 2 for s in region]
    return tuple(
        slice(s.start + math.floor(n), s.stop - math.ceil(n))
        for s, n in zip(region, spare, strict=True)
    )
