"""Interference and block offsets, which a tuned model filters out before its network runs."""

import numpy as np
import pytest
from scenery import gain, noise, rms, specimen

from napari_prdenoise.inference.tuned.block_offsets import enlarged, find_block
from napari_prdenoise.inference.tuned.structure import Structure
from napari_prdenoise.inference.tuned.waves import find_waves, separation

SHAPE = (150, 171)
CLEAN = (200 * specimen(SHAPE)).astype("f4")


def wave(frequency):
    return 12 * np.cos(2 * np.pi * np.tensordot(frequency, np.indices(SHAPE), 1) + 0.7)


def blocks(size):
    return enlarged(noise((200, 200), 8), size)[1 : 1 + SHAPE[0], 2 : 2 + SHAPE[1]]


# The specimen has the slowest wave in it too: a fit that knew the frequency would gain 17.7 dB.
@pytest.mark.parametrize(
    ("frequency", "least"),
    [((0.064, 0.143), 20), ((-0.31, 0.2), 20), ((0.5, 0), 20), ((0, 0.07), 12)],
)
def test_a_wave_is_found_in_noise_and_taken_off_a_specimen_with_holes(frequency, least):
    found = find_waves(wave(frequency) + noise(SHAPE, 5))
    assert len(found) == 1 and separation(found, np.array([frequency])) < 0.001
    noisy = (CLEAN + wave(frequency)).astype("f4")
    noisy[40:60, 50:90] = np.nan
    drifted = Structure(found + 0.005).filtered(noisy)
    assert gain(noisy, drifted, CLEAN, np.isfinite(noisy)) > least


def test_a_wave_whose_phase_wanders_is_followed():
    y, x = np.indices(SHAPE)
    noisy = (CLEAN + 12 * np.cos(1.3 * x + 0.4 * y + np.sin(y / 30))).astype("f4")
    assert gain(noisy, Structure(np.array([[0.064, 0.207]])).filtered(noisy), CLEAN) > 12


@pytest.mark.parametrize("size", [(3, 3), (2, 2), (8, 8), (1, 4), (5, 3)])
def test_blocks_of_any_size_and_place_are_found_and_taken_off(size):
    assert find_block(blocks(size) + noise(SHAPE, 2, 1)) == size
    noisy = (CLEAN + blocks(size)).astype("f4")
    assert gain(noisy, Structure(block=size).filtered(noisy), CLEAN) > 6


def test_white_noise_and_line_offsets_have_no_structure():
    for plane in (noise(SHAPE), noise(SHAPE) + noise((SHAPE[0], 1), 2, 1)):
        assert not len(find_waves(plane)) and find_block(plane) == (1, 1)


def test_a_plane_that_lacks_the_structure_is_left_as_it_is():
    noisy = (CLEAN + wave((0.3, 0.1)) + noise(SHAPE, 5)).astype("f4")
    structure = Structure(np.array([[0.064, 0.143]]), (3, 3))
    assert not structure.shows_in(noisy)
    assert rms(structure.filtered(noisy) - noisy) == 0
