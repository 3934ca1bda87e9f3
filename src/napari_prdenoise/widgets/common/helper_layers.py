"""The temporary layers of previews and views, as against the user's own."""

import napari
from napari.layers import Image, Layer

HELPER_KEY = "prdenoise-helper"


def is_helper(layer: Layer) -> bool:
    """Whether a layer is one of our previews or views. A duplicate of one is the user's."""
    return layer.metadata.get(HELPER_KEY) == str(layer.unique_id)


def image_layers(viewer: napari.Viewer) -> list[Image]:
    """The user's images, without our previews and views."""
    return [x for x in viewer.layers if isinstance(x, Image) and not is_helper(x)]


def add_helper(viewer: napari.Viewer, layer: Layer, index: int) -> None:
    """Add a temporary layer, leaving the user's selection as it is."""
    layer.metadata[HELPER_KEY] = str(layer.unique_id)
    selected = list(viewer.layers.selection)
    viewer.layers.insert(index, layer)
    viewer.layers.selection = selected


def discard(viewer: napari.Viewer, layer: Layer) -> None:
    """Remove a layer, unless the user already has."""
    if layer in viewer.layers:
        viewer.layers.remove(layer)
