"""The noise is measured from the whole image, and bounds what is removed."""

import io

import dask.array as da
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenery import blobs, gain, noise, noisy_blobs, rms, specimen, texture
from scipy.ndimage import uniform_filter

import napari_prdenoise as prd
from napari_prdenoise.models.catalogue import BUNDLED
from napari_prdenoise.models.networks.non_blind.noise_model import NoiseModel

pytestmark = pytest.mark.numerical

CLEAN = 200 * specimen((192, 192))


@given(st.floats(0, 4), st.floats(1, 50))
def test_a_fitted_curve_follows_a_straight_line(slope, constant):
    clean = torch.tensor(blobs((192, 192)), dtype=torch.float32)[None, None]
    grain = torch.tensor(noise(clean.shape)).float() * (slope * clean + constant).sqrt()
    model = NoiseModel.fit(clean + grain, clean, grain)
    levels = torch.tensor([[[[80.0, 120, 160]]]])
    torch.testing.assert_close(
        model.variance_at(levels), slope * levels + constant, rtol=0.06, atol=0
    )
    assert model.traits.abs().max() < 0.1


def jpeg(image):
    Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(
        file := io.BytesIO(), "JPEG", quality=85
    )
    return np.array(Image.open(file))


@pytest.mark.parametrize(
    "flaw",
    [lambda x: x.clip(25, None), lambda x: x.clip(None, 110), lambda x: np.abs(x) ** 0.6, jpeg],
    ids=["clipped blacks", "saturation", "gamma", "jpeg"],
)
def test_the_measurement_survives(flaw):
    draws = [flaw(CLEAN + noise(CLEAN.shape, 10, seed)).astype(float) for seed in range(30)]
    noisy, truth = draws[0], np.mean(draws[1:], 0)
    assert prd.estimate_noise(noisy).sigma == pytest.approx(rms(noisy - truth), rel=0.25)
    assert gain(noisy, prd.denoise(noisy), truth) > 5


@pytest.mark.parametrize("length", [6, 150])
def test_noise_that_varies_along_a_stack_is_followed(length):
    sigmas = np.geomspace(2, 30, length)[:, None, None]
    stack = CLEAN[:64, :64] + sigmas * noise((length, 64, 64))
    result = prd.denoise(stack, axes="TYX", context=None)
    for i in range(1, length, length // 5):
        assert gain(prd.denoise(stack[i]), result[i], CLEAN[:64, :64]) > -0.3


def test_a_large_plane_is_measured_from_all_over_and_not_in_its_padding():
    image = np.zeros((2100, 2100), np.float32)
    image[900:1700, 300:1000] = noisy_blobs((800, 700))
    for array in (image, da.from_array(image, 700)):
        assert prd.estimate_noise(array).sigma == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize("model", BUNDLED)
@given(level=st.floats(0.05, 5))
def test_nothing_much_larger_than_the_given_noise_is_removed(model, level):
    image = noisy_blobs((64, 64)).astype(float)
    removed = image - prd.denoise(image, model, noise=level)
    assert uniform_filter(removed**2, 21).max() ** 0.5 < 2 * level


def test_the_user_can_tell_white_texture_from_noise_and_blotches_from_a_specimen():
    grass = 10 * texture(0.3)
    noisy = grass + noise(grass.shape, 1)
    assert gain(noisy, prd.denoise(noisy, noise=1), grass) > -1.5
    noisy = blobs((128, 128)) + 8 * texture(1.2)
    assert gain(noisy, prd.denoise(noisy, noise=8), blobs((128, 128))) > 1


def test_a_level_can_be_given_for_each_channel(run, tmp_path):
    image = noisy_blobs((2, 64, 64))
    result = prd.denoise(image, axes="CYX", noise=[0, 10])
    np.testing.assert_allclose(result[0], image[0], atol=1e-4)
    assert rms(result[1] - blobs((2, 64, 64))[1]) < 3.5
    tifffile.imwrite(tmp_path / "in.tif", image, imagej=True, metadata={"axes": "CYX"})
    options = "--noise", 0, "--noise", 10
    assert (
        "10 (given)" in run("denoise", tmp_path / "in.tif", "-o", tmp_path / "a.tif", *options)[1]
    )
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), result)


@pytest.mark.parametrize(
    "options",
    [{"noise": -1}, {"noise": "low"}, {"noise": np.nan}, {"noise": [1, 2]}, {"spikes": True}],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        prd.denoise(noisy_blobs(), **options)


def test_a_channel_without_noise_is_named():
    with pytest.warns(UserWarning, match="no noise was found in channel 2"):
        prd.denoise(np.stack([noisy_blobs(), blobs()]), axes="CYX")


@pytest.mark.parametrize(("offset", "dtype"), [(1e9, "i4"), (4e9, "u4"), (-1e13, "i8")])
def test_wide_integers_on_a_large_offset_keep_their_precision(offset, dtype):
    image = (noisy_blobs().round().astype(float) + offset).astype(dtype)
    assert rms(prd.denoise(image) - offset - blobs()) < 3


def test_values_near_the_end_of_float32_are_denoised():
    assert rms(prd.denoise(noisy_blobs() * np.float32(1e36)) / 1e36 - blobs()) < 3
