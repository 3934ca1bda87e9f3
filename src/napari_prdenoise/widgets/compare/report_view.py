"""Shows a report as a table, its readings and a plot."""

import html
import math
import re
from typing import Any

import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QVBoxLayout, QWidget

from napari_prdenoise.metrics.report import Report
from napari_prdenoise.widgets.common.controls import text_label
from napari_prdenoise.widgets.common.plots import COLOURS, INK, plot_widget


def _short(names: list[str]) -> list[str]:
    """The dock is narrow, so results drop the part of their name that repeats the source's."""
    rests = (name.removeprefix(f"{names[0]} ") for name in names[1:])
    return ["noisy", *(re.sub(r"^denoised \((.+)\)", r"\1", rest) for rest in rests)]


class ReportView(QWidget):
    """A table, a plot and sentences. An empty table or plot is hidden."""

    def __init__(self) -> None:
        super().__init__()
        table: Any = QTableWidget()
        self.table = table
        table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        table.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        table.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideMiddle)
        table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.readings = text_label()
        self.plot = plot_widget(190)
        self.plot.addLegend(offset=(-1, 1), labelTextColor=INK, colCount=3)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.table, self.plot, self.readings.native):
            layout.addWidget(widget)
        layout.addStretch()
        self.show_report(Report([""]))

    def show_report(self, report: Report) -> None:
        """Show this report in place of the last."""
        self._fill_table(report)
        self._draw_curves(report)
        self.readings.value = "\n".join(report.readings)

    def _fill_table(self, report: Report) -> None:
        table = self.table
        table.setColumnCount(len(report.names))
        table.setRowCount(len(report.rows))
        table.setVerticalHeaderLabels([row.label for row in report.rows])
        for column, (name, short) in enumerate(
            zip(report.names, _short(report.names), strict=True)
        ):
            title = QTableWidgetItem(short)
            title.setToolTip(f"<p>{html.escape(name)}</p>")
            table.setHorizontalHeaderItem(column, title)
        for i, row in enumerate(report.rows):
            for column, cell in enumerate(row.cells()):
                item = QTableWidgetItem(cell)
                item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                table.setItem(i, column, item)
        height = table.horizontalHeader().sizeHint().height() + table.verticalHeader().length()
        table.setFixedHeight(height + 2 * table.frameWidth())
        table.setVisible(bool(report.rows))

    def _draw_curves(self, report: Report) -> None:
        self.plot.clear()
        for column, curve in report.curves.items():
            pen = pg.mkPen(QColor(COLOURS[column % len(COLOURS)]), width=1.5)
            name = html.escape(_short(report.names)[column])
            self.plot.plot(list(curve), pen=pen, name=name, connect="finite")
        values = [v for curve in report.curves.values() for v in curve if math.isfinite(v)]
        if values:  # The legend gets room above the curves.
            self.plot.setYRange(min(values), max(values) + 0.2 * (max(values) - min(values)))
        for side, label in zip(("bottom", "left"), report.curve_labels, strict=True):
            self.plot.getAxis(side).setLabel(label)
        self.plot.setVisible(any(len(curve) > 1 for curve in report.curves.values()))
