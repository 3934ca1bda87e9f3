"""The Compare widget."""

from typing import Any

from magicgui.widgets import ComboBox, PushButton
from napari.layers import Image, Labels, Shapes

from napari_prdenoise.metrics.windows import Patchwork
from napari_prdenoise.samples import PARTNER_KEY
from napari_prdenoise.widgets.common import Dock, Subscriptions, controls, drawings
from napari_prdenoise.widgets.common.helper_layers import (
    add_helper,
    discard,
    image_layers,
    is_helper,
)
from napari_prdenoise.widgets.common.layers import (
    MAP_KEY,
    levels,
    results_of,
    source_id,
    uncertainty_of,
)
from napari_prdenoise.widgets.compare.metrics_panel import MetricsPanel, Subjects
from napari_prdenoise.widgets.compare.overlay import overlay_layer
from napari_prdenoise.widgets.compare.views import FLIP_KEY, VIEWS, Flip, SideBySide, View

NO_VIEW = "Layers as they are"


def _form(layer: Image) -> tuple[Any, ...]:
    return tuple(levels(layer)[0].shape), layer.rgb


class CompareWidget(Dock):
    """Shows a result against its source in one of the views, and measures the two."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.active_view: View | None = None
        self._state: tuple[Subjects | None, str] = None, NO_VIEW
        self._watched = Subscriptions()
        self.overlay: Image | None = None
        self._tinted: Patchwork | None = None
        self._revealed: Image | None = None
        # Layers cannot be added or removed until the layer list's own events are over.
        self._timer = controls.delayed(self.native, 0, self._sync)

        self.noisy = ComboBox(label="Noisy", choices=self._image_choices)
        self.result = ComboBox(label="Result", choices=self._image_choices)
        self.reference = ComboBox(label="Reference", choices=self._reference_choices)
        self.reference.tooltip = "A cleaner image of the same scene, if you have one."
        self.view = ComboBox(label="View", choices=[NO_VIEW, *VIEWS])
        self.flip_button = PushButton(text=f"Flip ({FLIP_KEY})")
        self.hint = controls.text_label()
        self.metrics = MetricsPanel(self._viewer, self._report_changed)
        choices = (self.noisy, self.result, self.reference, self.view)
        form = controls.form(*choices, self.metrics.scope, self.metrics.regions)
        self.extend([form, self.flip_button, self.hint, self.metrics])
        self.metrics.regions.visible = False
        controls.take_spare_height(self)
        controls.take_spare_height(self.metrics)

        for choice in (*choices, self.metrics.overlay):
            choice.changed.connect(self._sync_soon)
        self.result.changed.connect(self._choose_source)
        self.flip_button.clicked.connect(self._flip)
        layers, dims = self._viewer.layers.events, self._viewer.dims.events
        self._subscriptions.add(self._layers_changed, layers.inserted, layers.removed)
        self._subscriptions.add(self.metrics.follow_sliders, dims.point, dims.order, dims.ndisplay)
        self._choose_latest()
        self._sync()

    def show_latest(self) -> None:
        """Show the selected or latest result against its source, by default with the curtain."""
        self._choose_latest()
        if (active := self._viewer.layers.selection.active) in self._images() and source_id(active):
            self.result.value = active
        if self.view.value == NO_VIEW:
            self.view.value = "Curtain"

    def _images(self) -> list[Image]:
        """An uncertainty map is neither a source nor a result."""
        return [x for x in image_layers(self._viewer) if MAP_KEY not in x.metadata]

    def _image_choices(self, _: Any = None) -> list[tuple[str, Any]]:
        return [(layer.name, layer) for layer in self._images()]

    def _choose_latest(self) -> None:
        layers = self._images()
        if layers:
            self.result.value = ([layer for layer in layers if source_id(layer)] or layers)[-1]
            self._choose_source()

    def _choose_source(self) -> None:
        layers = self._images()
        if self.result.value is None:
            return
        for source in (x for x in layers if str(x.unique_id) == source_id(self.result.value)):
            if source is not self.noisy.value or not self.reference.value:
                partner = source.metadata.get(PARTNER_KEY)
                self.reference.value = next((x for x in layers if x.name == partner), False)
            self.noisy.value = source

    def _layers_changed(self, event: Any) -> None:
        if is_helper(event.value):
            return
        self.reset_choices()
        if event.type == "inserted" and source_id(event.value):
            self.result.value = event.value
        elif event.type == "inserted" and self.view.value == "Side by side":
            self.view.value = NO_VIEW  # The new layer would be drawn in another's pane.
        if isinstance(event.value, Shapes | Labels):
            if event.type == "inserted":
                self.metrics.regions.value = event.value
            self.metrics.follow_drawing()
        self._sync_soon()

    def _subjects(self) -> Subjects:
        noisy, result, reference = self.noisy.value, self.result.value, self.reference.value or None
        if noisy is None or noisy is result:
            raise ValueError("Denoise a layer first, or choose two different layers.")
        for other in filter(None, (result, reference)):
            if _form(other) != _form(noisy):
                raise ValueError(f"{other.name} and {noisy.name} differ in shape. Choose another.")
        siblings = [x for x in results_of(self._viewer, noisy) if _form(x) == _form(noisy)]
        results = [result, *(x for x in siblings if x not in (result, reference))]
        return Subjects(
            noisy, results, [uncertainty_of(self._viewer, x) for x in results], reference
        )

    def _sync_soon(self, _: Any = None) -> None:
        self._timer.start()

    def _report_changed(self) -> None:
        """A dock that was removed has no subjects, and must not take any up again."""
        if self._state[0]:
            self._sync_soon()

    def _sync(self) -> None:
        try:
            subjects, self.hint.value = self._subjects(), ""
        except ValueError as error:
            subjects, self.hint.value = None, str(error)
        self._show(subjects, self.view.value)
        if self._revealed is not None:  # Closing the view has hidden it again.
            self._revealed.visible, self._revealed = True, None

    def _make_way_for_map(self, event: Any) -> None:
        """A view would cover an uncertainty map that the user has just turned on."""
        if event.source.visible and self.active_view is not None:
            self._revealed, self.view.value = event.source, NO_VIEW

    def _show(self, subjects: Subjects | None, view: str) -> None:
        self._watched.clear()  # Views show and hide layers too.
        if subjects != self._state[0]:
            self.metrics.set_subjects(subjects)
        if (subjects, view) != self._state:
            self._state = subjects, view
            self._show_overlay(None)
            if self.active_view is not None:
                self.active_view.close()
            self.active_view = None
            if subjects and view != NO_VIEW:
                noisy, (result, *_), _, reference = subjects
                self.active_view = VIEWS[view](self._viewer, noisy, result, reference)
        self.hint.visible = bool(self.hint.value)
        self.flip_button.visible = isinstance(self.active_view, Flip)
        if self.view.native.hasFocus() and isinstance(self.active_view, Flip):
            self.flip_button.native.setFocus()  # The list of views would swallow the key.
        # Side by side, the overlay would take a pane of its own.
        is_wanted = self.metrics.overlay.value and not isinstance(self.active_view, SideBySide)
        self._show_overlay(self.metrics.suspect_places if is_wanted else None)
        self._watch(subjects)

    def _show_overlay(self, places: Patchwork | None) -> None:
        if places is self._tinted:
            return
        if self.overlay is not None:
            discard(self._viewer, self.overlay)
        self._tinted, self.overlay, subjects = places, None, self._state[0]
        if places is not None and subjects:
            self.overlay = overlay_layer(places, subjects.noisy)
            add_helper(self._viewer, self.overlay, len(self._viewer.layers))

    def _watch(self, subjects: Subjects | None) -> None:
        """Follow the pixels of the layers measured, their maps and the drawings."""
        if subjects:
            images = filter(None, [subjects.noisy, *subjects.results, subjects.reference])
            self._watched.add(self.metrics.refresh, *(image.events.data for image in images))
            maps = filter(None, subjects.maps)
            self._watched.add(self._make_way_for_map, *(x.events.visible for x in maps))
            for layer in drawings.region_layers(self._viewer):
                if isinstance(layer, Labels):
                    events = [layer.events.paint, layer.events.selected_label]
                else:
                    events = [layer.selected_data.events.items_changed]
                self._watched.add(self.metrics.follow_drawing, layer.events.data, *events)

    def _flip(self) -> None:
        if isinstance(self.active_view, Flip):
            self.active_view.flip()

    def _stop(self) -> None:
        self.view.value = NO_VIEW
        self._timer.stop()
        self._show(None, NO_VIEW)
