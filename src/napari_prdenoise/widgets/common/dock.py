"""What the widgets have in common."""

from typing import Any

import napari
import npe2
import numpy as np
from magicgui.widgets import Container
from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget

from napari_prdenoise.settings import Settings
from napari_prdenoise.training.finetune.results import TuningResult
from napari_prdenoise.widgets.common.helper_layers import image_layers
from napari_prdenoise.widgets.common.job_bar import JobBar
from napari_prdenoise.widgets.common.opengl import guard_against_mesa_crash
from napari_prdenoise.widgets.common.settings_form import SettingsForm
from napari_prdenoise.widgets.common.sources.lineage import follow_splits
from napari_prdenoise.widgets.common.subscriptions import Subscriptions
from napari_prdenoise.widgets.common.view_region import shown_axes


def unwrap(viewer: Any) -> napari.Viewer:
    """Plugins are handed a proxy, whose layers fail `is` tests."""
    return getattr(viewer, "__wrapped__", viewer)


class Dock(Container):
    """A widget that follows the viewer while it is docked, and stops when it is removed."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(labels=False)
        guard_against_mesa_crash()
        self._viewer = unwrap(viewer)
        self._was_hidden = False
        self._subscriptions = Subscriptions()
        events = self._viewer.layers.events
        self._subscriptions.add(self._note_origins, events.inserted, events.removed)
        self.native_parent_changed.connect(self._parent_changed)

    def offer_model(self, name: str | None) -> None:
        """The saved models have changed."""

    def _note_origins(self, event: Any) -> None:
        """A method, so that each dock has its own connection to let go of."""
        follow_splits(event)

    def _image_choices(self, _: Any = None) -> list[tuple[str, Any]]:
        return [(layer.name, layer) for layer in image_layers(self._viewer)]

    def _reference_choices(self, _: Any = None) -> list[tuple[str, Any]]:
        return [("None", False), *self._image_choices()]

    def _parent_changed(self) -> None:
        docked = self.native.parent() is not None
        self._subscriptions.set_active(docked)
        if not docked:
            self._stop()
        elif isinstance(frame := self.native.parent(), QDockWidget):
            frame.dockLocationChanged.connect(self._share_tabs)
            if toggle := frame.toggleViewAction():
                toggle.toggled.connect(self._shown_again)

    def _share_tabs(self, area: Qt.DockWidgetArea) -> None:
        """One above another, two of our docks would not fit on a laptop's screen."""
        frame = self.native.parent()
        frame.dockLocationChanged.disconnect(self._share_tabs)  # From now on, the user places it.
        window = frame.parent()
        for other in (dock.native.parent() for dock in _docks(self._viewer) if dock is not self):
            if window.dockWidgetArea(other) == area:
                window.tabifyDockWidget(other, frame)
                _bring_up(frame)
                return

    def _shown_again(self, shown: bool) -> None:
        """napari's menus show a hidden dock, but leave it behind the other tabs."""
        if shown and self._was_hidden and (frame := self.native.parent()):
            _raise_tab(frame)
        self._was_hidden = not shown

    def _stop(self) -> None:
        raise NotImplementedError


class SettingsDock(Dock):
    """A dock with the settings of how to denoise, which stay alike in all such docks, and a job."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer)
        self.settings, self.progress = SettingsForm(), JobBar()
        for other in self._other_forms():
            self.settings.take_from(other)
        for control in self.settings.main + self.settings.advanced:
            control.changed.connect(self._share_settings)

    def offer_model(self, name: str | None) -> None:
        """List the saved models afresh, and choose the new one."""
        self.settings.model.reset_choices()
        if name is not None:
            self.settings.model.value = name

    def _read_settings(self, context: str | int | None) -> Settings | None:
        """None, and a note on why, if they cannot be used."""
        try:
            return self.settings.read(context)
        except ValueError as error:
            self._note(error)
            return None

    def _note(self, text: object) -> None:
        self.progress.status.value = str(text)

    def _other_forms(self) -> list[SettingsForm]:
        docks = _docks(self._viewer)
        return [x.settings for x in docks if isinstance(x, SettingsDock) and x is not self]

    def _share_settings(self) -> None:
        for other in self._other_forms():
            other.take_from(self.settings)


def _raise_tab(frame: QDockWidget) -> None:
    frame.lower()  # Qt ignores a request for the dock that it raised last, whatever tab is shown.
    frame.raise_()


def _bring_up(frame: QDockWidget) -> None:
    frame.show()
    _raise_tab(frame)


def open_dock(viewer: napari.Viewer, name: str) -> Any:
    """Bring up one of our docks, adding it if need be, and give its widget.

    `add_plugin_dock_widget` gives a dock another title than the menus do, so each would add one.
    """
    title, docks = f"{name} (PR Denoise)", viewer.window.dock_widgets
    widget = docks.get(title, docks.get(f"{name} (napari-prdenoise)"))
    if widget is None:
        offered = npe2.PluginManager.instance()["napari-prdenoise"].contributions.widgets or []
        [create] = (x.get_callable() for x in offered if x.display_name == name)
        viewer.window.add_dock_widget(widget := create(viewer), name=title)
    _bring_up(widget.native.parent())
    return widget


def _docks(viewer: napari.Viewer) -> list[Dock]:
    return [widget for widget in viewer.window.dock_widgets.values() if isinstance(widget, Dock)]


def offer_model(viewer: napari.Viewer, name: str | None) -> None:
    """Tell each of our docks that the saved models have changed, and which one is new."""
    for dock in _docks(viewer):
        dock.offer_model(name)


def announce_model(viewer: napari.Viewer, tuned: TuningResult) -> str:
    """Offer a tuned model in every dock if it was saved. Gives a sentence if saving failed."""
    if tuned.improved and not tuned.save_error:
        offer_model(viewer, tuned.model.name)
    return f"The model could not be saved: {tuned.save_error}" if tuned.save_error else ""


def show_empty_parts(viewer: napari.Viewer, tuned: TuningResult, layers: dict[str, Image]) -> None:
    """Outline where the noise was taken from. `layers` has those tuned on, by their names there."""
    for name, layer in layers.items():
        if parts := [part for part in tuned.empty if part.name == name]:
            boxes = [[[p.rows[0], p.columns[0]], [p.rows[-1], p.columns[-1]]] for p in parts]
            axes = shown_axes(viewer, layer)[-2:]
            placed = {key: np.asarray(getattr(layer, key))[axes] for key in ("scale", "translate")}
            selected = list(viewer.layers.selection)
            viewer.add_shapes(
                boxes,
                name=f"{layer.name} taken as empty",
                face_color="transparent",
                edge_color="cyan",
                units=[layer.units[axis] for axis in axes],
                **placed,
            )
            viewer.layers.selection = selected


def show_comparison(viewer: napari.Viewer) -> None:
    """Bring up the Compare dock, with the latest result behind its curtain."""
    open_dock(viewer, "Compare").show_latest()
