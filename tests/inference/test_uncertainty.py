"""The map of each pixel's expected error."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from PIL import Image
from scenery import TINY, blobs, noise, noisy_blobs, noisy_photo, photo, puncta, rms, specimen
from scipy.stats import spearmanr

import napari_prdenoise as prd

RNG = np.random.default_rng
# The bounds stand, and the bundled weights miss them.
OVERSTATED = {
    name: pytest.mark.xfail(reason="99 % of the errors lie within twice the map, not 90 to 98 %")
    for name in ("spots", "movie")
}


def scenes():
    cells = 40 * specimen((160, 160))
    yield "plane", RNG(0).poisson(cells), cells, "YX"
    spots = 20 + 400 * puncta(0.004, 1.3, (160, 160))
    yield "spots", RNG(1).poisson(spots), spots, "YX"
    movie = np.stack([cells[:96, :96] / 3] * 16)
    yield "movie", RNG(2).poisson(movie), movie, "TYX"
    yield "rgb", photo() + noise(photo().shape, 20), photo(), "YXS"


@pytest.mark.numerical
@pytest.mark.parametrize("model", ["fusion", "fusion-fast"])
@pytest.mark.parametrize(
    ("noisy", "clean", "axes"),
    [pytest.param(*s, id=n, marks=OVERSTATED.get(n, ())) for n, *s in scenes()],
)
def test_the_map_says_how_large_the_errors_are_and_where(model, noisy, clean, axes):
    result, sigma = prd.denoise(noisy, model, axes=axes, uncertainty=True)
    error = result - clean
    assert 0.9 < np.mean(np.abs(error) < 2 * sigma) < 0.98
    assert abs(20 * np.log10(rms(sigma) / rms(error))) < 1.5
    y = axes.index("Y")
    blocks = (*clean.shape[:y], clean.shape[y] // 8, 8, clean.shape[y + 1] // 8, 8, -1)
    powers = (np.square(x).reshape(blocks).mean((-4, -2, -1)).ravel() for x in (sigma, error))
    assert spearmanr(*powers).statistic > 0.65


@pytest.mark.parametrize("shape", [(70, 90), (9, 40, 50), (1, 1)])
def test_asking_for_the_map_changes_no_pixel_and_a_lazy_one_is_the_same(shape):
    image = noisy_blobs(shape, dtype=np.uint8)
    result, sigma = prd.denoise(image, uncertainty=True, dtype="uint8")
    np.testing.assert_array_equal(result, prd.denoise(image, dtype="uint8"))
    assert (sigma.shape, sigma.dtype) == (shape, np.float32)
    lazy = prd.denoise(da.from_array(image, 32), uncertainty=True, dtype="uint8")
    assert [x.dtype for x in lazy] == [np.uint8, np.float32]
    np.testing.assert_allclose(da.compute(*lazy)[1], sigma, rtol=0.02)


@pytest.mark.parametrize(("gain", "offset"), [(1e-9, 0), (300, -5e4)])
def test_the_map_is_in_the_units_of_the_image(gain, offset):
    image = noisy_blobs().astype(float)
    plain, scaled = (prd.denoise(x, uncertainty=True)[1] for x in (image, gain * image + offset))
    assert rms(scaled / gain - plain) < 0.02 * rms(plain)


@pytest.mark.parametrize("strength", [0, 0.5])
def test_noise_that_is_left_in_counts_as_error(strength):
    result, sigma = prd.denoise(noisy_blobs(), strength=strength, uncertainty=True)
    assert rms(sigma) == pytest.approx(rms(result - blobs()), rel=0.1)


def test_missing_pixels_have_no_estimate_and_exact_ones_no_error():
    image = np.dstack([noisy_photo(), np.full((160, 160), 255)]).astype(np.float32)
    image[:20, :, :3], image[80, 80, 1] = 0, np.nan
    sigma = prd.denoise(image, axes="YXS", uncertainty=True)[1]
    np.testing.assert_array_equal(np.isnan(sigma), np.isnan(image))
    assert not sigma[:20].any()
    assert not sigma[..., 3].any()
    assert np.nanmin(sigma[25:, :, :3]) > 0


def test_a_hot_pixel_that_is_kept_is_marked_as_an_error():
    image = noisy_blobs()
    image[40, 40] += 5000
    removed, kept = (prd.denoise(image, spikes=s, uncertainty=True)[1] for s in ("remove", "keep"))
    assert removed[40, 40] < 10
    assert kept[40, 40] == pytest.approx(5000, rel=0.02)


@pytest.mark.parametrize("model", ["feature-space", TINY])
def test_a_model_without_the_head_is_refused(model):
    with pytest.raises(ValueError, match="gives no uncertainty map"):
        prd.denoise(noisy_blobs(), model, uncertainty=True)


@pytest.mark.parametrize(
    ("name", "beside"),
    [
        ("b.tif", "b_uncertainty.tif"),
        ("b.OME.tif", "b_uncertainty.OME.tif"),
        ("b.ome.zarr", "b_uncertainty.ome.zarr"),
    ],
)
def test_the_command_writes_the_map_beside_the_result(run, tmp_path, name, beside):
    image, calibration = noisy_blobs((2, 40, 50), dtype=np.uint16), {"axes": "CYX", "unit": "um"}
    tifffile.imwrite(
        tmp_path / "a.tif", image, imagej=True, resolution=(4, 4), metadata=calibration
    )
    assert run("denoise", tmp_path / "a.tif", "-o", tmp_path / name, "--uncertainty")[0] == 0
    files = [prd.read_images(tmp_path / x)[0] for x in (name, beside)]
    for file, expected in zip(files, prd.denoise(image, axes="CYX", uncertainty=True), strict=True):
        np.testing.assert_allclose(file.data, expected, rtol=1e-3)
        assert (file.axes, file.steps["X"][0]) == ("CYX", 0.25)


def test_a_batch_adds_missing_maps_and_replaces_nothing_else(run, tmp_path):
    (folder := tmp_path / "in").mkdir()
    Image.fromarray(noisy_photo()[:48, :48]).save(folder / "a.png")
    tifffile.imwrite(folder / "b.tif", noisy_blobs((48, 48)))
    command = "denoise", folder, "-o", tmp_path / "out"
    assert "2 written" in run(*command)[1]
    (mine := tmp_path / "out/b_uncertainty.tif").write_text("mine")
    assert "1 written, 0 already done, 1 failed" in run(*command, "--uncertainty")[1]
    assert mine.read_text() == "mine"
    assert tifffile.imread(tmp_path / "out/a_uncertainty.tif").dtype == np.float32
    mine.unlink()
    assert "1 written, 1 already done" in run(*command, "--uncertainty")[1]
    assert "2 already done" in run(*command)[1]


def test_a_map_never_replaces_an_input(run, tmp_path):
    for name in ("a.tif", "b_uncertainty.tif"):
        tifffile.imwrite(tmp_path / name, noisy_blobs((48, 48)))
    options = "-o", tmp_path / "b.tif", "--uncertainty", "--overwrite"
    (tmp_path / "link.tif").symlink_to(tmp_path / "b_uncertainty.tif")
    assert run("denoise", tmp_path / "link.tif", *options)[0] == 1
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "link.tif"), noisy_blobs((48, 48)))
