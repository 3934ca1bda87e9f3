"""Hot pixels and cosmic rays go, and small things that passed through the optics stay."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scenery import blobs, noise, puncta, spot_field

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.inference.engine import denoise_region
from napari_prdenoise.inference.planning import make_plan
from napari_prdenoise.io.formats import open_images
from napari_prdenoise.jobs import drain
from napari_prdenoise.settings import Settings

pytestmark = pytest.mark.numerical

CLUSTERS = {
    "pair": [[1, 1]],
    "diagonal": [[1, 0], [0, 0.6]],
    "square": [[1, 0.7], [0.8, 0.9]],
    "track": [[0.5, 1, 0.8, 0.6, 0.3]],
    "oblique track": [[0.4, 0, 0, 0], [0, 1, 0.7, 0], [0, 0, 0.5, 0.6]],
}


def count(image, **settings):
    array = ImageArray.of(image)
    return drain(denoise_region(drain(make_plan(array, Settings(**settings))), array)).spikes


@pytest.mark.parametrize("name", CLUSTERS)
@given(top=st.integers(0, 60), left=st.integers(1, 58), height=st.floats(2.7, 9))
def test_a_small_cluster_is_removed(name, top, left, height):
    cluster, clean = np.array(CLUSTERS[name]), blobs((64, 64)) / 4
    image = clean + noise(clean.shape, 3)
    image[top:, left:][: len(cluster), : cluster.shape[1]] += 10**height * cluster
    assert np.abs(prd.denoise(image) - clean).max() < 7


@pytest.mark.parametrize("width", [0.6, 0.7, 1])
@pytest.mark.parametrize("peak", [30, 300, 30_000])
def test_narrow_spots_are_no_spikes(width, peak):
    assert count(np.random.default_rng(0).poisson(9 + peak * spot_field(width, 256)[0])) == 0


@pytest.mark.parametrize("level", [0.003, 0.05, 1])
def test_single_photons_are_no_spikes(level):
    rng = np.random.default_rng(0)
    counts = rng.poisson(level, (256, 256))
    assert count(counts) == count(rng.gamma(counts + 1e-9, 40).round()) == 0


def test_lines_and_dense_spots_are_no_spikes():
    lines = np.eye(128)
    lines[40, 10:30] = lines[70:, 20] = 1
    assert count(200 * lines + noise(lines.shape)) == 0
    assert count(np.random.default_rng(0).poisson(20 + 100 * puncta(0.06, 0.8))) == 0


def test_a_warm_pixel_that_only_the_whole_movie_shows_leaves_no_dot():
    warm = np.zeros((64, 64))
    warm[8::16, 8::16] = 4
    assert np.abs(prd.denoise(warm + noise((30, 64, 64)), axes="TYX"))[:, warm > 0].mean() < 0.3


@pytest.mark.parametrize("length", [2, 12])
def test_a_cosmic_ray_leaves_no_trace_in_its_plane_or_the_next(length):
    movie = noise((length, 64, 64))
    movie[1, 20, 30] = 5000
    assert np.abs(prd.denoise(movie, axes="TYX")).max() < 1.5


@pytest.mark.parametrize("suffix", ["tif", "ome.tif", "ome.zarr"])
@pytest.mark.parametrize("spikes", ["remove", "keep"])
def test_a_files_record_counts_them(run, tmp_path, monkeypatch, suffix, spikes):
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 64 * 64)
    image = (100 + noise((3, 64, 64), 3)).astype(np.uint16)
    image[0, 5, 5] = image[1, 40, 9] = image[2, 30, 30] = 4000
    tifffile.imwrite(tmp_path / "in.tif", image, imagej=True, metadata={"axes": "CYX"})
    arguments = "denoise", tmp_path / "in.tif", "-o", tmp_path / f"a.{suffix}", "--spikes", spikes
    status, text = run(*arguments)
    assert status == 0 and "hot or dead pixels: 3" in text
    [(pixels, header)] = open_images(tmp_path / f"a.{suffix}")
    assert (header.provenance["spikes"], header.provenance["spike_pixels"]) == (spikes, 3)
    assert (np.asarray(pixels).max() == 4000) == (spikes == "keep")
    assert "1 already done" in run(*arguments)[1]
