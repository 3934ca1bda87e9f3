import csv

import dask.array as da
import numpy as np
import PIL.Image
import pytest
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication
from scenery import blobs, noisy_blobs, noisy_photo

import napari_prdenoise as prd
from napari_prdenoise.widgets.compare import jobs
from napari_prdenoise.widgets.compare.jobs import Scope
from napari_prdenoise.widgets.compare.views import VIEWS
from napari_prdenoise.widgets.compare.widget import NO_VIEW, CompareWidget
from napari_prdenoise.widgets.denoise.widget import DenoiseWidget

STACK, CLEAN = noisy_blobs((3, 96, 120)), blobs((3, 96, 120))
LARGE = noisy_blobs((520, 1100))
KINDS = {
    "stack": (STACK, {"scale": (3, 0.5, 0.5), "units": "um"}),
    "rgb": (noisy_photo(), {}),
    "multiscale": ([da.from_array(LARGE[::n, ::n]) for n in (1, 4)], {"contrast_limits": (0, 255)}),
}


def state(viewer):
    layers = [(x.name, x.visible, getattr(x, "contrast_limits", None)) for x in viewer.layers]
    canvas, camera = viewer.canvas, viewer.scene.camera
    return {
        "layers": layers,
        "selected": {layer.name for layer in viewer.layers.selection},
        "grid": canvas.grid.model_dump(),
        "text": (canvas.overlays["text"].text, canvas.overlays["text"].visible),
        "camera": np.round([*camera.center, camera.zoom, camera.mouse_pan], 4).tolist(),
        "point": viewer.dims.point[:-2],
        "bindings": (dict(viewer.keymap), list(viewer.mouse_drag_callbacks)),
    }


def roughness(viewer):
    """Of the canvas, left and right of its middle."""
    picture = viewer.screenshot(flash=False)[..., 1].astype(float)
    y, x = np.array(picture.shape) // 2
    return [
        np.abs(np.diff(picture[y - 90 : y + 90, a : a + 120], axis=0)).mean()
        for a in (x - 140, x + 20)
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_each_view_shows_what_it_says_and_puts_the_viewer_back(viewer, dock, denoised, qtbot, kind):
    data, options = KINDS[kind]
    source, result = denoised(data, **options)
    viewer.add_image(np.ones((20, 20)), name="unrelated", units=source.units[-2:])
    viewer.add_points([[5, 5]], units=source.units[-2:])
    result.contrast_limits = (5, 250)
    widget = dock(CompareWidget)
    qtbot.wait(50)
    viewer.reset_view()
    assert (widget.noisy.value, widget.result.value) == (source, result)
    before = state(viewer)
    full = [np.asarray(x.data[0] if x.multiscale else x.data, np.float32) for x in (source, result)]
    for name in VIEWS:
        widget.view.value = name
        qtbot.waitUntil(lambda name=name: isinstance(widget.active_view, VIEWS[name]))
        view, shown = widget.active_view, [x.name for x in viewer.layers if x.visible]
        assert "unrelated" not in shown
        qtbot.wait(50)
        assert state(viewer)["camera"] == pytest.approx(before["camera"], abs=0.01)
        if name in ("Side by side", "Curtain"):
            left, right = roughness(viewer)
            assert left > 1.3 * right
        if name == "Side by side":
            assert shown == ["Noisy: cells", "Result: cells denoised"]
            assert all(pane.name_overlay.visible for pane in view.panes)
            result.contrast_limits = (30, 99)
            assert [pane.contrast_limits for pane in view.panes] == [[30, 99]] * 2
        if name == "Flip":
            smooth = roughness(viewer)[0]
            qtbot.keyClick(viewer.window._qt_viewer.canvas.native, Qt.Key.Key_B)
            assert source.visible and not result.visible
            assert roughness(viewer)[0] > 1.3 * smooth
        if name == "Residual":
            removed = (full[0] - full[1]).mean(-1) if source.rgb else full[0] - full[1]
            np.testing.assert_allclose(
                view.layer.data[0] if source.multiscale else view.layer.data, removed
            )
            assert view.layer.contrast_limits[0] == -view.layer.contrast_limits[1]
        widget.view.value = NO_VIEW
        qtbot.waitUntil(lambda: widget.active_view is None)
        assert state(viewer) == before, name


def test_two_of_our_widgets_share_tabs_and_leave_the_window_its_size(viewer, dock, qtbot):
    window = viewer.window._qt_window
    first, size = dock(DenoiseWidget), window.size()
    second = dock(CompareWidget)
    qtbot.wait(50)
    assert window.tabifiedDockWidgets(first.native.parent()) == [second.native.parent()]
    assert not second.native.visibleRegion().isEmpty() and window.size() == size


def test_a_new_layer_ends_the_side_by_side_view(viewer, dock, denoised, settle):
    denoised(STACK)
    widget = dock(CompareWidget)
    settle(widget, view="Side by side")
    new = viewer.add_image(CLEAN)
    settle(widget)
    assert widget.active_view is None and new.visible and not viewer.canvas.grid.enabled


def test_the_curtain_is_dragged_by_its_line_and_the_canvas_pans_elsewhere(
    viewer, dock, denoised, settle, qtbot
):
    source, result = denoised(STACK)
    widget = dock(CompareWidget)
    settle(widget, view="Curtain")
    viewer.reset_view()
    canvas, camera = viewer.window._qt_viewer.canvas.native, viewer.scene.camera

    def drag(start, end):
        middle = canvas.rect().center()
        qtbot.mousePress(canvas, Qt.MouseButton.LeftButton, pos=middle + QPoint(start, 0))
        for x in np.linspace(start, end, 5).astype(int):
            # Under Qt 5, qtbot's own moves do not say that the button is down.
            place, plain = QPointF(middle + QPoint(x, 0)), Qt.KeyboardModifier.NoModifier
            buttons = Qt.MouseButton.NoButton, Qt.MouseButton.LeftButton
            move = QMouseEvent(QEvent.Type.MouseMove, place, place, *buttons, plain)
            QApplication.sendEvent(canvas, move)
            qtbot.wait(25)
        qtbot.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=middle + QPoint(end, 0))

    centre = camera.center
    drag(0, 100)
    assert camera.center == centre
    column = round(widget.active_view.position * 120)
    assert column == pytest.approx(60 + 100 / camera.zoom, abs=1.5)
    expected = np.concatenate([source.data[..., :column], result.data[..., column:]], -1)
    np.testing.assert_array_equal(widget.active_view.layer.data, expected)
    drag(-100, -150)
    assert camera.center != centre
    assert round(widget.active_view.position * 120) == column


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("ending", ["delete", "undock", "clear"])
def test_a_view_ends_with_its_layers_or_its_dock(
    viewer, dock, denoised, settle, qtbot, view, ending
):
    source, result = denoised(STACK[0])
    widget = dock(CompareWidget)
    settle(widget, view=view)
    {
        "delete": lambda: viewer.layers.remove(result),
        "undock": lambda: viewer.window.remove_dock_widget(widget.native),
        "clear": viewer.layers.clear,
    }[ending]()
    qtbot.waitUntil(lambda: widget.active_view is None)
    assert len(viewer.layers) == {"delete": 1, "undock": 2, "clear": 0}[ending]
    assert source.visible and not viewer.canvas.grid.enabled


def test_scores_follow_the_slider_the_scope_and_new_results(viewer, dock, denoised, settle, finish):
    clean = viewer.add_image(CLEAN, name="clean")
    source, result = denoised(STACK)
    widget = dock(CompareWidget)
    assert not any("PSNR" in label for label in settle(widget))
    assert "found nothing wrong" in widget.metrics.view.verdict.value

    for plane in (0, 2):
        viewer.dims.set_current_step(0, plane)
        expected = [prd.measure(x.data[plane], CLEAN[plane]) for x in (source, result)]
        figures = settle(widget, reference=clean)
        assert figures["PSNR, dB"] == [scores.psnr for scores in expected]
        assert figures["Range"][0] == np.ptp(CLEAN[plane])
    assert widget.metrics.view.table.item(0, 1).text() == f"{expected[1].psnr:.2f}"

    assert settle(widget, scope=Scope.STACK)["SSIM"][1] == prd.measure(result.data, CLEAN).ssim
    assert [len(curve.yData) for curve in widget.metrics.view.plot.listDataItems()] == [3, 3]

    denoise = dock(DenoiseWidget)
    denoise.layer.value, denoise.settings.strength.value = source, 0.5
    denoise.run()
    finish(denoise)
    noisy, half, full = settle(widget)["PSNR, dB"]
    assert widget.result.value is viewer.layers[-1]
    assert noisy < half < full


def test_a_reference_at_another_exposure_leads_with_matched_scores(viewer, dock, denoised, settle):
    bright = viewer.add_image(8 * CLEAN + 500)
    source, _ = denoised(STACK)
    widget = dock(CompareWidget)
    figures = settle(widget, reference=bright, view="Side by side")
    assert list(figures)[:3] == ["SI-PSNR, dB", "Matched SSIM", "Matched FSIM"]
    assert "another exposure" in widget.metrics.view.notes.value
    limits = [pane.contrast_limits for pane in widget.active_view.panes]
    assert limits == [source.contrast_limits] * 2 + [bright.contrast_limits]


def test_a_drawn_region_and_a_line(viewer, dock, denoised, settle):
    place = {"scale": (1, 2, 2), "translate": (0, 10, 0)}
    clean = viewer.add_image(CLEAN, **place)
    _, result = denoised(STACK, **place)
    widget = dock(CompareWidget)
    assert settle(widget, reference=clean, scope=Scope.REGION) is None
    shapes = viewer.layers.selection.active
    assert shapes.mode == "add_rectangle"

    shapes.add_rectangles([[24.5, 9.5], [64.5, 59.5]])
    window = np.s_[1, 20:60, 10:60]
    assert settle(widget)["PSNR, dB"][1] == pytest.approx(
        prd.measure(result.data[window], CLEAN[window]).psnr
    )

    shapes.add_lines([[35, 4], [35, 100]])
    settle(widget, scope=Scope.LINE)
    for curve, image in zip(
        widget.metrics.report.curves.values(), (STACK, result.data, CLEAN), strict=True
    ):
        np.testing.assert_allclose(curve, image[1, 30, 4:101], rtol=1e-6)


def test_exports_keep_names_as_text(viewer, dock, denoised, settle, answer, tmp_path):
    denoised(STACK, name="=1+1 <b>x</b>")
    widget = dock(CompareWidget)
    settle(widget, scope=Scope.STACK)
    assert "&lt;b&gt;x" in widget.metrics.view.table.horizontalHeaderItem(0).toolTip()
    answer(tmp_path / "a.csv")
    widget.metrics.csv_button.native.click()
    rows = list(csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert rows[0][1] == "'=1+1 <b>x</b>"
    assert rows[-1][0] == "Removed, RMS; plane 2" and float(rows[-1][2]) == pytest.approx(
        10, rel=0.1
    )

    answer(tmp_path / "a.png")
    widget.metrics.png_button.native.click()
    settle(widget)
    with PIL.Image.open(tmp_path / "a.png") as picture:
        steps = np.abs(np.diff(np.asarray(picture, float)[30:], axis=0))
    assert steps[:, :100].mean() > 1.5 * steps[:, -100:].mean()


def test_a_very_large_plane_is_measured_in_its_middle(viewer, dock, denoised, settle, monkeypatch):
    monkeypatch.setattr(jobs, "LARGEST_SIDE", 40)
    clean = viewer.add_image(CLEAN[0])
    denoised(STACK[0])
    widget, window = dock(CompareWidget), np.s_[0, 28:68, 40:80]
    expected = prd.measure(STACK[window], CLEAN[window]).psnr
    assert settle(widget, reference=clean)["PSNR, dB"][0] == expected
    assert "its middle" in widget.metrics.view.notes.value


def test_layers_that_cannot_be_compared_say_why(viewer, dock, settle):
    widget = dock(CompareWidget)
    assert "Denoise a layer first" in widget.hint.value
    small, large = viewer.add_image(blobs((9, 9))), viewer.add_image(blobs())
    assert settle(widget, noisy=small, result=large, view="Curtain") is None
    assert "differ in shape" in widget.hint.value and widget.active_view is None
