"""Tuning on noisy images alone."""

import json
import warnings

import numpy as np
import pytest
import tifffile
from scenery import blobs, gain, noise, puncta, rms, specimen, texture
from scipy import ndimage

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImageArray
from napari_prdenoise.inference.tuned.block_offsets import enlarged
from napari_prdenoise.jobs import drain
from napari_prdenoise.training.finetune import finetuning
from napari_prdenoise.training.finetune.data import as_blank
from napari_prdenoise.training.finetune.evidence.dark import find_pattern
from napari_prdenoise.training.finetune.evidence.frames import Frames
from napari_prdenoise.training.finetune.judging import verdict

pytestmark = pytest.mark.usefixtures("steps_as_seconds")
SHAPE = (128, 128)


def cells(seed=0, shape=SHAPE):
    return 200 * specimen(shape, seed)


def hum(seed, shape=SHAPE):
    y, x = np.indices(shape)
    return 12 * np.sin(0.9 * x + 0.4 * y + 2 * seed) + noise(shape, 5, seed)


def blocks(seed):
    return enlarged(noise((43, 43), 8, seed), (3, 3))[:128, :128]


def blotches(seed):
    return 8 * texture(1.5, seed=100 + seed)


def frames(kind, count=8):
    return np.stack([cells() + kind(seed) for seed in range(count)])


def test_dark_frames_are_not_read_with_the_channels_of_the_image():
    noisy = ImageArray.of(np.zeros((64, 64, 2)), "YXC")
    assert as_blank(np.zeros((20, 64, 64)), noisy).axes.endswith("YX")
    assert as_blank(np.zeros((40, 40, 2)), noisy).axes == "YXC"


def test_a_blank_gives_a_model_that_travels_and_says_when_it_is_not_at_home(tmp_path):
    hot = cells() + hum(0)
    hot[60, 60] = 65535
    prd.finetune(hot, blank=100 + hum(1, (90, 70)), seconds=2, name="hum")
    clean = cells(5, (200, 260))
    for level in (0.5, 2):
        noisy = clean + level * hum(2, clean.shape)
        with warnings.catch_warnings(action="error"):
            result = prd.denoise(noisy, "hum")
        assert gain(noisy, result, clean) > 12
    assert rms(prd.denoise(noisy, "hum", tile=96) - result) < 0.02 * rms(noisy - clean)
    ordinary = cells(5) + noise(SHAPE, 20)
    with pytest.warns(UserWarning, match="unlike what 'hum' was tuned on"):
        np.testing.assert_array_equal(prd.denoise(ordinary, "hum"), prd.denoise(ordinary))


def test_a_stack_gives_a_model_for_single_frames_and_for_stacks():
    stack = frames(blocks, 6)
    model = prd.finetune(np.insert(stack, 3, np.nan, 0), seconds=2)
    assert "blocks of 3 x 3" in model.report and "paired with the mean" in model.report
    assert gain(stack, prd.denoise(stack, model, axes="TYX"), cells()) > 10
    noisy, clean = (cells(3) + blocks(20))[1:, 2:], cells(3)[1:, 2:]
    result, sigma = prd.denoise(noisy, model, uncertainty=True)
    assert gain(noisy, result, clean) > 10
    assert np.mean(np.abs(result - clean) < 2 * sigma) > 0.9


@pytest.mark.numerical
def test_the_weights_learn_noise_that_no_filter_removes():
    model = prd.finetune(frames(blotches), seconds=50)
    noisy, clean = cells(3) + blotches(20), cells(3)
    result, sigma = prd.denoise(noisy, model, uncertainty=True)
    assert gain(noisy, result, clean) > gain(noisy, prd.denoise(noisy), clean) + 1
    assert 0.9 < np.mean(np.abs(result - clean) < 2 * sigma) < 0.98
    ordinary = clean + noise(SHAPE, 8)
    with pytest.warns(UserWarning, match="unlike"):
        np.testing.assert_array_equal(prd.denoise(ordinary, model), prd.denoise(ordinary))


def test_the_emptiest_part_is_used_and_named():
    clean = cells(shape=(128, 192))
    clean[:, 120:] = 20
    model = prd.finetune(clean + hum(0, clean.shape), seconds=2)
    assert "columns 120 to 183" in model.report or "columns 128 to 191" in model.report
    assert "interference with a period of 6.4 pixels" in model.report


@pytest.mark.parametrize("scene", [blobs(SHAPE), 30 * texture(1.5), 0 * blobs(SHAPE)])
def test_with_nothing_clearly_empty_it_says_what_would_do(scene):
    with pytest.raises(ValueError, match=r"Give a blank .* frames .* reference"):
        prd.finetune(scene + hum(0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"blank": cells(1) + hum(1)}, "shows a specimen"),
        ({"blank": np.zeros(SHAPE)}, "constant"),
        ({"blank": hum(1)[:20]}, "too small"),
        ({"blank": 10 * hum(1)}, "same settings"),
        ({"blank": np.zeros((64, 64, 3), "u1")}, "both be RGB"),
        ({"blank": hum(1), "clean": cells()}, "not both"),
    ],
)
def test_bad_blanks_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        prd.finetune(cells() + hum(0), **options)


def test_weights_that_erase_structure_are_not_kept_however_well_they_score(monkeypatch):
    def decide(checkpoints, *rest):
        checkpoints[-1].variant.network.head.weight.data *= 0
        return verdict.decide([verdict.Checkpoint(checkpoints[-1].variant, 99)], *rest)

    monkeypatch.setattr(finetuning, "decide", decide)
    with pytest.warns(UserWarning, match="base model is kept: tuning would have harmed"):
        model = prd.finetune(cells() + noise(SHAPE, 10), blank=noise(SHAPE, 10, 1), seconds=2)
    assert model.name == "fusion"


def test_frames_that_drift_and_bleach_are_paired():
    scene = cells(shape=(160, 160)) / 200
    clean = [ndimage.shift(scene, (1.3 * t, -t))[16:-16, 16:-16] * 0.97**t for t in range(8)]
    pair = Frames((clean + noise((8, *SHAPE), 0.04))[:, None].astype("f4")).pair(4)
    assert np.nanstd(pair.clean - clean[4]) < 0.02


@pytest.mark.parametrize(
    "scenes",
    [
        [cells(seed) for seed in range(8)],
        [cells() + 4 * t * texture(3) for t in range(8)],
        [cells() + 150 * puncta(0.003, 1.4, seed=t) for t in range(8)],
    ],
    ids=["unrelated", "changing", "blinking"],
)
def test_planes_that_differ_by_more_than_noise_are_no_pairs(scenes):
    assert not Frames((scenes + noise((8, *SHAPE), 8))[:, None].astype("f4") / 200).reach


def sensor():
    pattern = noise(SHAPE, 3, 7) + noise(SHAPE[1], 4, 8)
    pattern[40, 50] = 300
    return pattern


def test_a_short_dark_stack_adds_no_noise_of_its_own():
    def found(dark):
        return drain(find_pattern(ImageArray.of(dark, "TYX")))

    assert found(np.stack([100 + hum(seed) for seed in range(4)])) is None
    dark = 100 + sensor() + noise((4, *SHAPE), 6)
    shrunk, plain = (np.std(x - sensor()) for x in (found(dark), dark.mean(0)))
    assert shrunk < 0.8 * plain


def test_the_command_takes_a_dark_stack_and_records_only_the_files_names(run, tmp_path):
    noisy = (cells() + sensor() + noise(SHAPE, 3, 1)).astype("f4")
    tifffile.imwrite(tmp_path / "cells.tif", noisy)
    tifffile.imwrite(tmp_path / "dark.tif", (100 + sensor() + noise((16, *SHAPE), 3)).astype("f4"))
    arguments = "finetune", tmp_path / "cells.tif", "--blank", tmp_path / "dark.tif", "--seconds", 2
    assert run(*arguments, "-o", tmp_path / "dark.tif", "--overwrite")[0] == 2
    status, text = run(*arguments)
    assert status == 0 and "fixed pattern" in text
    [variant] = prd.load_model("cells").variants
    assert variant.provenance["data"]["files"] == ["cells.tif", "dark.tif"]
    assert tmp_path.name not in json.dumps(variant.entry)
    tuned, base = (np.std(prd.denoise(noisy, x) - cells()) for x in ("cells", "fusion"))
    assert tuned < 0.7 * base
    other = cells() + noise(SHAPE, 3)
    with pytest.warns(UserWarning, match=r"tuned on \(cells.tif, dark.tif\)"):
        np.testing.assert_array_equal(prd.denoise(other, "cells"), prd.denoise(other))
