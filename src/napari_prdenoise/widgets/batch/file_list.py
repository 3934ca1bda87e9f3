"""The list of a batch's files, with the state of each."""

import html
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTreeWidget, QTreeWidgetItem

from napari_prdenoise.widgets.batch.jobs import Row, State

# These can be read on dark and light grounds.
COLOURS = {
    State.FAILED: "#e5533d",
    State.FLAGGED: "#d98200",
    State.RUNNING: "#2f9be0",
    State.SKIPPED: "#909090",
}


class FileList(QTreeWidget):
    """Reports the row that is selected, and the one that is opened by a double click."""

    selected = Signal(object)
    opened = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self._items: list[QTreeWidgetItem] = []
        self._folder: Path | None = None
        self.setColumnCount(2)
        self.setHeaderHidden(True)
        self.setStyleSheet("QTreeView::item { padding: 3px; border-bottom: 1px solid #40808080; }")
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setMinimumHeight(60)
        header: Any = self.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        header.setResizeContentsPrecision(0)  # Only the rows in view are measured.
        self.itemSelectionChanged.connect(self._report_selection)
        self.itemDoubleClicked.connect(lambda item, _: self.opened.emit(self._row_of(item)))

    def show_rows(self, rows: Sequence[Row], folder: Path | None) -> None:
        """List these rows in place of any others, each with its subfolder of `folder`."""
        self.clear()
        self.rows, self._folder = list(rows), folder
        self._items = [QTreeWidgetItem() for _ in rows]
        for item, row in zip(self._items, rows, strict=True):
            _fill(item, row, folder)
        self.addTopLevelItems(self._items)

    def change(self, index: int, row: Row) -> None:
        """Show a row's new state. The list follows the work until the user selects a row."""
        self.rows[index], item = row, self._items[index]
        _fill(item, row, self._folder)
        if item.isSelected():
            self.selected.emit(row)
        elif not self.selectedItems():
            self.scrollToItem(item)

    def stop(self) -> None:
        """A file that was not finished waits again."""
        for index, row in enumerate(self.rows):
            if row.state == State.RUNNING:
                self.change(index, row._replace(state=State.WAITING))

    def tally(self) -> str:
        """Such as "12 done, 1 failed."."""
        counts = Counter(row.state for row in self.rows)
        words = {x: x.lower() for x in State} | {State.FLAGGED: "done but flagged"}
        return ", ".join(f"{counts[x]:,} {words[x]}" for x in State if counts[x]) + "."

    def _row_of(self, item: QTreeWidgetItem) -> Row:
        return self.rows[self.indexOfTopLevelItem(item)]

    def _report_selection(self) -> None:
        self.selected.emit(next(map(self._row_of, self.selectedItems()), None))


def _fill(item: QTreeWidgetItem, row: Row, folder: Path | None) -> None:
    """The dock is narrow, so what was decided goes below the name."""
    name, parent = row.path.name, row.path.parent
    if folder and folder in parent.parents:
        name += f"  (in {parent.relative_to(folder)})"
    item.setText(0, f"{name}\n    {' '.join(row.details.splitlines())}")
    item.setText(1, row.state.value)
    colour = QColor(COLOURS[row.state]) if row.state in COLOURS else None
    item.setData(1, Qt.ItemDataRole.ForegroundRole, colour)
    tip = html.escape(f"{name}\n{row.details}")  # Tooltips render markup.
    item.setToolTip(0, f"<p style='white-space: pre-wrap'>{tip}</p>")
