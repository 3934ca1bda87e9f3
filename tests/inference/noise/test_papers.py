"""The papers' models take any data with nothing to set, though they know only Gaussian noise."""

import dask.array as da
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenery import agreement, blobs, noise, noisy_blobs, noisy_photo, photo, rms
from scipy.ndimage import binary_dilation, gaussian_filter
from skimage import data

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.inference.noise.anscombe import Stabiliser
from napari_prdenoise.inference.noise.plane_noise import VarianceLine
from napari_prdenoise.inference.planning import make_plan
from napari_prdenoise.jobs import drain
from napari_prdenoise.settings import Settings

pytestmark = pytest.mark.numerical

both = pytest.mark.parametrize("model", ["feature-space", "fusion-paper"])
RNG = np.random.default_rng


@both
@pytest.mark.parametrize(("sigma", "left"), [(15, 0.55), (25, 0.42), (50, 0.3), (100, 0.22)])
@pytest.mark.parametrize("colour", [False, True])
def test_gaussian_noise_is_removed(model, sigma, left, colour):
    clean = photo() if colour else photo().mean(-1)
    result = prd.denoise(clean + noise(clean.shape, sigma), model, axes="YXS"[: clean.ndim])
    assert rms(result - clean) < left * sigma


def test_each_channel_gets_the_low_or_the_high_model():
    image = blobs() + noise((2, 96, 96)) * [[[12]], [[45]]]
    for axes in ("CYX", None):
        plan = drain(make_plan(ImageArray.of(image, axes), Settings("feature-space")))
        assert [plan.variants[i].sigmas for i in plan.chosen[:, 0]] == [(15, 25), (35, 55)]
    assert plan.record()["variant"] == "gray (sigma 15-25) and gray (sigma 35-55)"


@both
def test_channels_of_very_different_brightness_do_not_leak(model):
    dim = noisy_blobs(seed=1) / 100
    result = prd.denoise(np.stack([noisy_blobs() * 1e4, dim], -1), model)
    assert agreement(result[..., 1], prd.denoise(dim, model)) > 60


@both
@pytest.mark.parametrize(
    ("gain", "offset", "dtype"),
    [(12, 500, "u2"), (0.3, 30_000, ">u2"), (1e-11, 0, "f4"), (1e7, 0, "f4"), (4, -1000, "i2")],
)
def test_any_units_are_denoised_equally_well(model, gain, offset, dtype):
    clean, noisy = blobs(), blobs() + noise((96, 96), 10)
    scaled = gain * noisy + offset
    scaled = (scaled if dtype == "f4" else scaled.round()).astype(dtype)
    result = (prd.denoise(scaled, model).astype(float) - offset) / gain
    assert rms(result - clean) < 1.05 * rms(prd.denoise(noisy, model) - clean) < 4


@both
@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (2, 2), (5, 7), (33, 70), (2, 9, 1, 13, 10)])
def test_any_size(model, shape):
    result = prd.denoise(noise(shape), model, axes="TZCYX"[-len(shape) :])
    assert result.shape == shape
    assert rms(result) <= 1.05 * rms(noise(shape))


@both
def test_bright_clean_data_is_neither_clipped_nor_smeared(model):
    clean = 100 + 50_000 * ((blobs((128, 128)) - 20) / 200) ** 4
    points = np.zeros(clean.shape)
    points[16::32, 16::32] = 60_000
    clean += gaussian_filter(points, 1)
    noisy = RNG(0).poisson(clean).astype(np.uint16)
    error = prd.denoise(noisy, model) - clean
    for where in (clean < 1000, clean > 20_000, binary_dilation(points, iterations=2)):
        assert rms(error[where]) < 1.05 * rms((noisy - clean)[where])
    assert rms(error) < 0.95 * rms(noisy - clean)


@both
@pytest.mark.parametrize("level", [0.1, 0.5, 2, 20])
def test_photon_counts_come_back_without_bias(model, level):
    clean = np.where(np.arange(160) < 80, level, 4 * level) * np.ones((160, 1))
    counts = RNG(0).poisson(clean).astype(np.uint8)
    result = prd.denoise(counts, model)
    assert result.mean() == pytest.approx(counts.mean(), rel=1e-4)
    for side in (np.s_[:, :70], np.s_[:, 90:]):
        assert result[side].mean() == pytest.approx(counts[side].mean(), rel=0.01, abs=0.002)
    assert rms(result - clean) < 0.5 * rms(counts - clean)


@given(st.floats(-3, 3), st.floats(1, 100), st.floats(-1e4, 1e4))
def test_the_stabiliser_evens_out_the_variance_and_undoes_itself(gain, variance, level):
    gain *= variance**0.5 / 30
    line = VarianceLine(*np.reshape([level, variance, gain, variance / 4, 0, 0], (6, 1, 1)))
    stabiliser = Stabiliser.of(line, np.array([0.1]))
    clean = level + variance**0.5 * np.linspace(-7, 7, 8)[:, None]
    noisy = RNG(0).normal(clean, np.sqrt(variance + gain * (clean - level)), (1, 8, 4000))
    [even] = stabiliser.apply(torch.from_numpy(noisy[None]))
    np.testing.assert_allclose(even.std(2), 0.1, rtol=0.07)
    found = stabiliser.undo(
        even[None], (even - even.mean(2, keepdim=True))[None], guarded=False
    ).numpy()
    assert rms(noisy - found[0] - clean) < 0.1 * variance**0.5


@both
def test_noise_free_data_passes_through(model):
    for image in (np.full((40, 40), 7.0), np.kron(np.eye(4), np.ones((12, 12))), np.zeros((9, 9))):
        np.testing.assert_array_equal(prd.denoise(image, model), image)
    assert agreement(prd.denoise(blobs(), model), blobs()) > 65
    assert agreement(prd.denoise(data.coins(), model), data.coins()) > 40


@pytest.mark.parametrize(("length", "plane"), [(2, 0), (2, 1), (4, 0), (60, 1)])
def test_noise_is_found_in_a_stack_that_is_mostly_empty(length, plane):
    image = np.zeros((length, 48, 48))
    image[plane] = noisy_blobs((48, 48))
    assert prd.estimate_noise(image, axes="ZYX").sigma == pytest.approx(10, rel=0.1)


@both
def test_what_is_no_measurement_stays_and_spoils_no_neighbour(model):
    clean = 30_000 + blobs()
    image = clean + noise(clean.shape, 10)
    image[:, :14], image[40:46, 50:56], image[70, 70] = 0, 65535, 60_000
    image[10, 30], image[80:85, 30:40] = np.inf, np.nan
    bad = ~(np.abs(image - clean) < 100)
    result = prd.denoise(image, model, spikes="keep")
    np.testing.assert_array_equal(result[bad], image[bad])
    assert rms((result - clean)[binary_dilation(bad, iterations=2) & ~bad]) < 6
    assert rms((result - clean)[~bad]) < 3.5


@both
def test_rgb_keeps_its_alpha_and_its_empty_channel(model):
    image = np.dstack([noisy_photo(), noisy_blobs((160, 160), dtype=np.uint8)])
    image[..., 2] = 0
    result = prd.denoise(image, model)
    np.testing.assert_array_equal(result[..., 2:], image[..., 2:])
    assert rms((result - photo()[..., [0, 1, 2, 2]])[..., :2]) < 9


@both
@pytest.mark.usefixtures("float32")
def test_tiles_chunks_and_planes_equal_the_whole(model, monkeypatch):
    clean = blobs((2, 2, 300, 40)) * [[[1]], [[0.05]]]
    image = RNG(0).poisson(clean).astype(np.uint16)
    whole = prd.denoise(image, model, axes="TCYX")
    assert agreement(prd.denoise(image, model, axes="TCYX", tile=100), whole) > 100
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 128 * 40)
    monkeypatch.setattr(regions, "BAND", 128)
    lazy = prd.denoise(da.from_array(image), model, axes="TCYX")
    assert lazy.npartitions == 12
    assert agreement(lazy.compute(), whole) > 100


@both
def test_the_command_takes_the_model_by_name(model, run, tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", noisy_blobs())
    arguments = "denoise", tmp_path / "in.tif", "-o", tmp_path / "out.tif", "--model", model
    assert run(*arguments)[0] == 0
    result = tifffile.imread(tmp_path / "out.tif")
    np.testing.assert_array_equal(result, prd.denoise(noisy_blobs(), model))
    assert "1 already done" in run(*arguments)[1]
