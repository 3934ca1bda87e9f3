import numpy as np
import pytest
from scenery import agreement, blobs, noise, noisy_blobs, noisy_photo, photo, rms

import napari_prdenoise as prd


def apart(image):
    return prd.denoise(image, axes="YXC")


def test_a_photograph_gains_from_joint_denoising():
    noisy = noisy_photo()
    assert rms(prd.denoise(noisy) - photo()) < 0.9 * rms(apart(noisy) - photo())


def test_samples_may_lie_on_any_axis():
    planar = prd.denoise(np.moveaxis(noisy_photo(), -1, 0), axes="SYX")
    np.testing.assert_array_equal(np.moveaxis(planar, 0, -1), prd.denoise(noisy_photo()))


@pytest.mark.parametrize("colours", [1, 3])
def test_alpha_is_untouched(colours):
    image, alpha = noisy_photo()[..., :colours], noisy_blobs((160, 160), dtype=np.uint8)
    result = prd.denoise(np.dstack([image, alpha]))
    np.testing.assert_array_equal(result[..., -1], alpha)
    np.testing.assert_array_equal(result[..., :-1], prd.denoise(image))


def test_gray_stored_as_rgb_stays_gray_and_is_denoised_as_well():
    gray = noisy_blobs(dtype=np.uint8)
    result = prd.denoise(np.dstack([gray] * 3))
    assert np.ptp(result, axis=-1).max() == 0
    assert agreement(result[..., 0], prd.denoise(gray)) > 70


@pytest.mark.parametrize("stained", [[0], [1], [0, 2], [0, 1], [0, 1, 2]])
def test_stains_do_not_leak(stained):
    image = np.zeros((160, 160, 3), np.uint8)
    for channel in stained:
        image[..., channel] = noisy_blobs((160, 160), seed=channel)
    result = prd.denoise(image)
    np.testing.assert_array_equal(result, apart(image))
    assert not np.delete(result, stained, -1).any()


def test_a_channel_of_noise_alone_gains_no_structure():
    image = 100 + noise((160, 160, 3), 5)
    image[..., 1] += blobs((160, 160))
    assert prd.denoise(image, axes="YXS")[..., 0].std() < 0.6


def test_one_stain_in_a_mixed_colour_is_denoised():
    tint = np.array([1, 0.6, 0.2])
    noisy, clean = noisy_blobs()[..., None] * tint, blobs()[..., None] * tint
    assert rms(prd.denoise(noisy.round().astype(np.uint8)) - clean) < 0.5 * rms(noisy - clean)
