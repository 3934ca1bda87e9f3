"""`check` passes good results, and fails bad ones at the right place."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from scenery import (
    blobs,
    humming,
    noise,
    noisy_blobs,
    noisy_photo,
    photo,
    specimen,
    spot_field,
    texture,
)
from scipy.ndimage import gaussian_filter, maximum_filter

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImageArray
from napari_prdenoise.jobs import drain
from napari_prdenoise.metrics import windows
from napari_prdenoise.metrics.checks.job import quick_check
from napari_prdenoise.metrics.checks.verdict import Kind

SHAPE = 160, 192
CLEAN = 200 * specimen(SHAPE)
NOISY = CLEAN + noise(SHAPE, 10)
Y, X = np.indices(SHAPE)
RADIUS = np.hypot(Y - 60, X - 130)


@pytest.fixture(scope="module")
def good():
    return prd.denoise(NOISY)


def test_the_default_and_the_truth_pass(good):
    for result in (good, CLEAN, good.round().astype("i2")):
        verdict = prd.check(NOISY, result)
        assert verdict.ok and verdict.findings == [] and verdict.coverage == 1
        assert verdict.suspect.dtype == bool and verdict.suspect.shape == SHAPE
        assert not verdict.suspect.any()


@pytest.mark.parametrize(
    ("kind", "spoil", "reach"),
    [
        (Kind.DETAIL_REMOVED, lambda x: np.where(RADIUS < 24, gaussian_filter(x, 6), x), 24),
        (Kind.DETAIL_REMOVED, lambda x: np.where(RADIUS < 3, np.nan, x), 3),
        (Kind.STRUCTURE_ADDED, lambda x: x + 60 * np.exp(-(RADIUS**2) / 4), 4),
        (Kind.STRUCTURE_ADDED, lambda x: x - 25 * np.exp(-((RADIUS - 10) ** 2) / 8), 14),
        (Kind.NOISE_LEFT, lambda x: np.where(RADIUS < 36, NOISY, x), 36),
    ],
    ids=["erased", "missing", "spot", "halo", "noise"],
)
def test_a_local_fault_is_named_and_placed(good, kind, spoil, reach):
    verdict = prd.check(NOISY, spoil(good))
    assert not verdict.ok and kind in verdict.found
    assert (RADIUS[verdict.suspect] < reach + 8).mean() > 0.9
    y, x = (
        int(word.split()[1])
        for word in verdict.found[kind].split("near ")[1].split(":")[0].split(",")
    )
    assert verdict.suspect[y, x]


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        (Kind.NOISE_LEFT, lambda _: NOISY),
        (Kind.NOISE_LEFT, lambda x: 0.6 * NOISY + 0.4 * x),
        (Kind.DETAIL_REMOVED, lambda _: gaussian_filter(NOISY, 2)),
        (Kind.BRIGHTNESS_CHANGED, lambda x: x / 255),
    ],
    ids=["nothing removed", "weak", "blur", "other units"],
)
def test_a_fault_all_over_is_named(good, kind, spoil):
    assert kind in prd.check(NOISY, spoil(good)).found


@pytest.mark.parametrize(
    "pattern",
    [10 * np.sin(0.9 * X + 0.4 * Y), noise((SHAPE[0], 1), 8), noise(SHAPE[1], 8), 6 * (-1.0) ** Y],
    ids=["hum", "rows", "columns", "alternate lines"],
)
def test_a_pattern_fails_if_it_is_left_in_and_passes_if_it_is_removed(good, pattern):
    assert Kind.PATTERN_LEFT in prd.check(NOISY + pattern, good + pattern).found
    assert prd.check(NOISY + pattern, CLEAN).ok


def test_hum_far_above_the_noise_may_be_removed():
    assert prd.check(*humming()).ok


@pytest.mark.parametrize("spacing", [16, 32])
def test_spots_in_rows_are_no_pattern(spacing):
    jittered = spot_field(2, 256, spacing)[0]
    for spots in (jittered, np.tile(jittered[:spacing, :spacing], (256 // spacing,) * 2)):
        assert prd.check(50 * spots + noise(spots.shape), 50 * spots).ok


def test_grains_that_were_wiped_out_fail():
    clean = 120 + 18 * texture(1)
    noisy = clean + noise(clean.shape, 4)
    verdict = prd.check(noisy, gaussian_filter(noisy, 3))
    assert Kind.DETAIL_REMOVED in verdict.found and verdict.suspect.mean() > 0.8


@pytest.mark.parametrize("height", [4, 50])
def test_spots_that_lost_most_of_their_intensity_fail(height):
    spots, where = spot_field(1, 256)
    verdict = prd.check(height * spots + noise(spots.shape), 0.3 * height * spots)
    assert list(verdict.found) == [Kind.DETAIL_REMOVED]
    assert maximum_filter(where, 9)[verdict.suspect].mean() > 0.9


def awkward():
    rng, plain = np.random.default_rng(0), noisy_blobs()
    holed, hot = plain.copy(), plain.copy()
    holed[:20], holed[:, :30], holed[50, 50], holed[70, 70] = np.nan, 0, np.inf, -3.4e38
    hot[rng.random(hot.shape) < 0.003] = 4000
    return {
        "holes": holed,
        "hot pixels": hot,
        "saturated": np.minimum(plain, 170),
        "counts": rng.poisson(blobs() / 60).astype("u1"),
        "sparse counts": rng.poisson(blobs() / 2000).astype("u1"),
        "correlated": blobs() + gaussian_filter(noise((96, 96), 30), 0.7),
        "tiny units": plain * 1e-9,
        "large offset": plain.astype("i8") + 10**12,
        "rgb": noisy_photo(),
        "gray as rgb": np.dstack([plain] * 3).astype("u1"),
    }


@pytest.mark.numerical
@pytest.mark.parametrize("name", awkward())
def test_awkward_noise_passes_when_it_is_removed_and_only_then(name):
    noisy = awkward()[name]
    assert prd.check(noisy, prd.denoise(noisy)).findings == []
    assert list(prd.check(noisy, noisy).found) == [Kind.NOISE_LEFT]


@pytest.mark.parametrize(
    "image",
    [blobs(), photo().astype("u1"), np.ones((40, 40)), np.full((9, 9), np.nan), np.ones((1, 1))],
    ids=["smooth", "photograph", "constant", "missing", "one pixel"],
)
def test_an_image_without_noise_may_stay_as_it_is(image):
    assert prd.check(image, image).ok


@pytest.mark.parametrize("shape", [(1, 200), (3, 7), (17, 33)])
def test_the_truth_passes_at_any_size(shape):
    assert prd.check(blobs(shape) + noise(shape, 5), blobs(shape)).ok


def test_sparse_counts_that_were_rounded_away_fail():
    counts = np.random.default_rng(0).poisson(blobs() / 4000).astype("u1")
    assert Kind.BRIGHTNESS_CHANGED in prd.check(counts, 0 * counts).found


def test_a_fault_is_placed_in_its_plane_and_channel():
    clean = np.broadcast_to(blobs((2, 64, 64)) * [[[1]], [[100]]], (4, 2, 64, 64))
    noisy, result = clean + noise(clean.shape, 10) * [[[1]], [[100]]], clean.copy()
    result[2, 0, 30:34, 40:44] += 50
    verdict = prd.check(noisy, result, axes="TCYX")
    assert np.argwhere(verdict.suspect.any((2, 3))).tolist() == [[2, 0]]
    assert "near T 2, C 0, Y 3" in verdict.findings[0]


def test_blotches_that_only_a_series_shows_to_be_noise_may_be_removed():
    clean = np.broadcast_to(CLEAN[:96, :96], (8, 96, 96))
    noisy = clean + np.stack([20 * texture(1.5, (96, 96), seed) for seed in range(8)])
    assert prd.check(noisy, clean, axes="TYX").ok
    assert not prd.check(noisy[0], clean[0]).ok


def test_of_a_huge_lazy_image_a_sample_is_read(monkeypatch):
    monkeypatch.setattr(windows, "MOST_PATCHES", 2)
    plane, reads = noisy_blobs(), []

    def read(block):
        reads.append(1)
        return plane[None]

    movie = da.zeros((20_000, 96, 96), dtype="f4", chunks=(1, 96, 96)).map_blocks(
        read, meta=plane[None][:0]
    )
    verdict = prd.check(movie, movie, axes="TYX")
    assert Kind.NOISE_LEFT in verdict.found and verdict.coverage == 2 / 20_000 and len(reads) < 200
    assert isinstance(verdict.suspect, da.Array) and verdict.suspect.shape == movie.shape
    checked = verdict.places.patches[0][0][0].start
    assert verdict.suspect[checked].any().compute() and not verdict.suspect[checked + 1, ::2].any()


def test_the_quick_check_needs_no_plan(good):
    noisy = ImageArray.of(NOISY)
    assert drain(quick_check(noisy, ImageArray.of(good))).ok
    assert Kind.NOISE_LEFT in drain(quick_check(noisy, noisy)).found


def test_images_of_different_shapes_are_refused():
    with pytest.raises(ValueError, match="different shapes"):
        prd.check(NOISY, NOISY[1:])


def test_a_batch_flags_a_file_and_still_writes_it(run, tmp_path):
    (folder := tmp_path / "in").mkdir()
    tifffile.imwrite(folder / "hum.tif", humming()[0].astype("f4"))
    tifffile.imwrite(folder / "plain.tif", noisy_blobs())
    for summary in ("2 written, 0 already done", "0 written, 2 already done"):
        status, text = run("denoise", folder, "-o", tmp_path / "out")
        assert status == 0 and f"{summary}, 0 failed. 1 flagged" in text
        [line] = (line for line in text.splitlines() if line.startswith("Flagged"))
        assert "hum.tif: Stripes or a periodic pattern" in line
    _, text = run("denoise", folder / "plain.tif", "-o", tmp_path / "weak.tif", "--strength", 0.3)
    assert "1 written" in text and "lagged" not in text
    _, text = run("measure", tmp_path / "weak.tif", "--noisy", folder / "plain.tif")
    assert "Noise is left in throughout" in text
