"""Small controls and dialogs."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, Container, Label
from napari.utils.history import (
    get_open_history,
    get_save_history,
    update_open_history,
    update_save_history,
)
from qtpy.QtCore import QObject, Qt, QTimer
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QComboBox, QFileDialog, QScrollArea, QSizePolicy, QWidget
from superqt import QCollapsible


def text_label(text: str = "") -> Label:
    """A wrapping label that never takes a name for markup."""
    label = Label(value=text)
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(True)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


class Panel(Container):
    """A group of controls within a dock, without margins, and by default without labels."""

    def __init__(self, *widgets: Any, layout: str = "vertical", labels: bool = False) -> None:
        super().__init__(widgets=widgets, layout=layout, labels=labels)
        self.margins = (0, 0, 0, 0)


def row(*widgets: Any) -> Container:
    """Controls side by side."""
    return Panel(*widgets, layout="horizontal")


def form(*widgets: Any) -> Container:
    """Labelled controls, one below another."""
    container = Panel(*widgets, labels=True)
    # magicgui lines labels up in Qt's default font, which is narrower than napari's.
    font = container.native.fontMetrics()
    widths = (font.horizontalAdvance(x.label) for x in widgets if not isinstance(x, CheckBox))
    ems = max(max(widths) / font.height() + 0.8, 4.5)
    container.native.setStyleSheet(f"QLabel {{ min-width: {ems:.1f}em; }}")
    for box in container.native.findChildren(QComboBox):  # A long name must not widen the dock.
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        box.setMinimumContentsLength(8)
    return container


def folded(title: str, content: Container) -> QCollapsible:
    """A section that starts closed. The caller keeps `content` alive."""
    # The arrows are text, since superqt's own are black in any theme.
    section = QCollapsible(f"▸ {title}", expandedIcon=QIcon(), collapsedIcon=QIcon())
    section.toggled.connect(lambda is_open: section.setText(f"{'▾' if is_open else '▸'} {title}"))
    section.addWidget(content.native)
    if layout := section.layout():
        layout.setContentsMargins(0, 0, 0, 0)
    return section


def scrolling(content: QWidget) -> QScrollArea:
    """For what can be longer than the room that a small screen leaves it."""
    area = QScrollArea()
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    area.setWidgetResizable(True)
    area.setWidget(content)
    return area


def without_markup(text: str) -> str:
    """For notifications and message boxes, which render whatever looks like a tag."""
    return text.replace("<", "<\N{WORD JOINER}")


def delayed(parent: QObject, milliseconds: int, callback: Callable[[], None]) -> QTimer:
    """A timer that calls once, this long after it was last started."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(callback)
    return timer


def take_spare_height(widget: Container) -> None:
    """Let a widget grow into whatever height its dock has left."""
    widget.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)


def ask_file(parent: Container, title: str, suffixes: Iterable[str]) -> Path | None:
    """Ask which file to open."""
    patterns = " ".join(f"*{suffix}" for suffix in suffixes)
    name, _ = QFileDialog.getOpenFileName(
        parent.native, title, get_open_history()[0], f"Images ({patterns});;All files (*)"
    )
    if name:
        update_open_history(name)
    return Path(name) if name else None


def ask_path(parent: Container, title: str, name: str, filters: dict[str, str]) -> Path | None:
    """Ask where to save, and whether to replace. `filters` maps descriptions to suffixes."""
    dialog = QFileDialog(parent.native, title, get_save_history()[0])
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    suffixes = {f"{text} (*.{suffix})": suffix for text, suffix in filters.items()}
    first = next(iter(filters.values()))
    dialog.setNameFilters(list(suffixes))
    dialog.setDefaultSuffix(first)
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(suffixes[chosen]))
    dialog.selectFile(re.sub(r"[^\w -]+", "_", name))
    path = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    if path:
        update_save_history(str(path))
    return path
