"""The result depends on neither how an image is cut up nor its units."""

import dask.array as da
import numpy as np
import pytest
import torch
import zarr
from hypothesis import given
from hypothesis import strategies as st
from scenery import agreement, blobs, noise, noisy_blobs, noisy_photo, rms

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.inference.engine import denoise_region
from napari_prdenoise.inference.planning import make_plan
from napari_prdenoise.jobs import drain
from napari_prdenoise.models.catalogue import BUNDLED
from napari_prdenoise.models.networks.non_blind.noise_model import NoiseModel
from napari_prdenoise.models.spec import Needs
from napari_prdenoise.settings import Settings


def awkward():
    """Sparse counts, padding, a hole and a hot pixel, across the borders of tiles."""
    image = np.random.default_rng(0).poisson(blobs((230, 251)) * np.geomspace(1e-5, 1, 251))
    image = image.astype(np.float32)
    image[:30, 100:], image[90:110, 180:200], image[128, 192] = 0, np.nan, 1e5
    return image


IMAGES = {"gray": noisy_blobs((230, 251)), "colour": noisy_photo(), "awkward": awkward()}


@pytest.mark.parametrize("name", IMAGES)
@pytest.mark.parametrize("float32", ["1", "0"])
def test_tiles_match_the_whole_and_leave_no_seam(name, float32, monkeypatch):
    monkeypatch.setenv("PRDENOISE_FLOAT32", float32)
    image = IMAGES[name]
    tiled, whole = (prd.denoise(image, tile=tile) for tile in (63, 1000))
    ordinary = image < 1e4
    error = np.where(ordinary, tiled - whole, 0) / rms((image - whole)[ordinary])
    assert rms(error) < (0.001 if float32 == "1" else 0.01)
    steps = [rms(line) for axis in (0, 1) for line in np.diff(error.swapaxes(0, axis), axis=0)]
    assert max(steps) < (0.005 if float32 == "1" else 0.02)


@pytest.mark.parametrize(
    ("model", "index", "stack"),
    [(m, i, False) for m in BUNDLED for i in (0, -1)] + [("fusion", 0, True)],
)
@pytest.mark.numerical
def test_the_halo_covers_what_a_pixel_depends_on(model, index, stack):
    variant = prd.load_model(model).variants[index]
    footprint, shape = variant.spec.footprint_with(stack), (1, variant.channels, 320, 320)
    image, told = torch.tensor(noise(shape, 0.4), dtype=torch.float32), []
    if variant.spec.needs is Needs.NOISE_MODEL:
        # A level that is too low brings the ceiling into play.
        told += NoiseModel.fit(image, 0 * image, image / 2)
    if stack:
        told += torch.tensor(noise((1, 10, *shape[1:]), 0.4, 1)).float(), torch.ones(1, 10)
    inside = np.s_[..., 144:160, 144:160]
    far = torch.ones(shape, dtype=torch.bool)
    far[
        ...,
        144 - footprint.halo : 160 + footprint.halo,
        144 - footprint.halo : 160 + footprint.halo,
    ] = False
    near = torch.ones(shape, dtype=torch.bool)
    near[..., 144 - footprint.halo // 3 : 160 + footprint.halo // 3, :] = False
    with torch.no_grad():
        same, other, closer = (
            variant.network(torch.where(where, -image, image), *told)[inside]
            for where in (torch.tensor(False), far, near)
        )
    # A network that is told the noise has a halo that leaves out half a percent of it.
    assert (other - same).abs().max() < (0.002 if told else 2e-6) < (closer - same).abs().max()
    if not told:
        result = variant.network(image.requires_grad_(), *told)[..., 128:136, 128:136]
        [gradient] = torch.autograd.grad(result.square().sum(), image)
        reach = gradient.abs().sum((0, 1)).nonzero()
        assert 128 - footprint.halo <= reach.min() < 128 - footprint.halo + 20
        assert reach.max() < 136 + footprint.halo


@pytest.mark.parametrize("name", ["gray", "colour"])
@pytest.mark.parametrize(("float32", "least"), [("1", 100), ("0", 60)])
@given(gain=st.floats(-9, 9).map(lambda power: 10**power), offset=st.floats(-1e5, 1e5))
@pytest.mark.numerical
def test_gain_and_offset_pass_through(name, float32, least, gain, offset):
    image, axes = IMAGES[name][:64, :64].astype(float), "YXS"[: IMAGES[name].ndim]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRDENOISE_FLOAT32", float32)
        scaled = prd.denoise(gain * (image + offset), axes=axes)
        assert agreement(scaled / gain - offset, prd.denoise(image, axes=axes)) > least


@given(st.integers(0, 200), st.integers(0, 200), st.integers(1, 30))
def test_any_region_equals_that_part_of_the_whole(top, left, side):
    image, region = IMAGES["gray"], (slice(top, top + side), slice(left, left + side))
    array = ImageArray.of(image)
    part = drain(denoise_region(drain(make_plan(array, Settings())), array, region))
    np.testing.assert_allclose(part.pixels, prd.denoise(image)[region], atol=0.3)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 128 * 70)
    monkeypatch.setattr(regions, "BAND", 128)


@pytest.mark.usefixtures("small_chunks", "float32")
@pytest.mark.parametrize("wrap", [lambda x: da.from_array(x, 37), zarr.array], ids=["dask", "zarr"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((2, 403, 70), None), ((7, 40, 50), "TYX"), ((300, 70, 3), "YXS"), ((70, 2, 300), "XCY")],
)
def test_lazy_input_gives_the_same_result_lazily(wrap, shape, axes):
    image = noisy_blobs(shape, dtype=np.uint16)
    result = prd.denoise(wrap(image), axes=axes)
    assert isinstance(result, da.Array)
    assert result.npartitions > 1
    whole = prd.denoise(image, axes=axes)
    assert rms(result.compute() - whole) < 0.001 * rms(image - whole)


def test_memory_mapped_input(tmp_path):
    np.save(tmp_path / "a.npy", IMAGES["gray"])
    result = prd.denoise(np.load(tmp_path / "a.npy", mmap_mode="r"))
    np.testing.assert_array_equal(result, prd.denoise(IMAGES["gray"]))


@pytest.mark.numerical
def test_a_huge_lazy_stack_reads_only_what_is_asked_for():
    read = []

    def source(block_id=None):
        read.append(block_id)
        return np.random.default_rng(block_id).poisson(50, (1, 512, 12900)).astype(np.uint16)

    stack = da.map_blocks(
        source, chunks=((1,) * 116, (512,) * 4, (12900,)), meta=np.empty((0,) * 3, "u2")
    )
    result = prd.denoise(stack)
    assert result.size > 2**31
    assert len(read) < 50
    read.clear()
    corner = result[-1, -64:, -64:].compute()
    assert sorted(read) == [(115, 2, 0), (115, 3, 0)]
    assert abs(corner.mean() - 50) < 1 and corner.std() < 1
