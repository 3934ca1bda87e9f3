"""What the default model must keep, and must not invent."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenery import agreement, blobs, noise, noisy_blobs, rms, spot_field
from scipy.ndimage import binary_dilation, gaussian_filter
from skimage import data

import napari_prdenoise as prd


@pytest.mark.parametrize(("width", "least"), [(0.7, 0.75), (1, 0.90), (2, 0.95)])
def test_faint_spots_keep_their_intensity(width, least):
    spots, where = spot_field(width)
    # Opposite noise in the second plane cancels the noise's own share of the sums.
    result = prd.denoise(100 + 5 * spots + noise(spots.shape) * [[[1]], [[-1]]]).mean(0) - 100
    assert least <= result[where].sum() / (5 * spots[where].sum()) <= 1.05


def test_lines_one_pixel_wide_keep_their_intensity():
    lines = np.zeros((128, 128))
    lines[:, 15::33] = 5
    assert prd.denoise(lines + noise(lines.shape))[lines > 0].mean() > 0.95 * 5


@pytest.mark.parametrize("level", [0.01, 0.1, 0.5, 2])
def test_photon_counts_keep_their_mean_without_banding(level):
    clean = blobs((160, 160)) / 120 * level
    counts = np.random.default_rng(0).poisson(clean).astype(np.uint8)
    result = prd.denoise(counts)
    assert result.mean() == pytest.approx(counts.mean(), rel=1e-4)
    assert rms(result - clean) < 0.3 * rms(counts - clean)
    if level >= 0.1:
        assert np.mean(result == result.round()) < 0.002


@given(st.integers(1, 90), st.integers(1, 90), st.integers(0, 99), st.floats(0, 0.5))
def test_total_intensity_is_conserved(height, width, seed, missing):
    rng = np.random.default_rng(seed)
    image = rng.gamma(0.5, 50, (height, width))
    image[rng.random(image.shape) < missing] = np.nan
    assert np.nansum(prd.denoise(image)) == pytest.approx(np.nansum(image), rel=1e-5)


def test_nan_and_inf_stay_and_spoil_no_neighbour():
    image, clean = noisy_blobs(), blobs()
    plain = prd.denoise(image)
    image[10, 10], image[40:55, 30:60], image[70, 3], image[0, 95] = np.inf, np.nan, -np.inf, np.nan
    bad = ~np.isfinite(image)
    result = prd.denoise(image)
    np.testing.assert_array_equal(result[bad], image[bad])
    assert np.isfinite(result[~bad]).all()
    rim = binary_dilation(bad, iterations=2) & ~bad
    assert rms((result - clean)[rim]) < 1.6 * rms((plain - clean)[rim])


@pytest.mark.parametrize("value", [0, 0.1, 65535, -3e30, np.nan, np.inf])
@pytest.mark.parametrize(("shape", "axes"), [((40, 40), None), ((3, 4), None), ((9, 9, 3), "YXS")])
def test_constant_image_comes_back_exactly(value, shape, axes):
    image = np.full(shape, value, np.float32)
    np.testing.assert_array_equal(prd.denoise(image, axes=axes), image)


def test_padding_and_saturation_come_back_exactly_and_leave_no_halo():
    clean = 30_000 + blobs()
    image = (clean + noise(clean.shape, 10)).astype(np.uint16)
    image[:, :14], image[-2:], image[40:46, 50:56] = 0, 0, 65535
    flat = (image == 0) | (image == 65535)
    result = prd.denoise(image)
    np.testing.assert_array_equal(result[flat], image[flat])
    assert rms((result - clean)[binary_dilation(flat, iterations=2) & ~flat]) < 6


@pytest.mark.parametrize(
    "image", [data.coins(), data.astronaut(), blobs()], ids=["gray", "rgb", "smooth"]
)
def test_clean_image_is_nearly_unchanged(image):
    assert agreement(prd.denoise(image), image) > 42


@pytest.mark.parametrize("height", [40, 300, 60_000])
def test_hot_pixels_leave_no_halo(height):
    image = 100 + noise((96, 96))
    hot = np.zeros(image.shape, bool)
    hot[16::31, 16::31] = True
    result = prd.denoise(image + height * hot)
    assert np.abs(result - 100)[binary_dilation(hot, iterations=4) & ~hot].max() < 1
    assert result[hot].min() > 100 + 0.8 * height


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("size", [0.3, 1, 5])
def test_stripes_get_no_stronger(axis, size):
    image = noise((128, 128)) + np.expand_dims(noise(128, size, seed=1), axis)
    assert prd.denoise(image).mean(axis).std() <= 1.01 * image.mean(axis).std()


@pytest.mark.parametrize("slope", [0, 0.01])
def test_flat_noise_gives_no_checkerboard_or_seam(slope):
    ramp = slope * np.arange(256)
    error = prd.denoise(ramp + noise((256, 256)), tile=64) - ramp
    assert error.std() < 0.1
    assert np.mean(np.abs(error) > 0.5) < 5e-4
    # On this scale, the spectrum of the noise that went in is about 1 everywhere.
    spectrum = np.abs(np.fft.fft2(error)) / 256
    assert spectrum[::64, ::64].ravel()[1:].max() < 0.3
    steps = np.abs(np.diff(error, axis=1)).mean(0)
    assert steps[63::64].mean() < 1.5 * steps[3::4].mean()


def test_each_plane_keeps_its_mean_and_empty_ones_stay_quiet():
    brightness = np.array([0, 0, 0.05, 1, 30, 0.5, 0])[:, None, None]
    stack = np.random.default_rng(0).poisson(2 + brightness * blobs())
    result = prd.denoise(stack, axes="ZYX")
    np.testing.assert_allclose(result.mean((1, 2)), stack.mean((1, 2)), rtol=1e-4)
    assert result[[0, 1, 6]].std() < 0.2 * stack[0].std()


def test_movie_whole_equals_its_halves_away_from_the_cut():
    movie = noisy_blobs((10, 48, 48)) * np.geomspace(1, 0.01, 10)[:, None, None]
    halves = np.concatenate([prd.denoise(half, axes="TYX") for half in np.split(movie, 2)])
    away = [0, 1, 2, 7, 8, 9]
    assert agreement(halves[away], prd.denoise(movie, axes="TYX")[away]) > 70


def test_correlated_noise_is_removed():
    grain = gaussian_filter(noise((96, 96), 25), 0.7)
    assert rms(prd.denoise(blobs() + grain) - blobs()) < 0.65 * rms(grain)
