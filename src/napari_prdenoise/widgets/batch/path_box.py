"""A path that is typed, or chosen in a dialog."""

import os
from pathlib import Path

from magicgui.widgets import LineEdit, PushButton
from napari.utils.history import get_open_history
from psygnal import Signal
from qtpy.QtWidgets import QFileDialog

from napari_prdenoise.widgets.common.controls import Panel


class PathBox(Panel):
    """`chosen` is emitted once a path is complete, and not for each letter of it."""

    chosen = Signal()

    def __init__(self, label: str, title: str) -> None:
        super().__init__(layout="horizontal")
        self.label, self._title = label, title
        self._last = self._suggested = ""
        self.text = LineEdit(tooltip=f"{title}. You can also type the path of one file.")
        self.button = PushButton(text="Choose…")
        self.extend([self.text, self.button])
        self.text.native.editingFinished.connect(self._report)
        self.button.clicked.connect(self._ask)

    @property
    def path(self) -> Path | None:
        """What the box holds, without the quotes that a file manager copies with a path."""
        text = self.text.value.strip().strip('"')
        return Path(os.path.expanduser(text)).absolute() if text else None  # noqa: PTH111

    def suggest(self, path: Path) -> None:
        """Show a path, unless the user has named another. `chosen` is not emitted."""
        if self.text.value in ("", self._suggested):
            self.text.value = self._last = self._suggested = str(path)

    def _ask(self) -> None:
        start = str(self.path or get_open_history()[0])
        if folder := QFileDialog.getExistingDirectory(self.native, self._title, start):
            self.text.value = folder
            self._report()

    def _report(self) -> None:
        if self.text.value != self._last:
            self._last = self.text.value
            self.chosen.emit()
