import copy
import itertools
from dataclasses import replace

import imageio.v3 as iio
import numpy as np
import pytest
import torch
from scenery import blobs, known_shortfall, noisy_blobs
from skimage import data

import napari_prdenoise as prd
from napari_prdenoise.jobs import drain
from napari_prdenoise.models.catalogue import WEIGHTS
from napari_prdenoise.models.networks.architectures import build
from napari_prdenoise.training import loop
from napari_prdenoise.training.optimiser import Optimiser
from napari_prdenoise.training.pretrain import pretraining, recipes, validation
from napari_prdenoise.training.pretrain.synthesis.planes import meter_pool
from napari_prdenoise.training.pretrain.synthesis.scenes import load_scenes
from napari_prdenoise.training.pretrain.warm_start import warm_start

CPU = torch.device("cpu")
FEEDS = {n: {f for stage in r.stages for f in stage.feeds} for n, r in recipes.RECIPES.items()}
FAMILIES = {part.noise for feeds in FEEDS.values() for feed in feeds for part in feed.mixture}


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


def small(feed):
    return replace(feed, mixture=feed.mixture[1:2], crops=(32, 48), share=min(feed.share, 1))


@pytest.fixture
def quick(monkeypatch):
    """Each step takes a second on the trainer's clock, and the batches are small."""
    monkeypatch.setattr(loop, "perf_counter", itertools.count().__next__)
    monkeypatch.setattr(pretraining, "WARM_UP_STEPS", 2)
    monkeypatch.setattr(pretraining, "BATCH_PIXELS", dict.fromkeys(["cpu", "cuda", "mps"], 15_000))
    monkeypatch.setattr(pretraining, "CHECKPOINT_SECONDS", 4.5)
    for name in ("fusion-gray", "feature-space-gray-low"):
        recipe = recipes.RECIPES[name]
        stages = tuple(replace(s, feeds=tuple(map(small, s.feeds))) for s in recipe.stages)
        monkeypatch.setitem(recipes.RECIPES, name, replace(recipe, stages=stages))
    monkeypatch.setattr(validation, "SIZE", 48)


def test_validation_images_and_noise_are_held_out(folder):
    training, held_out = load_scenes(folder, 3, CPU)
    assert (training.sources["bsds400-color"], held_out.sources["bsds400-color"]) == (2, 1)
    assert not set(map(tuple, training.photos.sizes.tolist())) & set(
        map(tuple, held_out.photos.sizes.tolist())
    )
    assert not FAMILIES & set(validation.UNSEEN)


@pytest.mark.parametrize(
    "family", sorted({*FAMILIES, *validation.UNSEEN}, key=lambda f: f.__name__)
)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.numerical
def test_noise_has_no_bias(family, channels):
    torch.manual_seed(0)
    clean = torch.rand(32, channels, 1, 1).expand(-1, -1, 64, 64)
    noise = family(clean)
    assert noise.shape == clean.shape
    assert noise.mean().abs() <= 0.03 * noise.std()


@pytest.mark.parametrize("name", recipes.RECIPES)
@pytest.mark.numerical
def test_a_recipes_batches_are_usable(folder, name):
    torch.manual_seed(0)
    recipe = recipes.RECIPES[name]
    scenes, _ = load_scenes(folder, recipe.sizes.channels, CPU)
    for feed in FEEDS[name]:
        noisy, *rest = feed.pool(scenes, feed.mixture, 48)
        assert {len(x) for x in rest} == {len(noisy)} and len(noisy) > 80
        assert noisy.shape[2:] == (48, 48) and not noisy.isinf().any()
        # The meter also learns small images, which are crops with all but a corner hidden.
        assert 0 < noisy.isnan().float().mean() < (0.2 if feed.pool is meter_pool else 0.05)
        assert all(x.isfinite().all() for x in rest if x.ndim < 5)


def test_the_training_neighbours_are_those_that_inference_gathers(folder):
    torch.manual_seed(0)
    feed = recipes.RECIPES["fusion-gray"].stages[0].feeds[1]
    *_, means, counts = feed.pool(load_scenes(folder, 1, CPU)[0], feed.mixture, 48)
    blocks = prd.load_model("fusion").variants[0].spec.neighbourhood.blocks
    assert counts.amax(0).tolist() == [len(block) for block in blocks]
    assert means[counts == 0].isnan().all() and means[counts > 0].isfinite().flatten(1).any(1).all()


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("device", ["cpu", pytest.param("auto", marks=pytest.mark.gpu)])
@pytest.mark.numerical
def test_an_interrupted_run_resumes_and_learns(folder, tmp_path, run, device, request):
    output = tmp_path / "mine.safetensors"
    job = pretraining.pretrain("fusion-gray", folder, output, seconds=30, device=device)
    assert [step.done for step in itertools.islice(job, 7)] == pytest.approx(range(1, 8))
    job.close()
    assert not output.exists()

    options = ["--data", folder, "-o", output, "--minutes", 0.5, "--device", device]
    status, text = run("train", "fusion-gray", *options)
    assert status == 0 and "step 10," in text and "denoiser step 5," not in text
    record = prd.load_model(output).variants[0].provenance
    assert (record["recipe"], record["steps"], record["training_seconds"]) == (
        "fusion-gray",
        30,
        30,
    )
    assert record["data"] == {"bsds400-color": 2, "cells": 2}
    assert list(tmp_path.iterdir()) == [output]
    error = (prd.denoise(noisy_blobs(), output) - blobs()).std()
    assert error < 9.8  # The noise is 10.
    known_shortfall(request, True, "9.61 for 9.6")
    assert error < 9.6


@pytest.mark.usefixtures("quick")
def test_starting_from_a_model_leaves_it_unchanged_and_records_it(folder, tmp_path, run):
    base = prd.load_model("fusion").variant(1)
    before = base.network.head.weight.clone()
    options = ["--data", folder, "-o", tmp_path / "a.safetensors", "--minutes", 0.05]
    assert run("train", "fusion-gray", *options, "--start", "fusion")[0] == 0
    assert torch.equal(base.network.head.weight, before)
    [variant] = prd.load_model(tmp_path / "a.safetensors").variants
    assert variant.provenance["started_from"] == base.provenance


@pytest.mark.usefixtures("quick")
def test_each_stage_of_the_feature_space_recipe_trains_its_own_network(folder, tmp_path):
    name, output = "feature-space-gray-low", tmp_path / "a.safetensors"
    recipe = recipes.RECIPES[name]
    network, [feed] = build(recipe.sizes), recipe.stages[0].feeds
    batch = next(feed.batches(load_scenes(folder, 1, CPU)[0], 32, 10_000, 1))
    trained = []
    for stage in recipe.stages:
        before = copy.deepcopy(network.state_dict())
        Optimiser(network, torch.float32, stage.loss).step(batch, 1)
        after = network.state_dict()
        trained.append({key.split(".")[0] for key in after if not after[key].equal(before[key])})
    parts = ["classifier", "denoiser", "decoder"]
    assert trained == [*({part} for part in parts), set(parts)]

    job = pretraining.pretrain(name, folder, output, seconds=12)
    list(itertools.islice(job, 9))
    job.close()
    [variant] = drain(pretraining.pretrain(name, folder, output, seconds=12)).variants
    stages = variant.provenance["stages"]
    assert [(s["stage"], s["steps"]) for s in stages] == [*((p, 1) for p in parts), ("joint", 12)]
    assert 0 <= stages[0]["accuracy"] <= 1 and variant.sigmas == (15, 25)


def test_a_warm_start_keeps_what_the_base_knows():
    gray, base = (
        torch.tensor(noisy_blobs() / 255)[None, None],
        WEIGHTS / "fusion-paper-gray.safetensors",
    )
    network = build(recipes.RECIPES["fusion-paper-colour"].sizes)
    warm_start(network, str(base))
    expected = prd.load_model(base).variants[0].network(gray)
    torch.testing.assert_close(
        network(gray.repeat(1, 3, 1, 1))[:, -1:], expected, atol=1e-4, rtol=0
    )
    with pytest.raises(ValueError, match="other sizes"):
        warm_start(network, "fusion")


def test_bad_requests_are_refused(tmp_path, run):
    options = ["--data", tmp_path, "-o", tmp_path / "a.safetensors"]
    assert "no recipe" in run("train", "fusion", *options)[1]
    assert "no stage" in run("train", "fusion-gray", *options, "--stage", "all")[1]
    assert "Training needs" in run("train", "fusion-gray", *options)[1]
