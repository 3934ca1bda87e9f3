import dask.array as da
import numpy as np
import PIL.Image
import pytest
import tifffile
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QTextDocument
from qtpy.QtWidgets import QFileDialog
from scenery import TINY, humming, noisy_blobs, noisy_photo

from napari_prdenoise.jobs import drain
from napari_prdenoise.widgets.batch import pairs
from napari_prdenoise.widgets.batch.widget import BatchWidget
from napari_prdenoise.widgets.common import Source
from napari_prdenoise.widgets.common.layers import HEADER_KEY
from napari_prdenoise.widgets.common.sources import viewable
from napari_prdenoise.widgets.compare.views import Curtain
from napari_prdenoise.workflows.tasks import Task

LEFT = Qt.MouseButton.LeftButton
STACK = noisy_blobs((3, 2, 32, 40), dtype=np.uint16)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "night").mkdir()
    info = {"axes": "ZCYX", "unit": "um", "spacing": 0.4}
    tifffile.imwrite(folder / "a.tif", STACK, imagej=True, resolution=(4, 4), metadata=info)
    tifffile.imwrite(folder / "b &lt; c.tif", STACK[0, 0])
    (folder / "cut.tif").write_bytes((folder / "a.tif").read_bytes()[:3000])
    (folder / "notes.txt").write_text("notes")
    return folder


@pytest.fixture
def batch(dock, folder, qtbot, monkeypatch):
    """The dock, with the folder chosen and listed."""
    batch = dock(BatchWidget)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
    qtbot.mouseClick(batch.source.button.native, LEFT)
    qtbot.waitUntil(lambda: not batch.listing.busy)
    return batch


@pytest.fixture
def press(batch, qtbot, finish):
    def press():
        qtbot.mouseClick(batch.button.native, LEFT)
        finish(batch)
        return states(batch)

    return press


def states(batch):
    return [batch.files.topLevelItem(i).text(1) for i in range(batch.files.topLevelItemCount())]


def click_row(qtbot, batch, index, click="mouseClick"):
    place = batch.files.visualItemRect(batch.files.topLevelItem(index)).topLeft()
    getattr(qtbot, click)(batch.files.viewport(), LEFT, pos=place + QPoint(9, 5))


def test_a_folder_gives_what_the_command_gives(batch, press, folder, run, qtbot, tmp_path):
    assert states(batch) == ["Waiting"] * 3 + ["Skipped"]
    batch.settings.strength.value = 0.5
    assert press() == ["Done", "Done", "Failed", "Skipped"]
    assert batch.progress.status.value == "2 done, 1 skipped, 1 failed."
    _, text = run("denoise", folder, "-o", tmp_path / "night denoised", "--strength", 0.5)
    assert "0 written, 2 already done, 1 failed" in text

    click_row(qtbot, batch, 0)
    assert "Noise: " in batch.details.value and "Used " in batch.details.value
    tip = QTextDocument()
    tip.setHtml(batch.files.topLevelItem(1).toolTip(0))
    assert tip.toPlainText().startswith("b &lt; c.tif\nNoise: ")

    batch.settings.strength.value = 0
    assert press()[:2] == ["Failed"] * 2
    click_row(qtbot, batch, 0)
    assert "tick Overwrite" in batch.details.value
    batch.overwrite.value = True
    assert press()[:2] == ["Done"] * 2
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "night denoised/a.tif"), STACK)


def test_a_cancelled_batch_resumes(batch, press, gate, qtbot, tmp_path):
    qtbot.mouseClick(batch.button.native, LEFT)
    qtbot.waitUntil(lambda: gate.calls == 1 and "Running" in states(batch), timeout=20_000)
    qtbot.mouseClick(batch.progress.cancel_button.native, LEFT)
    assert (batch.button.text, states(batch)[0]) == ("Resume", "Waiting")
    assert not list(tmp_path.glob("night denoised/*.tif"))
    gate.open.set()
    assert press()[:2] == ["Done"] * 2
    assert press()[:2] == ["Already done"] * 2
    assert "Noise: " in batch.files.rows[0].details
    assert len(list((tmp_path / "night denoised").iterdir())) == 2


def test_numbered_files_are_pointed_out_and_joined(batch, press, qtbot, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    for i in range(5):
        tifffile.imwrite(frames / f"cell_{i + 8}.tif", STACK[0, 0] + i)
    batch.source.text.native.clear()
    press()
    assert "Choose a folder" in batch.progress.status.value
    for name, label, text in [
        ("<b>x", batch.progress.status, "<b>x does not exist"),
        ("frames", batch.hint, "from cell_8.tif to cell_12.tif look like one movie"),
    ]:
        batch.source.text.native.selectAll()
        qtbot.keyClicks(batch.source.text.native, f"{tmp_path / name}\r")
        qtbot.waitUntil(lambda: not batch.listing.busy)
        assert text in label.value and label.visible
    qtbot.mouseClick(batch.movie.native, LEFT, pos=QPoint(6, 8))
    assert press() == ["Done"] and not batch.hint.visible
    assert tifffile.imread(tmp_path / "frames denoised/cell.ome.tif").shape == (5, 32, 40)


@pytest.mark.usefixtures("plugin")
def test_a_double_click_compares_a_result_with_its_source(viewer, batch, press, qtbot):
    press()
    for index, name in [(1, "b &lt; c.tif"), (0, "a.tif")]:
        batch.native.parent().raise_()
        click_row(qtbot, batch, index)
        click_row(qtbot, batch, index, "mouseDClick")
        qtbot.waitUntil(lambda name=name: name in viewer.layers)
        [compare] = (x for x in viewer.window.dock_widgets.values() if x is not batch)
        qtbot.waitUntil(lambda x=compare: not (x.metrics.busy or x._timer.isActive()))
        assert isinstance(compare.active_view, Curtain)
        assert compare.active_view.result.name == f"{name} denoised"
    noisy, result, *helpers = viewer.layers
    assert len(helpers) == 2 and compare.active_view.noisy is noisy
    np.testing.assert_array_equal(noisy.data, STACK)
    assert result.scale.tolist() == [0.4, 1, 0.25, 0.25]
    assert Source.of(result).header().axes == "ZCYX"


def test_the_docks_have_the_same_settings_but_for_the_axes(widget, dock):
    widget.settings.model.value, widget.settings.axes.value = "fusion-fast", "ZYX"
    batch = dock(BatchWidget)
    batch.settings.noise.value = "7, 1e-9"
    widget.settings.spikes.value = "keep"
    for form in (widget.settings, batch.settings):
        settings = form.read("auto")
        assert (settings.model, settings.spikes) == ("fusion-fast", "keep")
        assert settings.noise == (7, 1e-9)
    assert batch.settings.read("auto").axes is None


@pytest.mark.parametrize(
    ("axes", "output", "lazy"),
    [
        ("CZYX", "b.ome.tif", True),
        ("CZYX", "b.ome.zarr", False),
        ("QYXS", "b.ome.zarr", True),
        ("gray and alpha", "b.tif", False),
    ],
)
def test_a_source_and_its_result_are_laid_out_alike(tmp_path, run, monkeypatch, axes, output, lazy):
    monkeypatch.setattr(viewable, "LARGEST_IN_MEMORY", 0 if lazy else 10**9)
    task = Task(tmp_path / ("a.tif" if axes.isupper() else "a.png"), tmp_path / output)
    if axes == "CZYX":
        tifffile.imwrite(task.source, STACK, photometric="minisblack", metadata={"axes": axes})
    elif axes == "QYXS":
        tifffile.imwrite(task.source, noisy_photo()[None, :20, :30])
    else:
        PIL.Image.fromarray(noisy_photo()[:20, :30, :2]).save(task.source)
    assert run("denoise", task.source, "-o", task.output, "--strength", 0, "--model", TINY)[0] == 0
    pair = drain(pairs.read_pair(task, None))
    header = pair.options["metadata"][HEADER_KEY]
    assert isinstance(pair.result, da.Array) == lazy and pair.noisy.shape == header.shape
    np.testing.assert_array_equal(pair.result[1, ::2], pair.noisy[1, ::2])


def test_a_flagged_file_is_written_and_can_be_compared(batch, press, folder, qtbot, plugin):
    (folder / "a.tif").unlink()
    tifffile.imwrite(folder / "b &lt; c.tif", humming((64, 64))[0].astype("f4"))
    for _ in range(2):  # The second run finds it done.
        assert press() == ["Flagged", "Failed", "Skipped"]
        assert batch.files.rows[0].details.startswith("Stripes or a periodic pattern")
    assert batch.progress.status.value == "1 done but flagged, 1 skipped, 1 failed."
    batch.compare(batch.files.rows[0])
    qtbot.waitUntil(lambda: not batch.opening.busy)
    assert "b &lt; c.tif denoised" in batch._viewer.layers
