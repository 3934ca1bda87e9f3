import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenery import blobs, noise, noisy_photo, photo, rms
from scipy.ndimage import gaussian_filter, rotate, shift

from napari_prdenoise.arrays import ImagePair
from napari_prdenoise.jobs import drain
from napari_prdenoise.training.finetune.holdout import hold_out
from napari_prdenoise.training.finetune.matching import match_pair
from napari_prdenoise.training.finetune.patches import Patch

pytestmark = pytest.mark.numerical

CLEAN = photo().mean(-1)
NOISY = CLEAN + noise(CLEAN.shape, 15)


def prepared(noisy, clean, axes=None):
    return drain(match_pair(ImagePair.of(noisy, clean, axes), "Pair", 20))


def error(patch, noisy, clean):
    """Of the matched reference, in the noisy image's units."""
    noisy = np.moveaxis(np.atleast_3d(noisy), -1, 0)
    matched = noisy + (patch.clean - patch.noisy) * noisy[0].std() / np.nanstd(patch.noisy[0])
    return rms((matched - clean)[np.isfinite(matched)])


@given(st.floats(0.02, 200), st.floats(-1e4, 3e4), st.integers(-9, 9), st.integers(-9, 9))
def test_the_reference_is_registered_and_matched(gain, offset, down, right):
    [patch], note = prepared(
        NOISY, gain * shift(CLEAN, (down, right), order=0, mode="mirror") + offset
    )
    assert error(patch, NOISY, CLEAN) < 0.7
    assert (f"moved by ({-down}, {-right})" if down or right else "already aligned") in note
    assert float(note.split("scaled by ")[1].split()[0]) == pytest.approx(1 / gain, rel=0.015)


def test_a_hot_pixel_in_the_reference_is_left_out():
    clean = CLEAN + noise(CLEAN.shape, 1, seed=1)
    clean[50, 50] = 4000
    assert error(prepared(NOISY, clean)[0][0], NOISY, CLEAN) < 1.5


def test_a_fraction_of_a_pixel():
    clean = blobs((160, 160))
    noisy = clean + noise(clean.shape, 5)
    [patch], _ = prepared(noisy, shift(clean, (2.5, -1.3), mode="mirror").astype(np.uint8))
    assert error(patch, noisy, clean) < 0.6


def test_a_noisy_reference_does_not_bias_the_gain():
    first, second = (CLEAN + noise(CLEAN.shape, 60, seed) for seed in (1, 2))
    assert np.polyfit(second.ravel(), first.ravel(), 1)[0] < 0.6
    _, note = prepared(first, second)
    assert float(note.split("scaled by ")[1].split()[0]) == pytest.approx(1, abs=0.04)


def test_each_colour_and_channel_has_its_own_gain():
    [patch], _ = prepared(noisy_photo(), photo() * [1, 2, 3])
    assert error(patch, noisy_photo(), np.moveaxis(photo(), -1, 0)) < 2
    noisy = np.stack([NOISY, NOISY.T])
    patches, _ = prepared(noisy, np.stack([CLEAN, 50 * CLEAN.T]), "CYX")
    assert error(patches[1], NOISY.T, CLEAN.T) < 0.7


def test_empty_planes_go_by_the_others():
    clean = np.stack([0 * CLEAN, CLEAN, 0 * CLEAN])
    patches, _ = prepared(clean + noise(clean.shape, 15), 4 * np.roll(clean, 3, 2))
    assert len(patches) == 3
    assert all(np.isnan(patch.clean[..., -3:]).all() for patch in patches)


def test_only_a_bounded_sample_of_lazy_data_is_read():
    noisy, clean = (da.broadcast_to(da.from_array(x), (50_000, 160, 160)) for x in (NOISY, CLEAN))
    assert len(prepared(noisy, clean)[0]) == 20


@pytest.mark.parametrize(
    ("noisy", "clean", "message"),
    [
        (NOISY, CLEAN[1:], "different shapes"),
        (NOISY, blobs(CLEAN.shape), "unrelated"),
        (blobs((64, 64)), blobs((64, 64), seed=1), "unrelated"),
        (NOISY, np.ones_like(CLEAN), "unrelated"),
        (NOISY, np.full_like(CLEAN, np.nan), "unrelated"),
        (CLEAN, NOISY, "noisier"),
        (NOISY, CLEAN + noise(CLEAN.shape, 35, 1), "noisier"),
        (NOISY, rotate(CLEAN, 2, reshape=False, mode="mirror"), "rotated"),
        (CLEAN + noise(CLEAN.shape, 5), gaussian_filter(CLEAN, 1.2), "blurred"),
        (NOISY, NOISY, "the same"),
        (NOISY, 2 * NOISY + 5, "the same"),
        (NOISY[:30], CLEAN[:30], "too small"),
    ],
)
def test_bad_pairs_are_refused(noisy, clean, message):
    with pytest.raises(ValueError, match=message):
        prepared(noisy, clean)


@given(st.integers(48, 200), st.integers(48, 200))
def test_no_training_pixel_is_held_out_in_any_plane(height, width):
    places = np.arange(height * width, dtype=np.float32).reshape(1, height, width)
    training, strips = hold_out(
        [
            Patch(places, blobs((1, height, width), seed), places[None][:0], np.empty(0))
            for seed in range(3)
        ]
    )
    trained, held = (np.unique([patch.noisy for patch in part]) for part in (training, strips))
    assert len(held) >= 16 * 48
    assert sorted([*trained, *held]) == list(range(height * width))
