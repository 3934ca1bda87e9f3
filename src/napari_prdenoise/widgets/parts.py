"""Pieces that the widgets share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
from magicgui.widgets import Container, Label, ProgressBar, PushButton
from napari.layers import Image, Layer
from napari.utils.notifications import show_error
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QSizePolicy
from superqt import QCollapsible

from napari_prdenoise.jobs import Progress
from napari_prdenoise.widgets.background import Background
from napari_prdenoise.widgets.opengl import guard_against_mesa_crash

HELPER_KEY = "prdenoise-helper"


def unwrap(viewer: Any) -> napari.Viewer:
    """Plugins are handed a proxy, whose layers fail `is` tests."""
    return getattr(viewer, "__wrapped__", viewer)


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
    if layer in viewer.layers:
        viewer.layers.remove(layer)


def text_label(text: str = "") -> Label:
    """A wrapping label that never takes a name for markup."""
    label = Label(value=text)
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(True)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def row(*widgets: Any) -> Container:
    container = Container(widgets=widgets, layout="horizontal", labels=False)
    container.margins = (0, 0, 0, 0)
    return container


def form(*widgets: Any) -> Container:
    container = Container(widgets=widgets)
    # magicgui lines labels up in Qt's default font, which is narrower than napari's.
    container.native.setStyleSheet("QLabel { min-width: 4.5em; }")
    container.margins = (0, 0, 0, 0)
    return container


def folded(title: str, content: Container) -> QCollapsible:
    """A section that starts closed. The caller keeps `content` alive."""
    section = QCollapsible(title)
    section.addWidget(content.native)
    if layout := section.layout():
        layout.setContentsMargins(0, 0, 0, 0)
    return section


def without_markup(text: str) -> str:
    """For notifications and message boxes, which render whatever looks like a tag."""
    return text.replace("<", "<\N{WORD JOINER}")


def offer_model(viewer: napari.Viewer, name: str | None) -> None:
    """Tell each of our docks that the saved models have changed, and which one is new."""
    for widget in viewer.window.dock_widgets.values():
        if isinstance(widget, Dock):
            widget.offer_model(name)


def take_spare_height(widget: Container) -> None:
    widget.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)


def ask_path(parent: Container, title: str, name: str, filters: dict[str, str]) -> Path | None:
    """Ask where to save, and whether to replace. `filters` maps descriptions to suffixes."""
    dialog = QFileDialog(parent.native, title)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    suffixes = {f"{text} (*.{suffix})": suffix for text, suffix in filters.items()}
    first = next(iter(filters.values()))
    dialog.setNameFilters(list(suffixes))
    dialog.setDefaultSuffix(first)
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(suffixes[chosen]))
    dialog.selectFile(re.sub(r"[^\w -]+", "_", name))
    path = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    return path


class Dock(Container):
    """A widget that follows the viewer while it is docked, and stops when it is removed."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(labels=False)
        guard_against_mesa_crash()
        self._viewer = unwrap(viewer)
        self._connections: list[tuple[Any, Callable[..., Any]]] = []
        self.native_parent_changed.connect(self._parent_changed)

    def offer_model(self, name: str | None) -> None:
        """The saved models have changed."""

    def _follow(self, event: Any, callback: Callable[..., Any]) -> None:
        event.connect(callback)
        self._connections.append((event, callback))

    def _parent_changed(self) -> None:
        docked = self.native.parent() is not None
        for event, callback in self._connections:
            (event.connect if docked else event.disconnect)(callback)
        if not docked:
            self._stop()

    def _stop(self) -> None:
        raise NotImplementedError


class JobBar(Container):
    """A job's progress and its Cancel button while it runs, and one line on how it ended.

    With `stop`, the button is Stop and calls that.
    """

    def __init__(self, stop: Callable[[], None] | None = None) -> None:
        super().__init__(labels=False)
        self.margins = (0, 0, 0, 0)
        self.job = Background()
        self.bar = ProgressBar(max=1000)
        self.cancel_button = PushButton(text="Stop" if stop else "Cancel")
        self.status = text_label()
        self._running = row(self.bar, self.cancel_button)
        self.extend([self._running, self.status])
        self._running.hide()
        self.cancel_button.clicked.connect(stop or self.cancel)
        self.job.busy_changed.connect(self._show_busy)
        self.job.progressed.connect(self._show_progress)
        self.job.failed.connect(self.show_failure)

    def cancel(self) -> None:
        if self.job.busy:
            self.job.cancel()
            self.status.value = "Cancelled."

    def show_failure(self, error: Exception) -> None:
        expected = isinstance(error, ValueError | OSError)
        self.status.value = str(error) if expected else f"{type(error).__name__}: {error}"
        show_error(without_markup(self.status.value))

    def _show_busy(self, busy: bool) -> None:
        self.bar.value = 0
        self._running.visible = busy
        if busy:
            self.status.value = "Starting…"

    def _show_progress(self, step: Progress) -> None:
        self.bar.value = int(1000 * step.done / step.total)
        self.status.value = step.message
