"""Says which layers are to be denoised."""

from collections.abc import Hashable
from typing import Any

import napari
from magicgui.widgets import ComboBox
from napari.layers import Image

from napari_prdenoise.widgets.common.helper_layers import image_layers
from napari_prdenoise.widgets.common.layers import RECORD_KEY, channels_with

SELECTED, CHANNELS = "All selected layers", "All channels"


class LayerPicker:
    """A `box` that offers each layer, those selected, and all the channels of an opened image."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self._last_selected: list[Hashable] = []
        self.box = ComboBox(label="Layer", choices=self._choices)

    def chosen(self) -> list[Image]:
        """The layers that the box stands for."""
        if self.box.value == SELECTED:
            return self._selected()
        if self.box.value == CHANNELS:
            return self._channels()
        return [] if self.box.value is None else [self.box.value]

    def foremost(self) -> Image | None:
        """The one to preview: of several, that which the user selected."""
        layers = self.chosen()
        return ([x for x in layers if x.unique_id in self._last_selected] or layers or [None])[-1]

    def follow_selection(self) -> bool:
        """Choose what is selected in the layer list, and say whether that is new."""
        ids = [layer.unique_id for layer in self._selected()]
        # Adding a preview or a view selects the same layers afresh, which is no new choice.
        if is_new := bool(ids) and ids != self._last_selected:
            self._last_selected = ids
        self.box.reset_choices()
        if is_new:
            one = CHANNELS if CHANNELS in self.box.choices else self._selected()[0]
            self.box.value = one if len(ids) == 1 else SELECTED
        return is_new

    def _choices(self, _: Any = None) -> list[tuple[str, Any]]:
        choices = [(layer.name, layer) for layer in image_layers(self._viewer)]
        several = [SELECTED] * (len(choices) > 1) + [CHANNELS] * (len(self._channels()) > 1)
        return [*choices, *((text, text) for text in several)]

    def _selected(self) -> list[Image]:
        """Without results, since few want them denoised again."""
        selected = (x for x in image_layers(self._viewer) if x in self._viewer.layers.selection)
        return [layer for layer in selected if RECORD_KEY not in layer.metadata]

    def _channels(self) -> list[Image]:
        """Those of the image whose layer was selected last."""
        layers = (x for x in image_layers(self._viewer) if [x.unique_id] == self._last_selected)
        return [channel for layer in layers for channel in channels_with(self._viewer, layer)]
