import itertools

import dask.array as da
import numpy as np
import pytest
from scenery import agreement, noisy_blobs, noisy_photo

import napari_prdenoise as prd


@pytest.fixture
def settled(qtbot, widget):
    def settled():
        qtbot.waitUntil(lambda: not widget.preview.busy, timeout=30_000)
        return widget.preview.layer

    return settled


def region_of(preview, source):
    corner = np.round(source.world_to_data(preview.data_to_world([0] * source.ndim))).astype(int)
    return tuple(slice(a, a + n) for a, n in zip(corner, preview.data.shape, strict=False))


def test_the_preview_follows_the_user_and_equals_the_result(viewer, widget, settled):
    stack = noisy_blobs((3, 300, 320))
    source = viewer.add_image(stack, scale=(2, 0.5, 0.5), translate=(0, 10, -5), rotate=20)
    final, seen = prd.denoise(stack), []
    viewer.scene.camera.zoom *= 5
    widget.live.value = True
    for move in [
        lambda: None,
        lambda: viewer.dims.set_current_step(0, 2),
        lambda: setattr(viewer.scene.camera, "center", (0, *source.data_to_world((0, 90, 80))[1:])),
        lambda: setattr(viewer.scene.camera, "zoom", viewer.scene.camera.zoom * 2),
    ]:
        move()
        seen.append(region_of(settled(), source))
        assert agreement(settled().data, final[seen[-1]]) > 60
    assert all(a != b for a, b in itertools.pairwise(seen))
    assert seen[-1][0] == slice(2, 3) and seen[-1][1].start < 90 < seen[-1][1].stop

    widget.settings.strength.value = 0
    np.testing.assert_array_equal(settled().data, stack[seen[-1]])
    with_preview = viewer.screenshot(flash=False)
    settled().visible = False
    assert (viewer.screenshot(flash=False) != with_preview).mean() < 0.01
    assert len(viewer.layers) == 2 and viewer.layers.selection.active is source


def test_the_preview_covers_the_whole_canvas(viewer, widget, settled):
    source = viewer.add_image(noisy_blobs((400, 400)), contrast_limits=(-100, 255))
    viewer.scene.camera.zoom *= 3
    widget.live.value = True
    settled()
    source.opacity = 0
    assert viewer.screenshot(flash=False)[2:-2, 2:-2, 0].min() > 0


def test_a_huge_lazy_multiscale_layer_is_previewed_at_full_resolution(viewer, widget, settled):
    full = da.random.default_rng(0).poisson(50, (20, 40_000, 40_000), chunks=(1, 2000, 2000))
    coarse = da.zeros((20, 625, 625), dtype=full.dtype)
    viewer.add_image([full, coarse], contrast_limits=(0, 99))
    viewer.layers[0].visible = False
    viewer.scene.camera.zoom = 4
    widget.live.value = True
    assert settled().data.shape[1] < 300
    assert settled().data.std() < 1 and abs(settled().data.mean() - 50) < 1


def test_stale_answers_are_dropped(viewer, widget, settled, gate, qtbot):
    viewer.add_image(noisy_photo())
    widget.live.value = True
    qtbot.waitUntil(lambda: gate.calls == 1, timeout=20_000)
    widget.settings.strength.value = 0.5
    gate.open.set()
    result = settled().data
    qtbot.wait(100)
    assert settled().data is result
    assert result.dtype == np.uint8
    np.testing.assert_array_equal(result, prd.denoise(noisy_photo(), strength=0.5, dtype=np.uint8))


@pytest.mark.parametrize("ending", ["untick", "denoise", "undock", "delete"])
def test_the_preview_layer_goes_away(viewer, widget, settled, qtbot, finish, ending):
    source = viewer.add_image(noisy_blobs(), blending="additive")
    widget.live.value = True
    preview = settled()
    assert not source.visible
    {
        "untick": widget.live.native.click,
        "denoise": widget.button.native.click,
        "undock": lambda: viewer.window.remove_dock_widget(widget.native),
        "delete": lambda: viewer.layers.remove(source),
    }[ending]()
    assert source.visible
    qtbot.waitUntil(lambda: preview not in viewer.layers)
    finish(widget)


def test_an_earlier_result_does_not_cover_the_preview(viewer, widget, settled, finish):
    viewer.add_image(noisy_blobs())
    source_only = viewer.screenshot(flash=False)
    widget.run()
    finish(widget)
    result = viewer.layers[-1]
    widget.settings.strength.value, widget.live.value = 0, True
    assert settled() and widget.progress.status.value.startswith("Noise: ")
    assert (viewer.screenshot(flash=False) != source_only).mean() < 0.01
    widget.live.value = False
    assert result.visible


def test_the_preview_keeps_the_chosen_layer_and_ends_when_that_is_hidden(viewer, widget, settled):
    first, _ = (viewer.add_image(noisy_blobs(), name=name) for name in "ab")
    widget.layer.value, widget.live.value = first, True
    assert settled().name == "a preview" and widget.layer.value is first
    first.visible = False
    assert not widget.live.value


def test_a_view_that_cannot_be_previewed_says_so(viewer, widget, settled):
    viewer.add_image(noisy_blobs((30, 40, 50)))
    viewer.dims.roll()
    widget.live.value = True
    assert settled() is None
    assert "Y and X axes" in widget.progress.status.value
