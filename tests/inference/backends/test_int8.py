import numpy as np
import pytest
import torch
from scenery import gain, noise, noisy_photo, photo, puncta, rms, specimen
from skimage import data

import napari_prdenoise as prd
from napari_prdenoise.inference.backends import devices, int8, runner

pytestmark = pytest.mark.skipif(not runner.INT8, reason="needs oneDNN's integer kernels")


@pytest.fixture(autouse=True)
def without_bfloat16(monkeypatch):
    monkeypatch.setattr(devices, "_cpu_has_bfloat16", lambda: False)
    monkeypatch.delenv("PRDENOISE_FLOAT32", raising=False)


def scenes():
    rng = np.random.default_rng(0)
    for clean in (60 * specimen(), 20 + 3000 * puncta(0.002, 1.3)):
        yield rng.poisson(clean), clean
    yield noisy_photo(), photo()


@pytest.mark.parametrize(("noisy", "clean"), list(scenes()))
def test_integers_cost_next_to_no_quality(monkeypatch, noisy, clean):
    quick = prd.denoise(noisy, device="cpu")
    monkeypatch.setenv("PRDENOISE_FLOAT32", "1")
    exact = prd.denoise(noisy, device="cpu")
    assert (quick != exact).any()
    assert gain(exact, quick, clean) > -0.05


def test_tiles_stay_within_two_percent_of_the_noise():
    image = data.camera()[:320, 100:420] + noise((320, 320), 25)
    assert rms(prd.denoise(image, device="cpu", tile=160) - prd.denoise(image, device="cpu")) < 0.5


def test_a_plane_does_not_depend_on_the_others_in_its_batch():
    network = runner.prepared(prd.load_model("fusion").variants[0], devices.choose_device("cpu"))
    layer = network.blocks[0].conv
    x = torch.rand(3, 48, 8, 8, generator=torch.Generator().manual_seed(0))
    x = (x * torch.tensor([0.1, 9, 2 * int8.HIGHEST]).view(3, 1, 1, 1)).contiguous(
        memory_format=torch.channels_last
    )
    with torch.inference_mode():
        together = layer(x)
        torch.testing.assert_close(together, torch.cat([layer(plane[None]) for plane in x]))
        torch.testing.assert_close(together[2:], layer.exact(x[2:]))


@pytest.mark.parametrize("kernel", [None, lambda x, *_: x.float()])
def test_kernels_that_are_missing_or_wrong_are_not_used(monkeypatch, kernel):
    monkeypatch.setattr(torch.ops.onednn, "qconv_pointwise", kernel, raising=False)
    assert not int8.has_int8_kernels()
