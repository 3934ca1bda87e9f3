"""Shows a report as a table, its notes and a plot."""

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
from napari_prdenoise.widgets.common.plots import COLOURS, INK, add_band, band_edges, plot_widget

# The dock is narrow, so a column's title and a name in the key have at most these many letters.
LONGEST_TITLE, LONGEST_NAME = 12, 36


def _titles(names: list[str]) -> tuple[list[str], list[str]]:
    """Short titles for the columns, and a key to those that do not show the name.

    A result drops the part of its name that repeats the source's.
    """
    rests = [name.removeprefix(f"{names[0]} ") for name in names[1:]]
    titles, key = ["noisy", *(re.sub(r"^denoised \((.+)\)", r"\1", rest) for rest in rests)], []
    for i, title in enumerate(titles):
        if len(title) > LONGEST_TITLE or title in titles[:i]:
            half = LONGEST_NAME // 2
            name = title if len(title) <= LONGEST_NAME else f"{title[:half]}…{title[-half:]}"
            titles[i] = "result" if i == 1 else f"column {i + 1}"
            key.append(f"{titles[i]} = {name}")
    return titles, key


class ReportView(QWidget):
    """A verdict, a table, a plot and sentences. Whichever is empty is hidden."""

    def __init__(self) -> None:
        super().__init__()
        table: Any = QTableWidget()
        self.table = table
        table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        table.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verdict, self.notes = text_label(), text_label()
        self.plot = plot_widget(190)
        self.plot.addLegend(offset=(-1, 1), labelTextColor=INK, colCount=3)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.verdict.native, self.table, self.plot, self.notes.native):
            layout.addWidget(widget)
        layout.addStretch()
        self.show_report(Report([""]))

    def show_report(self, report: Report) -> None:
        """Show this report in place of the last."""
        titles, key = _titles(report.names)
        self._fill_table(report, titles)
        self._draw_curves(report, titles)
        self.verdict.value = "\n".join(report.findings(titles))
        self.verdict.visible = bool(report.verdicts)
        self.notes.value = "\n".join([*key, *report.notes])

    def _fill_table(self, report: Report, titles: list[str]) -> None:
        table = self.table
        table.setColumnCount(len(report.names))
        table.setRowCount(len(report.rows))
        table.setVerticalHeaderLabels([row.label for row in report.rows])
        for column, (name, short) in enumerate(zip(report.names, titles, strict=True)):
            title = QTableWidgetItem(short)
            title.setToolTip(f"<p>{html.escape(name)}</p>")
            table.setHorizontalHeaderItem(column, title)
        for i, row in enumerate(report.rows):
            for column, cell in enumerate(row.cells()):
                item = QTableWidgetItem(cell.replace(" ±", "\n±"))
                item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                table.setItem(i, column, item)
        self._fit_table(lines=1 + any(row.errors for row in report.rows))

    def _fit_table(self, lines: int) -> None:
        """No title or figure is cut short. Columns that do not fit scroll sideways."""
        table, line = self.table, self.fontMetrics().height()
        header, columns = table.horizontalHeader(), range(table.columnCount())
        header.setMinimumSectionSize(0)
        widths = (max(table.sizeHintForColumn(i), header.sectionSizeHint(i)) for i in columns)
        header.setMinimumSectionSize(max(widths))
        table.verticalHeader().setDefaultSectionSize(lines * line + 6)
        height = header.sizeHint().height() + table.verticalHeader().length()
        scroll_bar = line * (len(columns) > 2)
        table.setFixedHeight(height + scroll_bar + 2 * table.frameWidth())
        table.setVisible(bool(table.rowCount()))

    def _draw_curves(self, report: Report, titles: list[str]) -> None:
        self.plot.clear()
        for column, curve in report.curves.items():
            colour = COLOURS[column % len(COLOURS)]
            if column in report.bands:
                add_band(self.plot, curve, report.bands[column], colour)
            pen, name = pg.mkPen(QColor(colour), width=1.5), html.escape(titles[column])
            self.plot.plot(list(curve), pen=pen, name=name, connect="finite")
        edges = [x for i, band in report.bands.items() for x in band_edges(report.curves[i], band)]
        values = [v for curve in (*report.curves.values(), *edges) for v in curve]
        values = list(filter(math.isfinite, values))
        if values:  # The legend gets room above the curves and their bands.
            self.plot.setYRange(min(values), max(values) + 0.2 * (max(values) - min(values)))
        for side, label in zip(("bottom", "left"), report.curve_labels, strict=True):
            self.plot.getAxis(side).setLabel(label)
        self.plot.setVisible(any(len(curve) > 1 for curve in report.curves.values()))
