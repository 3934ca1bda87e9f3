"""True pairs that look unrelated or warped at first sight."""

import numpy as np
import pytest
from scenery import blobs, noise, photo

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImagePair
from napari_prdenoise.jobs import drain
from napari_prdenoise.training.finetune.matching import match_pair


def matched(noisy, clean):
    return drain(match_pair(ImagePair.of(noisy, clean, None), "Pair", 20))[1]


def gain(note):
    return float(note.split("scaled by ")[1].split()[0])


def stain(colour, sigma, seed):
    image = np.zeros((128, 128, 3), np.uint8)
    image[..., colour] = (blobs((128, 128)) + noise((128, 128), sigma, seed)).clip(0, 255)
    return image


@pytest.mark.parametrize("colour", range(3))
def test_rgb_that_holds_one_stain(colour):
    note = matched(stain(colour, 15, 0), np.roll(stain(colour, 3, 1), 2, 0))
    assert "moved by (-2, 0)" in note and gain(note) == pytest.approx(1, abs=0.03)


@pytest.mark.usefixtures("steps_as_seconds")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_rgb_that_holds_one_stain_is_trained_on():
    report = prd.finetune(stain(1, 15, 0), stain(1, 3, 1), seconds=6).report
    assert " dB" in report and "nan" not in report


@pytest.mark.parametrize("scene", [photo().mean(-1), blobs((200, 200))], ids=["photo", "blobs"])
@pytest.mark.parametrize("wave", [(0.4, 0.9), (0.5, 0), (0.1, 0.3)])
@pytest.mark.parametrize(("height", "phase"), [(20, 0.5), (60, 1.5), (60, 3.1)])
def test_two_frames_with_interference_at_different_phases(scene, wave, height, phase):
    angle = np.tensordot(wave, np.indices(scene.shape), 1)
    note = matched(
        *(scene + height * np.sin(angle + i * phase) + noise(scene.shape, 4, i) for i in range(2))
    )
    assert "already aligned" in note and gain(note) == pytest.approx(1, abs=0.03)
