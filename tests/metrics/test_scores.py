import csv

import dask.array as da
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scenery import blobs, noise, noisy_blobs, noisy_photo, photo
from scipy.ndimage import gaussian_filter
from skimage import data, metrics

import napari_prdenoise as prd

LITERATURE = {"gaussian_weights": True, "use_sample_covariance": False}


@pytest.mark.parametrize(
    ("image", "reference", "peak", "options"),
    [
        (noisy_blobs(), blobs().astype(np.uint8), 255, {}),
        (noisy_blobs((1100, 40)), blobs((1100, 40)), 200, {}),
        (30_000 + noisy_blobs(), (30_000.5 + blobs()).astype(np.uint16), 200, {}),
        (noisy_photo().astype(np.float32), photo().astype(np.uint8), 255, {"channel_axis": -1}),
        (noisy_blobs((5, 40, 40)), blobs((5, 40, 40)), 200, {"channel_axis": 0}),
    ],
)
def test_psnr_and_ssim_equal_scikit_images(image, reference, peak, options):
    scores, pair = prd.measure(image, reference), (reference.astype(float), image.astype(float))
    assert scores.data_range == pytest.approx(peak)
    assert scores.psnr == pytest.approx(metrics.peak_signal_noise_ratio(*pair, data_range=peak))
    black = 0 if reference.dtype == np.uint8 else reference.min()
    pair = [x - black for x in pair]
    expected = metrics.structural_similarity(*pair, data_range=peak, **LITERATURE, **options)
    assert scores.ssim == pytest.approx(expected)


# Expected values are from piq 0.8.0: piq.fsim(..., data_range=255, chromatic=is_rgb).
@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("camera", "noise", 0.85127),
        ("camera", "blur", 0.90100),
        ("coins", "noise", 0.72855),
        ("coins", "blur", 0.77440),
        ("astronaut", "noise", 0.93102),
        ("astronaut", "blur", 0.91786),
        ("chelsea", "noise", 0.76677),
        ("chelsea", "blur", 0.86172),
    ],
)
def test_fsim_agrees_with_an_independent_implementation(name, kind, expected):
    clean = getattr(data, name)()
    blurred = gaussian_filter(clean.astype(float), 2, axes=(0, 1))
    image = (clean + noise(clean.shape, 20) if kind == "noise" else blurred).round().clip(0, 255)
    assert prd.measure(image, clean).fsim == pytest.approx(expected, abs=1e-4)


@given(st.floats(0.01, 100), st.floats(-1e4, 1e4))
def test_scale_invariant_psnr_ignores_gain_and_offset(gain, offset):
    image, clean = noisy_blobs((32, 32)).astype(float), blobs((32, 32))
    fitted = np.polyval(np.polyfit(image.ravel(), clean.ravel(), 1), image)
    expected = metrics.peak_signal_noise_ratio(clean, fitted, data_range=200)
    assert prd.measure(gain * image + offset, clean).si_psnr == pytest.approx(expected)


def test_another_exposure_is_noticed_but_noise_and_blur_are_not():
    clean = blobs()
    assert prd.measure(noisy_blobs(), 4 * clean).exposure_differs
    assert prd.measure(noisy_blobs(), clean + 30).exposure_differs
    assert not prd.measure(clean + noise(clean.shape, 80), clean).exposure_differs
    assert not prd.measure(clean, clean + noise(clean.shape, 30)).exposure_differs
    assert not prd.measure(gaussian_filter(data.camera(), 2), data.camera()).exposure_differs


@pytest.mark.parametrize("offset", [-1000, 30_000, 2**30, 2**45])
def test_ssim_and_fsim_do_not_depend_on_the_offset(offset):
    image, reference = noisy_blobs(dtype=np.int64), blobs().astype(np.int64)
    plain, moved = prd.measure(image, reference), prd.measure(image + offset, reference + offset)
    assert (moved.ssim, moved.fsim) == pytest.approx((plain.ssim, plain.fsim))


def test_identical_images():
    scores = prd.measure(blobs(), blobs())
    assert (scores.psnr, scores.ssim, scores.fsim) == (np.inf, pytest.approx(1), pytest.approx(1))


def test_lazy_images_alpha_and_nan():
    expected = prd.measure(noisy_photo(), photo())
    with_alpha = (np.dstack([x, x[::-1, :, :1]]) for x in (noisy_photo(), photo()))
    assert prd.measure(*map(da.from_array, with_alpha)) == expected
    holed = np.stack([noisy_blobs(), np.full((96, 96), np.nan)])
    holed[0, :8] = np.nan
    scores = prd.measure(holed, np.stack([blobs()] * 2), data_range=200)
    assert scores.psnr == pytest.approx(prd.measure(holed[0, 8:], blobs()[8:], data_range=200).psnr)
    assert 0 < scores.ssim < 1 and 0 < scores.fsim < 1


@pytest.mark.parametrize(
    ("reference", "options", "message"),
    [
        (blobs((9, 9)), {}, "different shapes"),
        (np.ones((96, 96)), {}, "constant"),
        (np.full((96, 96), np.nan), {}, "no finite pixel"),
        (blobs(), {"data_range": 0}, "positive"),
    ],
)
def test_bad_input_is_refused(reference, options, message):
    with pytest.raises(ValueError, match=message):
        prd.measure(noisy_blobs(), reference, **options)


def test_a_plane_too_large_for_memory_is_refused_at_once():
    with pytest.raises(ValueError, match="Measure a part"):
        prd.measure(*[da.zeros((200_000, 200_000))] * 2)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = {"noisy": noisy_blobs(), "=1+1": prd.denoise(noisy_blobs()), "clean": blobs()}
    for name, image in (images | {"bright": 5 * blobs() + 100}).items():
        tifffile.imwrite(f"{name}.tif", image)
    return images


def test_the_command_scores_each_image_and_keeps_names_as_text(files, run, tmp_path):
    status, text = run(
        "measure", "=1+1.tif", "--noisy", "noisy.tif", "-r", "clean.tif", "--csv", "a.csv"
    )
    expected = [prd.measure(files[name], files["clean"]).psnr for name in ("noisy", "=1+1")]
    assert status == 0
    assert text.splitlines()[1].split() == ["PSNR,", "dB", *(f"{x:.2f}" for x in expected)]
    rows = list(csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert rows[0] == ["Figure", "noisy.tif", "'=1+1.tif"]
    assert [float(cell) for cell in rows[1][1:]] == expected


def test_the_command_leads_with_matched_scores_at_another_exposure(files, run):
    _, text = run("measure", "noisy.tif", "bright.tif")
    assert text.splitlines()[1].startswith("SI-PSNR") and "another exposure" in text


def test_without_a_reference_nothing_is_called_psnr(files, run):
    status, text = run("measure", "=1+1.tif", "--noisy", "noisy.tif")
    assert status == 0 and "PSNR" not in text
    assert "found nothing wrong" in text and "Removed, RMS" in text
