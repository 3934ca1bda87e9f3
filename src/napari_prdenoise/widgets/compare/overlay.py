"""Marks the places that the checks suspect."""

import numpy as np
from napari.layers import Image
from napari.utils.colormaps import Colormap

from napari_prdenoise.arrays import Region, regions
from napari_prdenoise.metrics.windows import MOST_VALUES, Patchwork
from napari_prdenoise.widgets.common.layers import derive, translation_to

NAME = "Suspect places"
TINT = Colormap([(1, 0, 1, 0), (1, 0, 1, 1)], name="clear-magenta")


def _extent(places: Patchwork) -> Region:
    """The region around all the patches, or if that is too large to hold, the first patch's."""
    tiles = [tile for tile, _ in places.patches]
    around = tuple(
        slice(min(s.start for s in parts), max(s.stop for s in parts))
        for parts in zip(*tiles, strict=True)
    )
    return around if regions.size_of(around) <= MOST_VALUES else tiles[0]


def overlay_layer(places: Patchwork, noisy: Image) -> Image:
    """A layer that tints the suspect places of a noisy layer, of which there must be some."""
    region = _extent(places)
    mask = places.read(region)
    return derive(
        noisy,
        [np.asarray(mask.any(-1) if noisy.rgb else mask, np.uint8)],
        name=NAME,
        translate=translation_to(noisy, [s.start for s in region[: noisy.ndim]]),
        rgb=False,
        colormap=TINT,
        contrast_limits=(0, 1),
        auto_contrast=False,
        gamma=1,
        opacity=0.35,
        blending="translucent_no_depth",
        interpolation2d="nearest",
    )
