"""Sums with their errors, the share of a spot that is kept, the estimated gain, and methods."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scenery import blobs, noise, noisy_blobs, rms, specimen, spot_field, texture
from scipy.ndimage import sum_labels

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.jobs import drain
from napari_prdenoise.metrics.areas import LabelImage, Outlines
from napari_prdenoise.metrics.assessment import assess
from napari_prdenoise.metrics.report import NamedImage
from napari_prdenoise.metrics.spots import report_spots, spot_shares
from napari_prdenoise.metrics.sums import report_sums, sum_regions
from napari_prdenoise.settings import Settings
from napari_prdenoise.workflows.methods import methods_text

CLEAN = 40 * specimen((192, 192))
Y, X = np.indices(CLEAN.shape)
SQUARES = Y // 8 * 100 + X // 8 + 1


def sums(noisy, result, axes, labels):
    images, areas = (
        [ImageArray(x, axes) for x in (noisy, result)],
        LabelImage.on(noisy.shape, axes, labels),
    )
    return drain(sum_regions(images, regions.whole(noisy.shape), areas))


@pytest.mark.parametrize(
    "noisy",
    [
        CLEAN + noise(CLEAN.shape, 6),
        np.random.default_rng(0).poisson(CLEAN),
        CLEAN + 6 * texture(0.7, CLEAN.shape, seed=5),
    ],
    ids=["white", "Poisson", "correlated"],
)
def test_the_errors_of_sums_hold(noisy):
    [found] = sums(noisy, prd.denoise(noisy), "YX", SQUARES)
    raw, denoised = (found.sums - sum_labels(CLEAN, SQUARES, found.numbers)) / found.errors
    assert rms(raw) == pytest.approx(1, abs=0.2)
    assert (np.abs(denoised) < 2).mean() > 0.95


@pytest.mark.parametrize("colours", ["related", "apart", "gray"])
def test_the_error_of_an_rgb_sum_holds(colours):
    tint = {"related": 2, "apart": 20, "gray": 0}[colours] * np.array([1, 0, -1])
    clean = CLEAN[..., None] + texture(6, CLEAN.shape)[..., None] * tint
    grain = noise((*CLEAN.shape, 1 if colours == "gray" else 3), 6)
    [found] = sums(clean + grain, clean, "YXS", SQUARES)
    truth = sum_labels(clean.mean(2), SQUARES, found.numbers)
    assert rms((found.sums[0] - truth) / found.errors[0]) == pytest.approx(1, abs=0.2)


def test_lost_intensity_is_within_the_error_and_is_reported():
    spots, where = spot_field(1.5, 128)
    labels, noisy = where * (Y // 32 * 4 + X // 32 + 1)[:128, :128], 8 * spots + noise(spots.shape)
    images = [NamedImage("raw", noisy), NamedImage("dimmed", 3 * spots)]
    areas = LabelImage.on(noisy.shape, "YX", labels)
    report = drain(report_sums(images, "YX", regions.whole(noisy.shape), areas))
    for number, row in enumerate(report.rows, 1):
        assert abs(row.values[1] - 8 * spots[labels == number].sum()) < 2 * row.errors[1]
    assert "changed 16 of 16 sums" in report.notes[0]


def test_labels_through_z_are_volumes_and_missing_pixels_do_not_count():
    noisy, labels = noisy_blobs((3, 40, 40)), np.zeros((3, 40, 40), "u2")
    labels[:2, 5:15, 5:15], labels[2, 20:, 20:], noisy[0, 6, 6] = 7, 300, np.nan
    [found] = sums(noisy, blobs(noisy.shape), "ZYX", labels)
    assert found.numbers.tolist() == [7, 300] and found.pixels.tolist() == [199, 400]
    assert found.sums[0] == pytest.approx([np.nansum(noisy[labels == n]) for n in (7, 300)])
    assert found.errors[0] == pytest.approx(10 * found.pixels**0.5, rel=0.2)


def test_outlines_may_overlap_or_lie_outside():
    noisy, square = noisy_blobs(), np.array([[0, 0], [0, 10], [10, 10], [10, 0]]) + 9.5
    areas = Outlines([square, square + 500, square + 5], noisy.shape)
    [found] = drain(sum_regions([ImageArray(noisy, "YX")] * 2, regions.whole(noisy.shape), areas))
    assert found.numbers.tolist() == [1, 3]
    assert found.sums[0] == pytest.approx([noisy[10:20, 10:20].sum(), noisy[15:25, 15:25].sum()])


@pytest.mark.parametrize(
    ("labels", "message"),
    [(np.ones((9, 9), int), "shape"), (np.full((8, 8), 0.5), "whole numbers")],
)
def test_labels_that_do_not_fit_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        LabelImage.on((3, 8, 8), "TYX", labels).members(regions.whole((1, 8, 8)))


def test_labels_may_be_floats_and_have_their_axes_in_another_order():
    labels = np.zeros((2, 2, 8, 8), "f4")
    labels[1, 0, 3, 4] = 7
    areas = LabelImage.on(labels.shape, "TZYX", labels, "ZTYX")
    found = areas.members((slice(0, 1), slice(1, 2), slice(0, 8), slice(0, 8)))
    assert [x.tolist() for x in found] == [[7], [3], [4]]


def test_each_result_that_changed_the_sums_is_named():
    noisy = noisy_blobs()
    images = [NamedImage(*x) for x in (("raw", noisy), ("good", blobs()), ("dim", blobs() / 2))]
    areas = LabelImage.on(noisy.shape, "YX", SQUARES[:96, :96])
    report = drain(report_sums(images, "YX", regions.whole(noisy.shape), areas))
    assert [x[:4] for x in report.notes if "changed" in x] == ["dim:"]


def test_spots_are_not_tried_with_other_weights_than_made_the_result():
    images, record = [NamedImage(x, CLEAN) for x in "ab"], {"model": "fusion", "weights": "0123"}
    with pytest.raises(ValueError, match="other weights"):
        drain(report_spots(images, CLEAN[None], record, 0))


def test_fainter_spots_keep_less_and_all_is_kept_at_no_strength():
    planes = noise((1, 128, 128))
    planes[:, :40, :40] = np.nan
    shares = drain(spot_shares(planes, Settings()))[:, 0]
    assert (np.diff(shares) > 0).all() and shares[0] < 0.6 and 0.8 < shares[-1] < 1.05
    weak = drain(spot_shares(planes[:, 64:, 64:], Settings(strength=0.01)))[:, 0]
    assert weak == pytest.approx(1, abs=0.02)
    with pytest.raises(ValueError, match="too little"):
        drain(spot_shares(np.ones((1, 64, 64)), Settings()))


def test_the_gain_is_the_noise_over_the_expected_error_without_padding():
    noisy, clean, errors = noisy_blobs(), blobs(), np.ones((96, 96))
    noisy[:30] = clean[:30] = errors[:30] = 0
    job = assess(NamedImage("a", noisy), [NamedImage("b", clean, errors)], None, "YX")
    assert drain(job).rows[-1].values == [None, pytest.approx(20, abs=0.7)]


def test_the_methods_text_cites_the_model_that_was_used():
    record = {"software": "napari-prdenoise 0.3.0", "model": "feature-space", "strength": 0.5}
    text = methods_text(record)
    assert "0.3.0" in text and "strength 0.5" in text and "10.1117/1.JEI" in text
    assert "Wang" not in text and "()" not in text and methods_text({}) == ""
    assert '"deleted"' in methods_text(record | {"model": "deleted"})


def test_the_command_gives_traces_the_gain_and_the_methods(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    movie, labels = noisy_blobs((3, 48, 48)), SQUARES[:48, :48].astype("u2")
    tifffile.imwrite("=a.tif", movie, imagej=True, metadata={"axes": "TYX", "finterval": 2.5})
    tifffile.imwrite("labels.tif", labels)
    run("denoise", "=a.tif", "-o", "b.tif", "--uncertainty")
    command = "measure", "b.tif", "--noisy", "=a.tif"
    _, text = run(*command, "--methods", "--csv", "figures.csv")
    assert "Est. gain, dB" in text and "measured in the image as 10" in text
    methods = text.strip().splitlines()[-1]
    assert "10.1038/s41598-024-60139-x" in methods and str(tmp_path) not in methods
    assert ["Methods", "", methods] in read("figures.csv")

    assert run(*command, "--labels", "labels.tif", "--csv", "sums.csv")[0] == 0
    header, *rows = read("sums.csv")
    assert header == ["Image", "Region", "T", "Time, s", "Pixels", "Sum", "Error", "Methods"]
    assert len(rows) == 2 * 3 * 36 and rows[72][:5] == ["'=a.tif", "1", "2", "5.0", "64"]
    assert float(rows[72][5]) == pytest.approx(movie[2, :8, :8].sum()) and rows[108][-1] == methods

    status, text = run("measure", "b_uncertainty.tif", "--noisy", "=a.tif")
    assert status == 2 and "is an uncertainty map" in text


def read(name):
    return list(csv.reader(Path(name).read_text("utf-8-sig").splitlines()))
