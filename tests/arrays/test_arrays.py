"""Shapes, dtypes and bad input."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenery import agreement, blobs, noise, noisy_blobs, rms

import napari_prdenoise as prd


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (500, 1), (2, 2), (840, 643)])
def test_any_plane_size(shape):
    result = prd.denoise(noise(shape).astype(np.float32))
    assert result.shape == shape
    assert np.isfinite(result).all()


def test_every_side_up_to_70():
    for side in range(1, 71):
        image = noise((side, 71 - side))
        result = prd.denoise(image)
        assert result.shape == image.shape
        assert result.std() < image.std()


@pytest.mark.parametrize(
    ("shape", "axes", "plane"),
    [
        ((1, 32, 32), None, np.s_[0]),
        ((35, 148, 187), None, np.s_[20]),
        ((5, 64, 64, 2), None, np.s_[3, :, :, 1]),
        ((5, 64, 64, 2), "ZYXC", np.s_[3, :, :, 1]),
        ((2, 1, 3, 40, 50), "TZCYX", np.s_[1, 0, 2]),
        ((40, 6, 50), "yzx", np.s_[:, 4]),
        ((3, 64, 64), None, np.s_[1]),
        ((4, 64, 64), None, np.s_[3]),
        ((64, 64, 3), None, np.s_[..., 2]),
    ],
)
def test_other_axes_hold_independent_planes(shape, axes, plane):
    image = noise(shape, 10).astype(np.float32)
    image[plane] += blobs(image[plane].shape)
    result = prd.denoise(image, axes=axes, context=None)
    assert result.shape == shape
    assert agreement(result[plane], prd.denoise(image[plane])) > 70


def test_uint8_stack_of_three_planes_is_not_rgb():
    image = np.stack([blobs()] * 3) + noise((3, 96, 96), 5)
    image = image.astype(np.uint8)
    assert agreement(prd.denoise(image)[0], prd.denoise(image[0])) > 70


def test_channels_of_very_different_brightness_do_not_leak():
    dim = noisy_blobs(seed=1) / 100
    result = prd.denoise(np.stack([noisy_blobs() * 1e4, dim], -1))
    assert agreement(result[..., 1], prd.denoise(dim)) > 70


@pytest.mark.parametrize("dtype", [*"bBhHiIqQefd", ">u2", ">i4", ">f4", ">f8"])
def test_every_dtype_gives_the_result_of_its_float_copy(dtype):
    image = (noisy_blobs() / 2).round()
    typed = image.astype(dtype)
    result = prd.denoise(typed)
    assert result.dtype == (np.float64 if dtype in ("d", ">f8") else np.float32)
    np.testing.assert_allclose(result, prd.denoise(image), atol=1e-4)
    np.testing.assert_array_equal(typed, image)


def test_read_only_and_reversed_input_is_not_modified():
    image = noisy_blobs()
    image[5, 5] = np.nan
    before = image.copy()
    image.flags.writeable = False
    np.testing.assert_array_equal(prd.denoise(image), prd.denoise(before))
    np.testing.assert_array_equal(
        prd.denoise(image[::-1, ::-1]), prd.denoise(before[::-1, ::-1].copy())
    )
    np.testing.assert_array_equal(image, before)


@pytest.mark.parametrize(
    ("gain", "offset", "dtype"),
    [
        (12, 500, np.uint16),
        (0.3, 30_000, np.uint16),
        (1e-11, 0, np.float32),
        (1e7, 0, np.float32),
        (4, -1000, np.int16),
        (1, 1e12, np.float64),
        (1e-200, 0, np.float64),
    ],
)
def test_any_units_are_denoised_equally_well(gain, offset, dtype):
    clean, noisy = blobs(), blobs() + noise((96, 96), 10)
    scaled = gain * noisy + offset
    scaled = (scaled.round() if np.dtype(dtype).kind != "f" else scaled).astype(dtype)
    result = (prd.denoise(scaled).astype(float) - offset) / gain
    assert rms(result - clean) < 1.05 * rms(prd.denoise(noisy) - clean) < 4


def test_integer_dtype_rounds_and_clips():
    image = noisy_blobs() * 4 - 100
    with pytest.warns(UserWarning, match="changed the total intensity"):
        result = prd.denoise(image, dtype="uint8")
    np.testing.assert_array_equal(result, prd.denoise(image).round().clip(0, 255))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_wide_integers_never_wrap(dtype):
    with pytest.warns(UserWarning, match="intensity"):
        assert (
            prd.denoise(noisy_blobs() * 1e20 + 1e21, dtype=dtype).min() > 0.99 * np.iinfo(dtype).max
        )


def test_rounding_warns_only_when_it_loses_intensity(recwarn):
    prd.denoise(noisy_blobs(), dtype=np.uint16)
    assert not recwarn
    counts = np.random.default_rng(0).poisson(0.3, (96, 96))
    with pytest.warns(UserWarning, match="float32 result keeps it"):
        prd.denoise(counts, dtype=np.uint8)


@given(st.floats(0, 1))
def test_strength_blends(strength):
    image = noisy_blobs((40, 40))
    blend = image + strength * (prd.denoise(image) - image)
    np.testing.assert_allclose(prd.denoise(image, strength=strength), blend, atol=1e-3)


def test_lists_and_masked_arrays():
    image = noisy_blobs((40, 40))
    np.testing.assert_allclose(prd.denoise(image.tolist()), prd.denoise(image), atol=0.1)
    masked = np.ma.masked_array(image, np.eye(40))
    np.testing.assert_array_equal(np.isnan(prd.denoise(masked)), masked.mask)


def test_progress_rises_to_the_total():
    calls = []
    prd.denoise(noisy_blobs((3, 64, 64)), tile=32, progress=lambda *step: calls.append(step))
    assert len(calls) == 12
    assert calls == sorted(calls)
    assert calls[-1][0] == calls[-1][1]


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((0, 8)), {}, "empty"),
        (np.zeros(8), {}, "two or more axes"),
        (np.zeros((8, 8), complex), {}, "complex128"),
        (np.zeros((8, 8), bool), {}, "bool"),
        (np.zeros((8, 8), object), {}, "object"),
        (da.zeros((8, 8), dtype=bool), {}, "bool"),
        ("image.tif", {}, "not intensities"),
        (np.zeros((8, 8)), {"axes": "ZYX"}, "do not fit"),
        (np.zeros((8, 8)), {"axes": "ZX"}, "must include Y and X"),
        (np.zeros((8, 8, 8)), {"axes": "YXX"}, "repeat no letter"),
        (np.zeros((8, 8, 8)), {"axes": "YXS"}, "Use C for channels"),
        (np.zeros((8, 8)), {"strength": 1.5}, "between 0 and 1"),
        (np.zeros((8, 8)), {"strength": np.nan}, "between 0 and 1"),
        (np.zeros((8, 8)), {"tile": 0}, "tile size"),
        (np.zeros((8, 8)), {"dtype": "text"}, "cannot be"),
        (np.zeros((8, 8)), {"dtype": bool}, "cannot be"),
        (np.zeros((8, 8)), {"device": "gpu"}, "Unknown device"),
        (np.zeros((8, 8)), {"context": "Z"}, "neighbouring planes"),
        (np.full((8, 8), np.nan), {"dtype": "uint8"}, "Use a float dtype"),
        (np.broadcast_to(np.uint8(0), (10**4, 10**4, 10**4)), {}, "more than the free memory"),
    ],
)
def test_bad_input_is_refused(image, options, message):
    with pytest.raises(ValueError, match=message):
        prd.denoise(image, **options)
