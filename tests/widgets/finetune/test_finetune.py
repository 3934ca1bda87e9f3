import numpy as np
import pytest
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMessageBox
from scenery import humming, noise, rms

import napari_prdenoise as prd
from napari_prdenoise.models import catalogue
from napari_prdenoise.widgets.denoise import jobs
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


def test_it_says_why_its_button_is_off(viewer, dock):
    widget = dock(FineTuneWidget)
    assert not widget.button.enabled and "Open a noisy image" in widget.reason.value
    noisy = viewer.add_image(humming()[0])
    assert widget.button.enabled and not widget.reason.value
    widget.clean.value = noisy
    assert not widget.button.enabled and "the same layer" in widget.reason.value
    small = viewer.add_image(noise((64, 64)))
    widget.noisy.value, widget.clean.value = noisy, small
    assert not widget.button.enabled and "differ in shape" in widget.reason.value


def test_layers_go_in_their_boxes_by_their_noise(viewer, dock, qtbot):
    noisy, clean = humming()
    layers = viewer.add_image(noisy), viewer.add_image(40 * clean + 900)
    widget = dock(FineTuneWidget)
    qtbot.waitUntil(lambda: (widget.noisy.value, widget.clean.value) == layers, timeout=20_000)
    other = viewer.add_image(humming(seed=9)[0])
    qtbot.waitUntil(lambda: (widget.noisy.value, widget.clean.value) == (other, False))


def half_empty():
    noisy, clean = humming((128, 192))
    noisy[:, 120:] += 20 - clean[:, 120:]
    clean[:, 120:] = 20
    return noisy, clean


def test_a_drawn_region_is_a_blank(viewer, dock, finish):
    viewer.add_image(half_empty()[0], name="hum")
    shapes = viewer.add_shapes([[[0, 124], [127, 190]]])
    widget = dock(FineTuneWidget)
    widget.blank.value, widget.seconds.value = shapes, 2
    widget.button.native.click()
    finish(widget)
    assert "Saved as hum tuned" in widget.progress.status.value
    assert "taken from the blank" in widget.progress.status.value


def test_denoise_offers_one_press_that_needs_no_reference(viewer, dock, finish, monkeypatch, qtbot):
    monkeypatch.setattr(jobs, "TUNING_SECONDS", 2)
    noisy, clean = half_empty()
    layer = viewer.add_image(noisy, name="hum", scale=(2, 2), translate=(5, 7))
    widget = dock(DenoiseWidget)
    qtbot.waitUntil(lambda: widget.button.visible)
    assert not widget.tune_button.visible
    widget.button.native.click()
    finish(widget)
    assert widget.tune_button.visible and "pattern are left in" in widget.tune_reason.value
    del viewer.layers["hum denoised"]
    widget.tune_button.native.click()
    finish(widget)
    assert "It filters out interference" in widget.progress.status.value
    [result] = (x for x in viewer.layers if "prdenoise" in x.metadata)
    assert rms(result.data - clean) < 0.2 * rms(noisy - clean)
    empty = viewer.layers["hum taken as empty"]
    corners = np.array([layer.world_to_data(empty.data_to_world(x)) for x in empty.data[0]])
    assert corners[:, 1].min() >= 120 and not widget.tune_button.visible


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
