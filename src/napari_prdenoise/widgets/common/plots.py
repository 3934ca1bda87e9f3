"""Plots that suit both of napari's themes."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg

# These can be told apart on dark and light grounds, and with any colour vision.
COLOURS = ("#909090", "#e68a00", "#2f9be0", "#00a878", "#cc79a7")
INK = "#808080"


def plot_widget(height: int, bottom: str = "", left: str = "") -> pg.PlotWidget:
    """An empty plot of a fixed height, with these axis labels, that ignores the mouse."""
    plot = pg.PlotWidget(background=None, enableMenu=False)
    plot.setStyleSheet("background: transparent")
    plot.setFixedHeight(height)
    plot.setMouseEnabled(False, False)
    plot.hideButtons()
    for side, label in {"bottom": bottom, "left": left}.items():
        axis = plot.getAxis(side)
        axis.enableAutoSIPrefix(False)
        axis.setLabel(label)
        axis.setPen(INK)
        axis.setTextPen(INK)
    return plot


def band_edges(values: Sequence[float], errors: Sequence[float]) -> list[np.ndarray]:
    """Two errors below a curve, and two above it."""
    return [values + np.multiply(times, errors) for times in (-2, 2)]


def add_band(
    plot: pg.PlotWidget, values: Sequence[float], errors: Sequence[float], colour: str
) -> None:
    """Shade two errors on either side of a curve, in each stretch where both are known."""
    low, high = band_edges(values, errors)
    tint, known = pg.mkColor(colour), np.flatnonzero(np.isfinite(low))
    tint.setAlpha(90)
    for x in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        edges = (pg.PlotCurveItem(x, y[x]) for y in (low, high))
        plot.addItem(pg.FillBetweenItem(*edges, brush=tint))
