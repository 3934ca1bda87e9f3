"""Shows the feature-space denoiser's maps as layers."""

import re
from functools import partial
from typing import Any

import napari
import numpy as np
from magicgui.widgets import Label, LineEdit, PushButton
from napari.layers import Image

from napari_prdenoise.arrays import Region
from napari_prdenoise.arrays.regions import size_of
from napari_prdenoise.jobs import Job
from napari_prdenoise.settings import Settings
from napari_prdenoise.widgets.common import JobBar, Source
from napari_prdenoise.widgets.common.controls import Panel, row
from napari_prdenoise.widgets.common.helper_layers import add_helper, discard
from napari_prdenoise.widgets.common.layers import derive, translation_to
from napari_prdenoise.widgets.common.view_region import middle, shown_axes, visible_region
from napari_prdenoise.widgets.denoise.jobs import plan_layer, region_to_read

SIDE, MOST = 768, 8


def _maps(
    source: Source, settings: Settings, region: Region, shown: list[int], text: str
) -> Job[dict[int, np.ndarray]]:
    """For each number in `text`, its map of the region, as (before and after, Y, X)."""
    from napari_prdenoise.inference.features import feature_maps

    words = re.findall(r"[^,\s]+", text)
    if not (0 < len(words) <= MOST and all(word.isdecimal() for word in words)):
        raise ValueError(f"List up to {MOST} feature maps by number, such as 1, 100, 190.")
    if not size_of(region):
        raise ValueError("The layer is out of view. Move to it first.")
    numbers = list(dict.fromkeys(map(int, words)))
    plan, image = yield from plan_layer(source, settings)
    read = region_to_read(source, plan, region, shown)
    maps = feature_maps(plan, image, read, numbers)
    maps = maps if plan.axes.index("Y") == shown[0] else maps.swapaxes(-1, -2)
    return dict(zip(numbers, maps.swapaxes(0, 1), strict=True))


class FeatureMaps(Panel):
    """The maps cover what is in view of the current plane. Each press replaces the last ones."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._layer_ids: list[Any] = []
        self.numbers = LineEdit(value="1, 100, 190", tooltip="Which of the 190 feature maps.")
        self.button = PushButton(text="Show feature maps")
        self.button.tooltip = "Add each map as two layers: before and after it is denoised."
        self.progress = JobBar()
        self.extend([row(Label(value="Maps"), self.numbers, self.button), self.progress])

    def run(self, layer: Image, settings: Settings) -> None:
        """Compute the listed maps in the background, and add them as layers."""
        region = middle(visible_region(self._viewer, layer), SIDE)
        shown = shown_axes(self._viewer, layer)
        job = _maps(Source.of(layer), settings, region, shown, self.numbers.value)
        self.progress.job.start(job, partial(self._add, layer.unique_id, region, shown))

    def _add(self, key: Any, region: Region, axes: list[int], maps: dict[int, np.ndarray]) -> None:
        layers = {layer.unique_id: layer for layer in self._viewer.layers}
        self.progress.status.value = ""
        if (source := layers.get(key)) is None:
            return
        for old in (layers[x] for x in self._layer_ids if x in layers):
            discard(self._viewer, old)
        shown = np.isin(range(source.ndim), axes)
        place = {
            "scale": source.scale * (1 + shown),
            "translate": translation_to(
                source, [s.start for s in region[: source.ndim]] + shown / 2
            ),
        }
        look = {"rgb": False, "colormap": "viridis", "blending": "translucent", "gamma": 1}
        self._layer_ids = []
        for number, pair in maps.items():
            low, high = np.percentile(pair, [0.5, 99.5]).tolist()
            for when, values in zip(("before", "after"), pair, strict=True):
                layer = derive(
                    source,
                    [np.expand_dims(values, tuple(np.flatnonzero(~shown).tolist()))],
                    name=f"{source.name} feature {number} {when}",
                    contrast_limits=(low, max(high, low + 1e-3)),
                    **place | look,
                )
                add_helper(self._viewer, layer, len(self._viewer.layers))
                self._layer_ids.append(layer.unique_id)
