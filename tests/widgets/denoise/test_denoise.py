import gc
import subprocess
import sys
import weakref

import dask.array as da
import numpy as np
import pytest
import tifffile
from napari.utils.notifications import notification_manager
from qtpy.QtCore import Qt, QThreadPool
from scenery import agreement, counted, noisy_blobs, noisy_photo

import napari_prdenoise as prd
from napari_prdenoise.arrays import regions
from napari_prdenoise.inference import adapters
from napari_prdenoise.widgets.denoise import widget as denoise
from napari_prdenoise.widgets.denoise.layer_picker import SELECTED


@pytest.fixture
def press(qtbot, widget, viewer, finish):
    def press():
        qtbot.mouseClick(widget.button.native, Qt.MouseButton.LeftButton)
        finish(widget)
        return viewer.layers[-1]

    return press


def workers_end(qtbot):
    qtbot.waitUntil(lambda: not QThreadPool.globalInstance().activeThreadCount(), timeout=20_000)


def test_one_press_adds_a_denoised_layer_that_records_its_making(viewer, widget, press, qtbot):
    assert not widget.button.enabled
    source = viewer.add_image(noisy_blobs(dtype=np.uint16), name="cells", metadata={"mine": 1})
    widget.settings.strength.value = 0.8
    result = press()
    np.testing.assert_array_equal(result.data, prd.denoise(source.data, strength=0.8))
    record = result.metadata["prdenoise"]
    assert (result.name, result.metadata["mine"]) == ("cells denoised", 1)
    assert (record["model"], record["strength"], record["source"]) == ("fusion", 0.8, "cells")
    assert source.metadata == {"mine": 1}
    assert widget.layer.value is source
    qtbot.waitUntil(lambda: widget.device_label.value == f"Device: {record['device']}")


@pytest.mark.parametrize("kind", ["stack", "rgb", "rgb16", "additive"])
def test_the_result_lies_on_its_source_and_looks_the_same(viewer, widget, press, kind):
    look = {"colormap": "magma", "gamma": 0.7, "contrast_limits": (30, 180)}
    data, options = {
        "stack": (noisy_blobs((3, 60, 80)), look),
        "additive": (noisy_blobs((3, 60, 80)), look | {"blending": "additive"}),
        "rgb": (np.stack([noisy_photo()] * 3), {"rgb": True}),
        "rgb16": (np.stack([noisy_photo()] * 3) * np.uint16(257), {"rgb": True}),
    }[kind]
    affine = np.eye(4)
    affine[1:3, 1:] = [[0.8, -0.6, 5], [0.6, 0.8, 9]]
    place = {"scale": (2, 0.3, 0.5), "translate": (4, 7, -3), "affine": affine, "units": "um"}
    source = viewer.add_image(data, axis_labels=("z", "y", "x"), **place, **options)
    before = viewer.screenshot(flash=False)
    widget.settings.strength.value = 0
    result = press()
    assert (result.units, result.axis_labels) == (source.units, source.axis_labels)
    assert result.metadata["prdenoise"]["axes"].startswith("ZYX")
    assert result.dtype == (np.uint8 if kind == "rgb" else np.float32)
    np.testing.assert_allclose(viewer.screenshot(flash=False), before, atol=1)
    source.visible = False
    np.testing.assert_allclose(viewer.screenshot(flash=False), before, atol=1)


def test_axes_come_from_the_file_unless_the_user_gives_them(viewer, widget, press, tmp_path):
    stack = noisy_blobs((2, 3, 40, 50), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    viewer.open(tmp_path / "a.tif")
    assert press().metadata["prdenoise"]["axes"] == "TCYX"
    (tmp_path / "a.tif").unlink()
    assert press().metadata["prdenoise"]["axes"] == "QQYX"
    widget.settings.axes.value = "zcyx"
    assert press().metadata["prdenoise"]["axes"] == "ZCYX"
    widget.settings.axes.value = "YX"
    press()
    assert "do not fit" in widget.progress.status.value
    assert len(viewer.layers) == 4


def test_all_selected_layers_in_one_press(viewer, widget, press):
    layers = [viewer.add_image(noisy_blobs(seed=i), name=name) for i, name in enumerate("abc")]
    viewer.layers.selection = layers[::2]
    assert widget.layer.value == SELECTED
    press()
    assert [layer.name for layer in viewer.layers[3:]] == ["a denoised", "c denoised"]
    np.testing.assert_array_equal(viewer.layers[-1].data, prd.denoise(layers[2].data))


def test_a_denoised_channel_takes_its_sources_place_in_a_composite(viewer, widget, press):
    channels = viewer.add_image(noisy_blobs((2, 96, 96)), channel_axis=0)
    before = viewer.screenshot(flash=False).mean((0, 1))
    for widget.layer.value in (channels[0], channels[1], channels[1]):
        press()
        np.testing.assert_allclose(viewer.screenshot(flash=False).mean((0, 1)), before, atol=2)
    assert len(viewer.layers) == 5


def test_a_lazy_multiscale_layer_is_denoised_at_full_resolution(viewer, press):
    image = noisy_blobs((2, 600, 130))
    viewer.add_image([da.from_array(image[:, ::n, ::n], 100) for n in (1, 2)], multiscale=True)
    result = press()
    assert result.multiscale
    assert agreement(result.data[0], prd.denoise(image)) > 70


def test_a_layer_chunked_along_time_is_not_decoded_for_each_plane(viewer, press, monkeypatch):
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 32 * 32)
    movie, decoded = counted(noisy_blobs((12, 32, 32)), (12, 16, 16))
    viewer.add_image(movie, contrast_limits=(0, 255), visible=False, cache=False)
    decoded.clear()
    assert "denoised" in press().name
    assert sum(decoded) <= 2 * movie.size


@pytest.mark.parametrize("shape", [(2, 600, 40), (600, 40, 2)])
def test_a_result_too_large_for_memory_streams_to_where_the_user_says(
    viewer, widget, press, answer, monkeypatch, tmp_path, shape
):
    monkeypatch.setattr(denoise, "fits_in_memory", lambda *_: False)
    source = viewer.add_image(da.from_array(noisy_blobs(shape)))
    answer(None)
    assert press() is source
    assert "too large for memory" in widget.progress.status.value
    answer(tmp_path / "big.ome.zarr")
    result = press()
    assert result.multiscale and isinstance(result.data[0], da.Array)
    assert agreement(result.data[0], prd.denoise(noisy_blobs(shape))) > 70
    assert [path.name for path in tmp_path.glob("*zarr*")] == ["big.ome.zarr"]


def test_saving_keeps_the_files_calibration_unless_the_layer_has_its_own(
    viewer, widget, press, answer, finish, tmp_path
):
    info = {"axes": "TYX", "unit": "um", "finterval": 3}
    tifffile.imwrite(
        tmp_path / "a.tif", noisy_blobs((2, 40, 50)), imagej=True, resolution=(4, 4), metadata=info
    )
    viewer.open(tmp_path / "a.tif")
    result = press()
    answer(tmp_path / "b.tif")
    result.scale = (4, 2, 2)  # Without units, this is only for display.
    for resolution, unit in [((4, 4), "micron"), ((0.02, 0.02), "nm")]:
        widget.save_button.native.click()
        finish(widget)
        with tifffile.TiffFile(tmp_path / "b.tif") as tiff:
            np.testing.assert_array_equal(tiff.asarray(), result.data)
            assert (tiff.series[0].axes, tiff.imagej_metadata["finterval"]) == ("TYX", 3)
            assert (tiff.pages[0].resolution, tiff.imagej_metadata["unit"]) == (resolution, unit)
            assert str(tmp_path) not in tiff.imagej_metadata["Info"]
        for layer in viewer.layers:
            layer.scale, layer.units = (1, 50, 50), ("pixel", "nm", "nm")


@pytest.mark.parametrize("action", ["cancel", "delete", "undock"])
def test_stopping_a_run_leaves_nothing_behind(viewer, widget, gate, qtbot, action):
    viewer.add_image(noisy_blobs((6, 600, 600)))
    widget.button.native.click()
    qtbot.waitUntil(lambda: gate.calls == 1, timeout=20_000)
    assert not widget.button.enabled
    [output] = [
        weakref.ref(array)
        for frame in sys._current_frames().values()
        for outer in stack_of(frame)
        if outer.f_code.co_name == "_denoise_layer"
        for array in outer.f_locals["arrays"]
    ]
    {
        "cancel": widget.progress.cancel_button.native.click,
        "delete": viewer.layers.pop,
        "undock": lambda: viewer.window.remove_dock_widget(widget.native),
    }[action]()
    gate.open.set()
    workers_end(qtbot)
    qtbot.wait(20)
    gc.collect()
    assert gate.calls == 1
    assert output() is None
    assert not any("denoised" in layer.name for layer in viewer.layers)


def stack_of(frame):
    while frame:
        yield frame
        frame = frame.f_back


def test_cancel_then_run_again(viewer, widget, gate, qtbot, press):
    viewer.add_image(noisy_blobs())
    widget.button.native.click()
    qtbot.waitUntil(lambda: gate.calls == 1, timeout=20_000)
    widget.progress.cancel_button.native.click()
    gate.open.set()
    press()
    workers_end(qtbot)
    qtbot.wait(20)
    assert len(viewer.layers) == 2


def test_a_torch_error_is_notified_and_the_button_works_again(viewer, widget, press, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("<b>kernel</b> failed")

    viewer.add_image(noisy_blobs())
    with monkeypatch.context() as patch:
        patch.setattr(adapters, "predict_noise", fail)
        press()
    assert "kernel" in notification_manager.records[-1].message
    assert widget.progress.status.value == "RuntimeError: <b>kernel</b> failed"
    assert widget.progress.status.native.textFormat() == Qt.TextFormat.PlainText
    assert "denoised" in press().name


@pytest.mark.numerical
def test_real_files(viewer, widget, press, data_folder):
    widget.settings.spikes.value = (
        "keep"  # One file has a hot pixel that holds 3 % of its intensity.
    )
    for path in sorted((data_folder / "files").iterdir()):
        [source] = viewer.open(path)
        result = press()
        with tifffile.TiffFile(path) as tiff:
            assert result.metadata["prdenoise"]["axes"] == tiff.series[0].axes
        assert result.data.mean(dtype=float) == pytest.approx(
            source.data.mean(dtype=float), rel=0.01
        )
        roughness = [
            np.abs(np.diff(x.data.astype(float), axis=-2)).mean() for x in (result, source)
        ]
        clean = "warning" in result.metadata["prdenoise"]
        assert roughness[0] < roughness[1] or (clean and roughness[0] == roughness[1])


REAL_APP = """
import sys, threading
from qtpy.QtCore import QThreadPool, QTimer
from qtpy.QtWidgets import QApplication
import napari, numpy as np

def watch(event, arguments):
    if event == "import" and arguments[0] == "torch":
        print("torch in main thread:", threading.current_thread() is threading.main_thread())
sys.addaudithook(watch)

from napari_prdenoise.widgets.demo import open_demo
viewer = open_demo()
[widget] = viewer.window.dock_widgets.values()

steps = []

def close_mid_run(_):
    print(viewer.layers[-1].name)
    viewer.add_image(np.broadcast_to(viewer.layers[1].data, (500, 512, 512, 3)))
    widget.progress.job.progressed.connect(lambda step: (steps or CLOSE, steps.append(step)))
    widget.run()

widget.progress.job.succeeded.connect(close_mid_run)
app, pool = QApplication.instance(), QThreadPool.globalInstance()
app.setQuitOnLastWindowClosed(False)
timer = QTimer(interval=20, timeout=lambda: steps and not pool.activeThreadCount() and app.quit())
timer.start()
app.exec()
print("stopped early:", steps[-1].done < steps[-1].total / 10)
"""


@pytest.mark.parametrize("close", ["viewer.close()", "viewer.window._qt_window.close()"])
def test_the_demo_loads_torch_in_the_background_and_closes_cleanly_mid_run(close):
    done = subprocess.run(
        [sys.executable, "-c", REAL_APP.replace("CLOSE", close)],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr
    assert "Error" not in done.stderr and "Traceback" not in done.stderr
    # napari itself prints a warning against PyQt5.
    assert [line for line in done.stdout.splitlines() if "PyQt5" not in line] == [
        "torch in main thread: False",
        "tissue (simulated noise) denoised",
        "stopped early: True",
    ]
