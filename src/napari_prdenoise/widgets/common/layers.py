"""A layer's arrays, and what is handed on to the layers derived from it."""

from collections.abc import Sequence
from typing import Any

import napari
import numpy as np
from napari.layers import Image

from napari_prdenoise.arrays import Sliceable
from napari_prdenoise.arrays.wrapper import as_sliceable
from napari_prdenoise.widgets.common.helper_layers import image_layers

# In the metadata of our layers: how a result was made, and its source's file and `Header`.
RECORD_KEY, PATH_KEY, HEADER_KEY = "prdenoise", "prdenoise-path", "prdenoise-header"
# In an uncertainty map's, the `unique_id` of the result that it belongs to.
MAP_KEY = "prdenoise-uncertainty-of"
# In those that our reader made of one image's channels, a word that only they share.
CHANNELS_KEY = "prdenoise-channels"


def levels(layer: Image) -> list[Sliceable]:
    """A layer's arrays, the full resolution first. A layer with no pyramid has one."""
    return [as_sliceable(level) for level in (layer.data if layer.multiscale else [layer.data])]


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


def channels_with(viewer: napari.Viewer, layer: Image) -> list[Image]:
    """The noisy layers that were read as channels of the same image as this one, if any were."""
    group = layer.metadata.get(CHANNELS_KEY)
    noisy = (x for x in image_layers(viewer) if RECORD_KEY not in x.metadata)
    return [x for x in noisy if group and x.metadata.get(CHANNELS_KEY) == group]


def results_of(viewer: napari.Viewer, source: Image) -> list[Image]:
    """The layers that were denoised from `source`."""
    return [layer for layer in image_layers(viewer) if source_id(layer) == str(source.unique_id)]


def uncertainty_of(viewer: napari.Viewer, result: Image) -> Image | None:
    """The layer that holds a result's uncertainty map, if there is one."""
    maps = (x for x in image_layers(viewer) if x.metadata.get(MAP_KEY) == str(result.unique_id))
    return next(maps, None)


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
