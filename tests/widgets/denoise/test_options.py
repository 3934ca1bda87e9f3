"""The Denoise widget's controls that only some layers and models have."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QRadioButton
from scenery import agreement, blobs, noise, noisy_blobs, noisy_photo, rms

import napari_prdenoise as prd

STACK = (blobs((64, 72)) + noise((3, 4, 64, 72), 30)).astype(np.float32)


@pytest.fixture
def choices(qtbot, widget):
    def choices():
        qtbot.waitUntil(lambda: not widget.neighbours.job.busy)
        qtbot.wait(20)
        buttons = widget.neighbours.native.findChildren(QRadioButton)
        return {button.text(): button for button in buttons if button.isVisible()}

    return choices


@pytest.mark.parametrize(
    ("labels", "offered", "first", "second"),
    [
        (("time", "z", "y", "x"), ["Auto", "T", "Z", "None"], ("Z", "Z"), ("T", "T")),
        (None, ["Auto", "3 planes", "4 planes", "None"], ("None", None), ("3 planes", "T")),
    ],
)
def test_the_axis_of_neighbours_is_shown_and_changed_in_one_click(
    viewer, widget, choices, finish, qtbot, labels, offered, first, second
):
    viewer.add_image(STACK, axis_labels=labels)
    assert list(choices()) == offered
    assert choices()["Auto"].isChecked()
    for name, context in (first, second):
        qtbot.mouseClick(choices()[name], Qt.MouseButton.LeftButton, pos=QPoint(6, 8))
        widget.run()
        finish(widget)
        expected = prd.denoise(STACK, axes="TZYX", context=context)
        np.testing.assert_array_equal(viewer.layers[-1].data, expected)
    assert f"along {'time' if labels else 'the axis of 3 planes'}" in widget.progress.status.value


def test_there_is_no_choice_for_a_plane_or_a_model_without_neighbours(viewer, widget, choices):
    viewer.add_image(STACK[0, 0])
    assert not choices()
    viewer.add_image(STACK[0], axis_labels="zyx")
    choices()["None"].click()
    widget.settings.model.value = "fusion-paper"
    assert not choices() and widget.neighbours.context == "auto"


def test_the_buttons_follow_the_labels_and_keep_a_choice(viewer, widget, choices):
    layer = viewer.add_image(STACK)
    assert choices()["Auto"].isChecked()
    layer.axis_labels = "t", "c", "y", "x"
    assert list(choices()) == ["Auto", "T", "None"] and choices()["Auto"].isChecked()
    choices()["None"].click()
    for model in ("fusion-paper", "fusion"):
        widget.settings.model.value = model
        choices()
    for axes in ("T", "TZYX"):
        widget.settings.axes.value = axes
        choices()
    assert choices()["None"].isChecked() and widget.neighbours.context is None


def test_deleting_a_layer_leaves_the_next_one_its_own_axis(viewer, widget, choices):
    viewer.add_image(STACK, axis_labels="tzyx")
    viewer.add_image(STACK[0], axis_labels="tyx")
    choices()["T"].click()
    viewer.layers.remove_selected()
    assert choices()["Auto"].isChecked() and widget.neighbours.context == "auto"


def test_unlike_layers_are_offered_no_particular_axis(viewer, widget, choices):
    viewer.add_image(STACK[0], axis_labels="zyx")
    viewer.add_image(STACK[0, 0])
    viewer.layers.select_all()
    assert list(choices()) == ["Auto", "None"]


def test_the_noise_and_hot_pixels_are_shown_and_can_be_overridden(viewer, widget, finish):
    image = noisy_blobs()
    image[20, 30] = 5000
    viewer.add_image(image)
    widget.run()
    finish(widget)
    [level] = viewer.layers[-1].metadata["prdenoise"]["noise"]
    assert level == pytest.approx(10, rel=0.05)
    assert (
        f"Noise: {level:g} (measured).\nRemoved hot or dead pixels: 1."
        in widget.progress.status.value
    )
    widget.settings.noise.value = "4,5"
    widget.run()
    assert "not '4,5'" in widget.progress.status.value and not widget.progress.job.busy
    widget.settings.noise.value, widget.settings.spikes.value = "4", "keep"
    widget.run()
    finish(widget)
    assert "Noise: 4 (given).\nKept" in widget.progress.status.value
    np.testing.assert_array_equal(
        viewer.layers[-1].data, prd.denoise(image, noise=4, spikes="keep")
    )


def test_the_user_is_told_when_there_is_no_noise(viewer, widget, finish):
    viewer.add_image(blobs())
    widget.run()
    finish(widget)
    assert "Next to no noise was found" in widget.progress.status.value


@pytest.mark.parametrize("model", ["fusion", "feature-space"])
def test_the_preview_of_a_stack_equals_the_result(viewer, widget, qtbot, model):
    viewer.add_image(STACK[0], axis_labels=("z", "y", "x"))
    viewer.dims.set_current_step(0, 3)
    widget.settings.model.value, widget.live.value = model, True
    qtbot.waitUntil(lambda: not widget.preview.busy, timeout=30_000)
    assert agreement(widget.preview.layer.data, prd.denoise(STACK[0], model, axes="ZYX")[3:]) > 60


@pytest.mark.parametrize("image", [noisy_blobs((3, 96, 80)), noisy_photo()], ids=["stack", "rgb"])
def test_feature_maps_lie_on_their_source(viewer, widget, finish, qtbot, image):
    source = viewer.add_image(image, rotate=10)
    assert not widget.features.visible
    widget.settings.model.value = "feature-space"
    for numbers in ("1, 100, 190", " 7 9"):
        widget.features.numbers.value = numbers
        qtbot.mouseClick(widget.features.button.native, Qt.MouseButton.LeftButton)
        finish(widget.features)
    maps = list(viewer.layers)[1:]
    names = [layer.name.removeprefix(f"{source.name} feature ") for layer in maps]
    assert names == ["7 before", "7 after", "9 before", "9 after"]
    last = np.array(maps[0].data.shape) - 1
    corner = source.world_to_data(maps[0].data_to_world(last))
    np.testing.assert_allclose(corner[-2:], 2 * last[-2:] + 0.5, atol=1e-4)
    assert rms(maps[0].data - maps[1].data) > 0
    assert widget.layer.value is source


@pytest.mark.parametrize(("numbers", "message"), [("0", "1 to 190"), ("a", "by number")])
def test_feature_maps_that_do_not_exist_are_refused(viewer, widget, finish, numbers, message):
    viewer.add_image(noisy_blobs())
    widget.settings.model.value, widget.features.numbers.value = "feature-space", numbers
    widget.show_features()
    finish(widget.features)
    assert message in widget.features.progress.status.value and len(viewer.layers) == 1
