"""The noise estimate."""

import numpy as np
import pytest
from scenery import blobs, noise, noisy_blobs, noisy_photo, photo
from scipy.ndimage import gaussian_filter

import napari_prdenoise as prd

SCENE = photo().mean(-1)


@pytest.mark.parametrize("sigma", [10, 25, 60])
def test_gaussian_sigma(sigma):
    found = prd.estimate_noise(SCENE + noise(SCENE.shape, sigma))
    assert found.sigma == pytest.approx(sigma, rel=0.05)
    assert abs(found.correlation) < 0.15


def test_shot_noise_gives_its_gain_and_constant():
    clean = blobs((256, 256))
    noisy = 3 * np.random.default_rng(0).poisson(clean / 3) + noise(clean.shape, 10)
    found = prd.estimate_noise(noisy)
    assert found.sigma == pytest.approx((noisy - clean).std(), rel=0.05)
    assert found.gain == pytest.approx(3, rel=0.15)
    assert found.constant == pytest.approx(100, abs=50)


def test_correlated_noise_is_told_from_white():
    assert prd.estimate_noise(blobs() + gaussian_filter(noise((96, 96), 30), 0.7)).correlation > 0.4


@pytest.mark.parametrize("axes", ["CYX", "ZCYX"])
def test_each_channel_has_its_own_figures(axes):
    image = blobs((2, 96, 96)) + noise((3, 2, 96, 96)) * [[[5]], [[30]]]
    found = prd.estimate_noise(image if "Z" in axes else image[0], axes=axes)
    np.testing.assert_allclose(found.sigma, [5, 30], rtol=0.06)


def test_colours_constants_and_holes():
    assert prd.estimate_noise(noisy_photo()).sigma == pytest.approx([14.5] * 3, rel=0.1)
    assert prd.estimate_noise(np.ones((40, 40))).sigma == 0
    holed = noisy_blobs()
    holed[:30], holed[:, :40] = np.nan, 0
    assert prd.estimate_noise(holed).sigma == pytest.approx(10, rel=0.06)
