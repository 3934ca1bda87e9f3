"""The overlay, the band, sums and traces, and the methods text."""

import csv

import numpy as np
import pyqtgraph as pg
import pytest
from napari.utils.notifications import notification_manager
from qtpy.QtWidgets import QApplication
from scenery import blobs, noise, noisy_blobs, noisy_photo

from napari_prdenoise.widgets.compare.jobs import Scope
from napari_prdenoise.widgets.compare.widget import NO_VIEW, CompareWidget

CLEAN = np.stack([blobs((64, 80))] * 4)
MOVIE = (CLEAN + noise(CLEAN.shape, 10)).astype("f4")


def bands(widget):
    return [x for x in widget.metrics.view.plot.items() if isinstance(x, pg.FillBetweenItem)]


def test_suspect_places_are_tinted_while_they_are_wanted(viewer, dock, settle):
    spoilt, place = CLEAN.copy(), {"scale": (2, 0.5, 0.5), "translate": (4, 10, 20)}
    spoilt[2, 20:26, 50:56] += 60
    noisy, result = viewer.add_image(MOVIE, **place), viewer.add_image(spoilt, **place)
    viewer.dims.set_current_step(0, 2)
    widget = dock(CompareWidget)
    assert settle(widget, noisy=noisy, result=result)["Suspect, %"][1] > 0
    assert "does not support" in widget.metrics.view.verdict.value
    overlay = viewer.layers[-1]
    assert overlay is widget.overlay and overlay not in widget.result.choices
    assert overlay.get_value(noisy.data_to_world((2, 23, 53)), world=True) == 1
    assert overlay.get_value(noisy.data_to_world((2, 40, 20)), world=True) == 0

    for view, shown in (("Side by side", False), (NO_VIEW, True)):
        settle(widget, view=view)
        assert (viewer.layers[-1].name == "Suspect places") == shown
    for ticked in (False, True):
        widget.metrics.overlay.value = ticked
        settle(widget)
        assert len(viewer.layers) == 2 + ticked
    for plane, count in ((1, 2), (2, 3)):
        viewer.dims.set_current_step(0, plane)
        settle(widget)
        assert len(viewer.layers) == count
    viewer.window.remove_dock_widget(widget.native)
    settle(widget)
    assert list(viewer.layers) == [noisy, result]


@pytest.mark.parametrize("image", [MOVIE[0], noisy_photo()[:64, :80]], ids=["gray", "rgb"])
def test_a_map_gives_a_gain_and_a_band_and_is_never_compared(viewer, dock, denoised, settle, image):
    source, errors = denoised(image, uncertainty=True)
    widget, result = dock(CompareWidget), viewer.layers[1]
    figures = settle(widget)
    assert widget.noisy.choices == widget.result.choices == (source, result)
    assert (widget.noisy.value, widget.result.value) == (source, result)
    expected = 20 * np.log10(figures["Noise, RMS"][0] / np.sqrt(np.mean(errors.data**2)))
    assert figures["Est. gain, dB"][1] == pytest.approx(expected, abs=0.5)

    widget.metrics.methods_button.native.click()
    assert 'the model "fusion"' in QApplication.clipboard().text()

    viewer.add_shapes([[[30, 4], [30, 60]]], shape_type="line")
    settle(widget, scope=Scope.LINE)
    np.testing.assert_allclose(widget.metrics.report.bands[1], errors.data[30, 4:61], rtol=1e-5)
    assert len(bands(widget)) == 1


def test_sums_and_traces_of_drawn_and_painted_regions(
    viewer, dock, denoised, settle, answer, tmp_path
):
    _, result = denoised(MOVIE, axis_labels=("t", "y", "x"))
    viewer.dims.set_current_step(0, 1)
    widget = dock(CompareWidget)
    assert settle(widget, scope=Scope.SUMS) is None
    viewer.layers.selection.active.add_rectangles([[9.5, 19.5], [19.5, 39.5]])
    expected = [x[1, 10:20, 20:40].sum() for x in (MOVIE, result.data)]
    assert settle(widget)["Region 1"] == pytest.approx(expected)
    assert "± " in widget.metrics.view.table.item(0, 1).text()

    labels = viewer.add_labels(np.zeros(MOVIE.shape, "u1"))
    labels.brush_size, labels.selected_label = 8, 5
    labels.paint((1, 30, 30), 5)
    labels.paint((1, 50, 60), 2)
    settle(widget, scope=Scope.TRACES)
    report, painted = widget.metrics.report, labels.data[1] == 5
    assert report.curves[1] == pytest.approx(result.data[:, painted].sum(1))
    assert len(bands(widget)) == 2
    low, high = widget.metrics.view.plot.viewRange()[1]
    reach = 2 * np.array(report.bands[0])
    assert low <= min(report.curves[0] - reach) and max(report.curves[0] + reach) < high
    viewer.dims.set_current_step(0, 3)
    settle(widget)
    assert widget.metrics.report is report

    answer(tmp_path / "a.csv")
    widget.metrics.csv_button.native.click()
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 2 * 2 * 4 and rows[8]["Methods"] == report.methods[1]


def test_spots_are_tried_on_the_plane_and_long_names_get_a_key(viewer, dock, denoised, settle):
    _, result = denoised(noisy_blobs((64, 64)))
    result.name = "an entirely different and very long name for the result of run 12"
    widget = dock(CompareWidget)
    assert settle(widget, scope=Scope.SPOTS)["5 x noise, %"][1] > 70
    view = widget.metrics.view
    assert view.table.horizontalHeaderItem(1).text() == "result"
    assert "result = an entirely" in view.notes.value and "of run 12" in view.notes.value


def test_traces_neither_interrupt_work_on_a_still_nor_hide_its_checks(
    viewer, dock, denoised, settle
):
    denoised(MOVIE[0])
    widget, notified = dock(CompareWidget), len(notification_manager.records)
    settle(widget, scope=Scope.TRACES)
    viewer.layers.selection.active.add_rectangles([[9.5, 19.5], [19.5, 39.5]])
    settle(widget)
    assert "no time axis" in widget.metrics.progress.status.value
    assert len(notification_manager.records) == notified
    viewer.layers.remove("Measured")
    denoised(MOVIE[1], name="next")
    assert "Suspect, %" in settle(widget) and widget.metrics.scope.value == Scope.PLANE


def test_a_view_makes_way_for_a_map_that_is_turned_on(viewer, dock, denoised, settle):
    _, errors = denoised(MOVIE[0], uncertainty=True)
    widget = dock(CompareWidget)
    settle(widget, view="Curtain")
    errors.visible = True
    settle(widget)
    assert widget.active_view is None and errors.visible and viewer.layers[-1] is errors
    for view in ("Curtain", "Flip"):
        settle(widget, view=view)
        assert widget.view.value == view and not errors.visible
