import pytest
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMessageBox
from scenery import humming, noise, rms

import napari_prdenoise as prd
from napari_prdenoise.models import catalogue
from napari_prdenoise.widgets.denoise.widget import DenoiseWidget
from napari_prdenoise.widgets.finetune.widget import FineTuneWidget

pytestmark = pytest.mark.usefixtures("steps_as_seconds")


def add_pair(viewer, noisy, clean, name="hum"):
    clean = viewer.add_image(clean, name=f"{name} clean")
    return viewer.add_image(noisy, name=name), clean


def test_several_pairs_are_tuned_with_a_plot_and_offered_in_denoise(viewer, dock, finish):
    pairs = [add_pair(viewer, *humming(seed=i), name) for i, name in enumerate(["hum", "buzz"])]
    widget, denoise = dock(FineTuneWidget), dock(DenoiseWidget)
    for widget.noisy.value, widget.clean.value in pairs:
        widget.add_button.native.click()
    widget.button.native.click()
    finish(widget)
    assert "Saved as hum tuned" in widget.progress.status.value
    assert "2. buzz: the reference" in widget.progress.status.value
    assert widget.loss_curve.yData[-1] < widget.loss_curve.yData[0]
    assert widget.score_curve.yData[-1] > widget.score_curve.yData[0] + 1
    assert denoise.settings.model.value == "hum tuned"
    assert "hum tuned" in dock(DenoiseWidget).settings.model.choices


def test_stop_keeps_the_best_so_far(viewer, dock, finish, qtbot):
    add_pair(viewer, *humming())
    widget = dock(FineTuneWidget)
    widget.seconds.value = 10_000
    widget.button.native.click()
    qtbot.waitUntil(lambda: widget.progress.bar.value >= 3, timeout=60_000)
    widget.progress.cancel_button.native.click()
    finish(widget)
    assert 30 <= prd.load_model("hum tuned").variants[0].provenance["steps"] < 1000


def test_shapes_limit_the_region(viewer, dock, finish):
    noisy, clean = humming((128, 400))
    clean[:, :250] = 1000 * noise((128, 250))
    add_pair(viewer, noisy, clean)
    shapes = viewer.add_shapes(ndim=2)
    widget = dock(FineTuneWidget)
    widget.region.value = shapes
    widget.button.native.click()
    assert "Draw a rectangle" in widget.progress.status.value
    shapes.add_rectangles([[-5, 255], [140, 420]])
    widget.button.native.click()
    finish(widget)
    assert "Saved as" in widget.progress.status.value


def test_the_same_layer_twice_is_refused(viewer, dock, finish):
    noisy, _ = add_pair(viewer, *humming())
    widget = dock(FineTuneWidget)
    widget.clean.value = noisy
    widget.button.native.click()
    finish(widget)
    assert "the same" in widget.progress.status.value and widget.button.enabled


def test_denoise_with_a_clean_reference_tunes_first(viewer, dock, finish):
    noisy, clean = add_pair(viewer, *humming())
    widget = dock(DenoiseWidget)
    widget.reference.value = clean
    widget.button.native.click()
    finish(widget)
    result = viewer.layers[-1]
    assert result.metadata["prdenoise"]["model"] == widget.settings.model.value == "hum tuned"
    assert rms(result.data - clean.data) < 0.85 * rms(prd.denoise(noisy.data) - clean.data)
    assert not widget.reference.value


def test_models_are_imported_renamed_exported_and_deleted(
    viewer, dock, finish, answer, monkeypatch, tmp_path
):
    source = tmp_path / "theirs.safetensors"
    saved, denoise = dock(FineTuneWidget).saved, dock(DenoiseWidget)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_, **__: (str(source), ""))
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("Fusion", True))
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    answer(tmp_path / "out.safetensors")

    def press(text):
        saved.buttons[text].native.click()
        finish(saved)
        return denoise.settings.model.choices

    source.write_text("not a model")
    assert press("Import…") == (*catalogue.BUNDLED,)
    assert "not a napari-prdenoise model" in saved.progress.status.value
    prd.load_model("fusion").save(source, overwrite=True)
    assert press("Import…") == (*catalogue.BUNDLED, "theirs")
    assert press("Rename…") == (*catalogue.BUNDLED, "Fusion (2)")
    press("Export…")
    assert (tmp_path / "out.safetensors").read_bytes() == source.read_bytes()
    assert press("Delete…") == (*catalogue.BUNDLED,)
    assert not catalogue.saved_models()
