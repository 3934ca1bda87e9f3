"""Neighbouring planes help where they show the same scene, and do no harm where they do not."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scenery import agreement, blobs, noise, photo, rms

import napari_prdenoise as prd
from napari_prdenoise.arrays import regions
from napari_prdenoise.arrays.axes import context_axis
from napari_prdenoise.inference.series import neighbours

SCENE = photo().mean(-1)[:96, :112]


def movie(length=5, sigma=25):
    return (SCENE + noise((length, *SCENE.shape), sigma)).astype(np.float32)


def gain(noisy, clean):
    """In dB, over denoising each plane on its own."""
    alone, helped = (prd.denoise(noisy, axes="TYX", context=c) for c in (None, "auto"))
    return 20 * np.log10(rms(alone - clean) / rms(helped - clean))


@pytest.mark.parametrize(("length", "least"), [(2, 1), (4, 2.3), (9, 2.7)])
def test_a_still_scene_gains(length, least):
    assert gain(movie(length), SCENE) > least


def test_unrelated_identical_and_fast_moving_planes_lose_little():
    unrelated = np.stack([SCENE, blobs(SCENE.shape), SCENE[::-1], SCENE[:, ::-1], 255 - SCENE])
    moving = np.stack([photo()[:96, 12 * i :, 1][:, :96] for i in range(5)])
    for clean in (unrelated, moving):
        assert gain(clean + noise(clean.shape, 25), clean) > -0.1
    assert gain(movie(1).repeat(5, 0), SCENE) > -0.1


@pytest.mark.parametrize(("width", "peak"), [(0.1, 10), (0.1, 1e4), (0.7, 5), (1, 5), (2, 3)])
def test_a_flash_stays_in_its_own_frame(width, peak):
    y, x = np.mgrid[:128, :128] % 32 - 16
    shape = np.exp(-0.5 * (y**2 + x**2) / width**2)
    clean = peak * shape * (np.arange(5) == 2)[:, None, None]
    # Opposite noise in the second channel cancels the noise's own share of the amplitudes.
    noisy = clean + np.multiply.outer([1, -1], noise(clean.shape))
    alone, helped = (
        prd.denoise(noisy, axes="CTYX", context=c)[..., shape == 1].mean((0, 2))
        for c in (None, "auto")
    )
    assert helped[2] > 0.95 * alone[2]
    assert np.abs(helped[[0, 1, 3, 4]]).max() < min(0.1 * peak, 0.5)


def test_bad_pixels_and_extreme_planes_do_not_reach_their_neighbours():
    image = movie()
    image[0], image[1, 30:40, 30:40], image[3, 60, 60], image[4] = (
        0,
        np.nan,
        np.inf,
        1e30 * image[4],
    )
    result = prd.denoise(image, axes="ZYX")
    np.testing.assert_array_equal(np.isfinite(result), np.isfinite(image))
    assert not result[0].any()
    assert rms(result[2] - SCENE) < rms(prd.denoise(image[2]) - SCENE)


@pytest.mark.parametrize(
    ("axes", "shape", "context", "expected"),
    [
        ("TZCYX", (9, 5, 2, 8, 8), "auto", 1),
        ("TZCYX", (9, 2, 2, 8, 8), "auto", 0),
        ("TZCYX", (9, 5, 2, 8, 8), "t", 0),
        ("TZCYX", (1, 1, 5, 8, 8), "auto", None),
        ("ZYX", (1, 8, 8), "Z", None),
        ("QYX", (9, 8, 8), "auto", None),
        ("QYXC", (9, 8, 8, 2), "Z", 0),
        ("YXT", (8, 8, 9), "auto", 2),
    ],
)
def test_which_axis_is_used(axes, shape, context, expected):
    assert context_axis(shape, axes, context) == expected


@pytest.mark.parametrize("context", ["C", "Y", "T", "ZZ", "", 7, True])
def test_channels_and_absent_axes_are_refused(context):
    with pytest.raises(ValueError, match="neighbouring planes"):
        prd.denoise(noise((2, 3, 8, 8)), axes="CZYX", context=context)


def test_only_a_stack_network_can_be_asked_for_neighbours():
    with pytest.raises(ValueError, match="does not use neighbouring planes"):
        prd.denoise(movie(2), "fusion-paper", context="T")


@pytest.mark.parametrize("axes", ["CYX", None])
def test_channels_and_unknown_axes_stay_apart(axes):
    assert agreement(prd.denoise(movie(), axes=axes)[2], prd.denoise(movie()[2])) > 70


@given(st.integers(2, 12), st.data())
def test_a_part_of_a_stack_has_the_neighbours_that_it_has_in_the_whole(length, draws):
    start = draws.draw(st.integers(0, length - 1))
    part = slice(start, draws.draw(st.integers(start + 1, length)))
    read = neighbours.needed(part, length)
    local = neighbours.indices(*regions.within((part,), (read,)), read.stop - read.start)
    whole = neighbours.indices(slice(0, length), length)
    np.testing.assert_array_equal(np.where(local < 0, -1, local + read.start), whole[:, part])
    assert all(len({i, *row} - {-1}) == min(length, 5) for i, row in enumerate(whole.T))


@pytest.mark.usefixtures("float32")
def test_tiles_chunks_axis_order_and_units_change_nothing(monkeypatch):
    image = blobs((300, 40)) + noise((8, 2, 300, 40), 30)
    whole = prd.denoise(image, axes="TCYX")
    assert agreement(prd.denoise(image, axes="TCYX", tile=100), whole) > 100
    assert agreement(prd.denoise(image[:, 1], axes="ZYX"), whole[:, 1]) > 100
    order = 2, 1, 3, 0
    assert agreement(prd.denoise(image.transpose(order), axes="YCXT"), whole.transpose(order)) > 100
    assert agreement(prd.denoise(1e-6 * (image + 5e4), axes="TCYX") * 1e6 - 5e4, whole) > 100
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 128 * 40)
    monkeypatch.setattr(regions, "BAND", 128)
    lazy = prd.denoise(da.from_array(image), axes="TCYX")
    assert lazy.numblocks == (2, 2, 2, 1)
    assert agreement(lazy.compute(), whole) > 100


def test_the_command_takes_the_axis_from_the_file(run, tmp_path, monkeypatch):
    monkeypatch.setattr(regions, "CHUNK_PIXELS", SCENE.size)
    source = tmp_path / "in.tif"
    tifffile.imwrite(source, movie(7), imagej=True, metadata={"axes": "TYX"})
    for options, context in (((), "T"), (("--context", "none"), None)):
        assert run("denoise", source, "-o", tmp_path / f"{context}.tif", *options)[0] == 0
        result = tifffile.imread(tmp_path / f"{context}.tif")
        assert agreement(result, prd.denoise(movie(7), axes="TYX", context=context)) > 70
