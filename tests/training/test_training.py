import itertools
from dataclasses import replace

import imageio.v3 as iio
import numpy as np
import pytest
import torch
from scenery import blobs, noisy_blobs
from skimage import data

import napari_prdenoise as prd
from napari_prdenoise.training import loop, pretraining, recipes, validation
from napari_prdenoise.training.scenes import load_scenes
from napari_prdenoise.training.synthesis import batches

CPU = torch.device("cpu")
FAMILIES = {part.noise for recipe in recipes.RECIPES.values() for part in recipe.mixture}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    (folder / "bsds400-color").mkdir()
    (folder / "microscopy" / "cells").mkdir(parents=True)
    for i, photo in enumerate([data.astronaut(), data.coffee(), data.chelsea()]):
        iio.imwrite(folder / "bsds400-color" / f"{i}.jpg", photo)
        iio.imwrite(
            folder / "microscopy/cells" / f"{i}.png", blobs((160, 160), i).astype(np.uint16)
        )
    return folder


@pytest.fixture
def quick(monkeypatch):
    """Each step takes a second on the trainer's clock, and the batches are small."""
    monkeypatch.setattr(loop, "perf_counter", itertools.count().__next__)
    monkeypatch.setattr(pretraining, "WARM_UP_STEPS", 2)
    monkeypatch.setattr(pretraining, "BATCH_PIXELS", dict.fromkeys(["cpu", "cuda", "mps"], 20_000))
    monkeypatch.setattr(pretraining, "CHECKPOINT_SECONDS", 4.5)
    few = replace(recipes.GRAY, mixture=recipes.GRAY.mixture[1:2])
    monkeypatch.setitem(recipes.RECIPES, "fusion-gray", few)


def test_validation_images_and_noise_are_held_out(folder):
    training, held_out = load_scenes(folder, 3, CPU)
    assert (training.sources["bsds400-color"], held_out.sources["bsds400-color"]) == (2, 1)
    assert not any(torch.equal(a, b) for a in training.photos for b in held_out.photos)
    assert not FAMILIES & set(validation.UNSEEN)


@pytest.mark.parametrize(
    "family", sorted({*FAMILIES, *validation.UNSEEN}, key=lambda f: f.__name__)
)
@pytest.mark.parametrize("channels", [1, 3])
def test_noise_has_no_bias(family, channels):
    torch.manual_seed(0)
    clean = torch.rand(32, channels, 1, 1).expand(-1, -1, 64, 64)
    noise = family(clean)
    assert noise.shape == clean.shape
    assert noise.mean().abs() <= 0.03 * noise.std()


@pytest.mark.parametrize("name", recipes.RECIPES)
def test_a_recipes_batches_are_usable(folder, name):
    torch.manual_seed(0)
    recipe = recipes.RECIPES[name]
    scenes, _ = load_scenes(folder, recipe.sizes.channels, CPU)
    noisy, clean = next(batches(scenes, recipe.mixture, 64, 300))
    assert noisy.shape == clean.shape == (300, recipe.sizes.channels, 64, 64)
    assert clean.isfinite().all() and not noisy.isinf().any()
    assert 0 < noisy.isnan().float().mean() < 0.05


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("device", ["cpu", pytest.param("auto", marks=pytest.mark.gpu)])
def test_an_interrupted_run_resumes_and_learns(folder, tmp_path, run, device):
    output = tmp_path / "mine.safetensors"
    job = pretraining.pretrain("fusion-gray", folder, output, seconds=30, device=device)
    assert [step.done for step in itertools.islice(job, 7)] == pytest.approx(range(1, 8))
    job.close()
    assert not output.exists()

    options = ["--data", folder, "-o", output, "--minutes", 0.5, "--device", device]
    status, text = run("train", "fusion-gray", *options)
    assert status == 0 and "step 10," in text and "step 5," not in text
    record = prd.load_model(output).variants[0].provenance
    assert (record["recipe"], record["steps"], record["training_seconds"]) == (
        "fusion-gray",
        30,
        30,
    )
    assert record["data"] == {"bsds400-color": 2, "cells": 2}
    assert list(tmp_path.iterdir()) == [output]
    assert (prd.denoise(noisy_blobs(), output) - blobs()).std() < 9.6  # The noise is 10.


@pytest.mark.usefixtures("quick")
def test_starting_from_a_model_leaves_it_unchanged_and_records_it(folder, tmp_path, run):
    base = prd.load_model("fusion").variant(1)
    before = base.network.head.weight.clone()
    options = ["--data", folder, "-o", tmp_path / "a.safetensors", "--minutes", 0.05]
    assert run("train", "fusion-gray", *options, "--start", "fusion")[0] == 0
    assert torch.equal(base.network.head.weight, before)
    [variant] = prd.load_model(tmp_path / "a.safetensors").variants
    assert variant.provenance["started_from"] == base.provenance


def test_bad_requests_are_refused(tmp_path, run):
    options = ["--data", tmp_path, "-o", tmp_path / "a.safetensors"]
    assert "no recipe" in run("train", "fusion", *options)[1]
    assert "Training needs" in run("train", "fusion-gray", *options)[1]
