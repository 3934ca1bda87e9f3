"""Regions and lines that the user draws on a Shapes layer, in an image's own pixels."""

import napari
import numpy as np
from napari.layers import Image, Labels, Shapes

from napari_prdenoise.arrays import Region
from napari_prdenoise.widgets.common.helper_layers import is_helper
from napari_prdenoise.widgets.common.view_region import shown_axes

AREAS, LINES = ("rectangle", "ellipse", "polygon"), ("line", "path")


def shapes_layers(viewer: napari.Viewer) -> list[Shapes]:
    """The user's Shapes layers, without those of our views."""
    return [x for x in viewer.layers if isinstance(x, Shapes) and not is_helper(x)]


def region_layers(viewer: napari.Viewer) -> list[Shapes | Labels]:
    """The user's layers that can hold regions."""
    return [x for x in viewer.layers if isinstance(x, Shapes | Labels) and not is_helper(x)]


def _outline(viewer: napari.Viewer, shapes: Shapes, index: int, image: Image) -> np.ndarray:
    vertices = shapes.data[index]
    if shapes.shape_type[index] == "ellipse":
        angle = np.linspace(0, 2 * np.pi, 180)[:, None]
        a, b = (vertices[1] - vertices[0]) / 2, (vertices[3] - vertices[0]) / 2
        vertices = vertices.mean(0) + a * np.cos(angle) + b * np.sin(angle)
    world = np.tile(viewer.dims.point, (len(vertices), 1))
    world[:, -shapes.ndim :] = [shapes.data_to_world(vertex) for vertex in vertices]
    return np.array([image.world_to_data(point) for point in world])[
        :, shown_axes(viewer, image)[-2:]
    ]


def areas(viewer: napari.Viewer, shapes: Shapes, image: Image) -> list[np.ndarray]:
    """The (y, x) outline of each closed shape."""
    kinds = enumerate(shapes.shape_type)
    return [_outline(viewer, shapes, i, image) for i, kind in kinds if kind in AREAS]


def selected_region(layer: Shapes | Labels) -> int:
    """The selected label, or the number among `areas` of the selected or else the newest shape."""
    if isinstance(layer, Labels):
        return int(layer.selected_label)
    closed = [i for i, kind in enumerate(layer.shape_type) if kind in AREAS]
    ranks = ((i in layer.selected_data, number) for number, i in enumerate(closed, 1))
    return max(ranks, default=(False, 0))[1]


def latest_drawing(
    viewer: napari.Viewer, image: Image, kinds: tuple[str, ...]
) -> np.ndarray | None:
    """The (y, x) outline of the selected or else the newest shape of these kinds."""
    for shapes in reversed(shapes_layers(viewer)):
        if fitting := [i for i, kind in enumerate(shapes.shape_type) if kind in kinds]:
            index = max(fitting, key=lambda i: (i in shapes.selected_data, i))
            return _outline(viewer, shapes, index, image)
    return None


def bounding_region(plane: Region, axes: str, outline: np.ndarray) -> tuple[Region, np.ndarray]:
    """The part of a plane around an outline, and the outline relative to that part."""
    region, corner = list(plane), []
    for letter, values in zip("YX", outline.T, strict=True):
        limit = plane[axes.index(letter)].stop
        start, stop = np.clip([np.floor(values.min()), np.ceil(values.max()) + 1], 0, limit)
        region[axes.index(letter)] = slice(int(start), int(stop))
        corner.append(start)
    return tuple(region), outline - corner


def start_drawing(viewer: napari.Viewer, image: Image, tool: str) -> None:
    """Select a Shapes layer, adding one if need be, and the tool that draws a `tool`."""
    if not shapes_layers(viewer):
        look = {"face_color": "transparent", "edge_color": "yellow", "opacity": 1}
        viewer.add_shapes(
            ndim=2, name="Measured", scale=image.scale[-2:], units=image.units[-2:], **look
        )
    shapes = shapes_layers(viewer)[-1]
    viewer.layers.selection.active = shapes
    shapes.visible, shapes.mode = True, f"add_{tool}"
