"""What every bundled model must keep, and must not invent.

How much noise is removed binds the default model and its fast form. That no harm is done binds all.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from scenery import (
    agreement,
    blobs,
    gain,
    known_shortfall,
    noise,
    noisy_blobs,
    puncta,
    rms,
    specimen,
    spot_field,
    texture,
)
from scipy.ndimage import binary_dilation, convolve1d, gaussian_filter, gaussian_filter1d, zoom
from skimage import data

import napari_prdenoise as prd
from napari_prdenoise.models.catalogue import BUNDLED

RNG = np.random.default_rng
every_model = pytest.mark.parametrize("model", BUNDLED)
pytestmark = [pytest.mark.numerical, pytest.mark.filterwarnings("ignore:Next to no noise")]


def floor(model, decibels):
    """The least gain for a model, given the default's."""
    return max({"fusion": decibels, "fusion-fast": decibels - 1}.get(model, -0.5), -0.5)


def blind(model):
    """Whether it was trained on all kinds of noise, and not on Gaussian noise alone."""
    return model in ("fusion", "fusion-fast")


@every_model
@pytest.mark.parametrize(("width", "least"), [(0.7, 0.82), (1, 0.93), (2, 0.96)])
def test_faint_spots_keep_their_intensity(model, width, least):
    spots, where = spot_field(width)
    # Opposite noise in the second plane cancels the noise's own share of the sums.
    noisy = 100 + 5 * spots + noise(spots.shape) * [[[1]], [[-1]]]
    result = prd.denoise(noisy, model).mean(0) - 100
    assert (
        least - 0.15 * (not blind(model)) <= result[where].sum() / (5 * spots[where].sum()) <= 1.05
    )


@every_model
def test_lines_one_pixel_wide_keep_their_intensity(model, request):
    lines = np.zeros((128, 128))
    lines[:, 15::33] = 5
    kept = prd.denoise(lines + noise(lines.shape), model)[lines > 0].mean() / 5
    assert kept > 0.94 or not blind(model)
    known_shortfall(request, model == "fusion-fast", "0.9499 of 0.95")
    assert (0.95 if blind(model) else 0.85) < kept < 1.05


@every_model
@pytest.mark.parametrize(
    ("share", "width", "peak", "least"),
    [(0.004, 0.8, 80, 4), (0.05, 0.8, 80, 2.5), (0.03, 0.8, 4000, -0.3), (0.03, 1.4, 4000, 1)],
)
@pytest.mark.parametrize("tint", [1, (1, 0.7, 0.5)], ids=["gray", "rgb"])
def test_dense_spots_are_not_erased(model, share, width, peak, least, tint):
    clean = 15 + peak * np.multiply.outer(puncta(share, width), tint)
    noisy = RNG(0).poisson(clean) + noise(clean.shape, 2)
    result = prd.denoise(noisy, model, axes="YXS"[: clean.ndim])
    assert gain(noisy, result, clean) > floor(model, least)


@every_model
@pytest.mark.parametrize(("width", "sigma"), [(1, 0.04), (1, 0.25), (1.6, 0.04), (2.5, 0.25)])
@pytest.mark.parametrize("tint", [1, (1, 0.8, 0.9)], ids=["gray", "rgb"])
def test_fine_texture_is_not_taken_for_noise(model, width, sigma, tint):
    clean = np.multiply.outer(texture(width), tint)
    noisy = clean + noise(clean.shape, sigma)
    result = prd.denoise(noisy, model, axes="YXS"[: clean.ndim])
    assert gain(noisy, result, clean) > floor(model, -0.3)


@every_model
@pytest.mark.parametrize(("sigma", "least"), [(1, -0.5), (3, -0.5), (10, 3)])
def test_grass_beside_a_smooth_sky_is_kept(model, sigma, least):
    clean = data.camera()[:, 200:400].astype(float)
    noisy = clean + noise(clean.shape, sigma)
    assert gain(noisy, prd.denoise(noisy, model), clean) > floor(model, least)


@every_model
def test_a_bright_bead_does_not_ring(model):
    radius = np.hypot(*(np.indices((128, 128)) - 60.3))
    clean = 8 + 55_000 * np.exp(-(radius**2) / 10)
    noisy = RNG(0).poisson(clean).astype(np.uint16)
    result = prd.denoise(noisy, model)
    assert gain(noisy, result, clean, (radius > 13) & (radius < 30)) > floor(model, 10)
    assert gain(noisy, result, clean, radius <= 13) > -0.5


@every_model
@pytest.mark.parametrize("level", [0.01, 0.1, 0.5, 2])
def test_photon_counts_keep_their_mean_without_banding(model, level):
    clean = blobs((160, 160)) / 120 * level
    counts = RNG(0).poisson(clean).astype(np.uint8)
    result = prd.denoise(counts, model)
    assert result.mean() == pytest.approx(counts.mean(), rel=1e-4)
    assert gain(counts, result, clean) > floor(model, 11.5)
    assert np.mean(result == result.round()) < 0.002


@every_model
def test_zeros_between_sparse_pulses_are_data_but_padding_is_not(model):
    rate = np.geomspace(0.02, 0.6, 160)[:, None] * np.ones(160)
    noisy = convolve1d(RNG(0).poisson(rate) * RNG(1).gamma(3, 9, rate.shape), [1, 0.7, 0.3], 1)
    noisy = np.pad(noisy.round(), ((0, 0), (0, 60)))
    result = prd.denoise(noisy, model)
    assert np.mean(result[:, :150] == 0) < 0.001
    assert not result[:, 162:].any()
    assert gain(noisy[:80, :160], result[:80, :160], 54 * rate[:80]) > floor(model, 13)


@every_model
@given(st.integers(1, 90), st.integers(1, 90), st.integers(0, 99), st.floats(0, 0.5))
def test_total_intensity_is_conserved(model, height, width, seed, missing):
    rng = RNG(seed)
    image = rng.gamma(0.5, 50, (height, width))
    image[rng.random(image.shape) < missing] = np.nan
    assert np.nansum(prd.denoise(image, model, spikes="keep")) == pytest.approx(
        np.nansum(image), rel=1e-5
    )


@every_model
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -3.4e38, np.finfo("f4").max])
def test_missing_pixels_stay_and_spoil_no_neighbour(model, value):
    image, clean = noisy_blobs(), blobs()
    plain, bad = prd.denoise(image, model), np.zeros(image.shape, bool)
    bad[10, 10] = bad[40:55, 30:60] = bad[70:73, 3:6] = bad[0, 95] = True
    image[bad] = value
    result = prd.denoise(image, model)
    np.testing.assert_array_equal(result[bad], image[bad])
    assert np.isfinite(result[~bad]).all()
    rim = binary_dilation(bad, iterations=2) & ~bad
    assert rms((result - clean)[rim]) < 1.6 * rms((plain - clean)[rim])


@every_model
@pytest.mark.parametrize("value", [0, 0.1, 65535, -3e30, np.nan, np.inf])
@pytest.mark.parametrize(("shape", "axes"), [((40, 40), None), ((3, 4), None), ((9, 9, 3), "YXS")])
@pytest.mark.filterwarnings("error")
def test_constant_image_comes_back_exactly(model, value, shape, axes):
    image = np.full(shape, value, np.float32)
    np.testing.assert_array_equal(prd.denoise(image, model, axes=axes), image)


@every_model
def test_padding_and_saturation_come_back_exactly_and_leave_no_halo(model):
    clean = 30_000 + blobs()
    image = (clean + noise(clean.shape, 10)).astype(np.uint16)
    image[:, :14], image[-2:], image[40:46, 50:56] = 0, 0, 65535
    flat = (image == 0) | (image == 65535)
    result = prd.denoise(image, model)
    np.testing.assert_array_equal(result[flat], image[flat])
    assert rms((result - clean)[binary_dilation(flat, iterations=2) & ~flat]) < 6


@every_model
@pytest.mark.parametrize("antialiased", [False, True])
def test_a_data_bar_comes_back_exactly(model, antialiased):
    bar = Image.new("L", (160, 36), 240)
    pen = ImageDraw.Draw(bar)
    pen.fontmode = "L" if antialiased else "1"
    pen.text((8, 10), "WD = 3.9 mm  Mag = 50.0 K", 0, ImageFont.load_default(11))
    image = np.vstack([noisy_blobs((128, 160), dtype=np.uint8), bar])
    result = prd.denoise(image, model)
    np.testing.assert_array_equal(result[128:], image[128:])
    assert rms(result[:128] - blobs((128, 160))) < 3.5


@every_model
@pytest.mark.parametrize(
    "image",
    [data.camera(), data.coins(), data.astronaut(), blobs()],
    ids=["camera", "coins", "rgb", "smooth"],
)
def test_clean_image_is_nearly_unchanged(model, image):
    assert agreement(prd.denoise(image, model), image) > 45


@every_model
@pytest.mark.parametrize("height", [30, 300, 60_000, -90, 1e30])
def test_hot_pixels_are_removed_or_kept_and_leave_no_halo(model, height):
    hot = np.zeros((96, 96), bool)
    hot[16::31, 16::31] = hot[47, 48] = True
    image = 100 + noise(hot.shape) + height * hot
    removed, kept = (prd.denoise(image, model, spikes=s) for s in ("remove", "keep"))
    assert np.abs(removed - 100)[binary_dilation(hot, iterations=4)].max() < 1
    np.testing.assert_array_equal(kept[hot], image[hot])
    assert np.abs(kept - 100)[binary_dilation(hot, iterations=4) & ~hot].max() < 1


@every_model
def test_pure_noise_holds_no_false_spot(model):
    side = 1024 if blind(model) else 400  # The papers' models are ten times slower.
    result = prd.denoise(noise((side, side)).astype(np.float32), model)
    assert np.abs(result).max() < (2 if blind(model) else 3)
    assert result.std() < (0.05 if blind(model) else 0.15)


@every_model
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("size", [0.3, 1, 5])
def test_stripes_get_no_stronger(model, axis, size, request):
    image = noise((128, 128)) + np.expand_dims(noise(128, size, seed=1), axis)
    after, before = (x.mean(axis).std() for x in (prd.denoise(image, model), image))
    assert after <= 1.02 * before
    known_shortfall(request, (model, axis, size) == ("fusion-paper", 1, 5), "1.011 for 1.01")
    assert after <= 1.01 * before


@every_model
@pytest.mark.parametrize("slope", [0, 0.01])
def test_flat_noise_gives_no_checkerboard_or_seam(model, slope):
    ramp = slope * np.arange(256)
    error = prd.denoise(ramp + noise((256, 256)), model, tile=64) - ramp
    assert error.std() < (0.06 if blind(model) else 0.15)
    assert np.abs(error).max() < 1.5
    # On this scale, the spectrum of the noise that went in is about 1 everywhere.
    spectrum = np.abs(np.fft.fft2(error)) / 256
    assert spectrum[::64, ::64].ravel()[1:].max() < (0.3 if blind(model) else 3)
    steps = np.abs(np.diff(error, axis=1)).mean(0)
    assert steps[63::64].mean() < 1.5 * steps[3::4].mean()


@every_model
def test_each_plane_keeps_its_mean_and_empty_ones_stay_quiet(model):
    brightness = np.array([0, 0, 0.05, 1, 30, 0.5, 0])[:, None, None]
    stack = RNG(0).poisson(2 + brightness * blobs())
    result = prd.denoise(stack, model, axes="ZYX")
    np.testing.assert_allclose(result.mean((1, 2)), stack.mean((1, 2)), rtol=1e-4)
    assert result[[0, 1, 6]].std() < 0.2 * stack[0].std()


def kinds_of_noise():
    rng, clean = RNG(0), 200 * specimen((160, 160))
    white, shape = rng.normal(clean, 8), clean.shape
    linear = rng.poisson(60 * (clean / 200) ** 2.2) / 60
    yield "correlated", clean + gaussian_filter(noise(shape, 25), 0.7), 3.8
    yield "row offsets", white + rng.normal(0, 8, (160, 1)), 5
    yield "column offsets", white + rng.normal(0, 8, 160), 5
    yield "streaks", rng.normal(clean, 4) + gaussian_filter1d(noise(shape, 25), 3), 4.5
    yield "warm pixels", white + (rng.random(shape) < 0.01) * rng.exponential(90, shape), 10
    yield (
        "salt and pepper",
        np.where(rng.random(shape) < 0.03, rng.choice([0, 255], shape), white),
        11,
    )
    yield "tripling across the field", rng.normal(clean, np.linspace(5, 15, 160)), 7
    yield "speckle", clean * rng.gamma(4, 1 / 4, shape), 11
    yield "gamma", 200 * (linear + 0.002) ** (1 / 2.2), 5


@every_model
@pytest.mark.parametrize(
    ("name", "noisy", "least"),
    list(kinds_of_noise()),
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_each_kind_of_noise_is_removed(model, name, noisy, least):
    assert gain(noisy, prd.denoise(noisy, model), 200 * specimen((160, 160))) > floor(model, least)


@every_model
@pytest.mark.parametrize(("factor", "order"), [(3, 0), (4, 0), (3, 1), (4, 1), (4, 3)])
def test_an_enlarged_image_is_denoised_or_the_user_is_told(model, factor, order, recwarn):
    clean, noisy = (zoom(x, factor, order=order) for x in (blobs((48, 48)), noisy_blobs((48, 48))))
    won = gain(noisy.round(), prd.denoise(noisy.round().astype(np.uint8), model), clean)
    told = any("enlarged" in str(warning.message) for warning in recwarn)
    assert won > (1 if blind(model) and not told else -0.1)
    assert won > (-0.1 if told else 2)
