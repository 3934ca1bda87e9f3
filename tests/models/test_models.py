import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from scenery import noisy_blobs, noisy_photo

import napari_prdenoise as prd
from napari_prdenoise.models.catalogue import BUNDLED, WEIGHTS
from napari_prdenoise.training.pretrain.recipes import RECIPES

GRAY, COLOUR = WEIGHTS / "fusion-gray.safetensors", WEIGHTS / "fusion-colour.safetensors"


@pytest.mark.parametrize("name", RECIPES)
def test_bundled_files_record_how_they_were_made(name):
    [variant] = prd.load_model(WEIGHTS / f"{name}.safetensors").variants
    assert variant.network.sizes == RECIPES[name].sizes
    assert variant.provenance["recipe"] == name
    assert variant.provenance["training_seconds"] > 60
    assert variant.provenance["data"]["bsds400-color"] > 0


def test_the_bundled_weights_are_small():
    assert sum(path.stat().st_size for path in WEIGHTS.iterdir()) < 20e6


@pytest.mark.parametrize("name", BUNDLED)
def test_a_saved_model_comes_back_whole(tmp_path, name):
    model, path = prd.load_model(name), tmp_path / "mine.safetensors"
    model.save(path)
    again = prd.load_model(path)
    assert [v.provenance for v in again.variants] == [v.provenance for v in model.variants]
    for image in (noisy_blobs(), noisy_photo()):
        np.testing.assert_array_equal(prd.denoise(image, str(path)), prd.denoise(image, name))
    with pytest.raises(ValueError, match="already exists"):
        model.save(path)


def test_a_gray_model_takes_colour_but_a_colour_model_refuses_gray():
    np.testing.assert_array_equal(
        prd.denoise(noisy_photo(), GRAY), prd.denoise(noisy_photo(), axes="YXC")
    )
    with pytest.raises(ValueError, match="colour model"):
        prd.denoise(noisy_blobs(), COLOUR)


@pytest.mark.parametrize("name", ["fuson", "missing.safetensors", "", None])
def test_an_unknown_model_is_refused(name):
    with pytest.raises(ValueError, match=r"no model.*'fusion'"):
        prd.denoise(noisy_blobs(), name)


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("kind", ["empty", "truncated", "foreign", "pickle", "torch", "incomplete"])
def test_a_bad_file_is_refused_and_never_unpickled(tmp_path, kind):
    path, marker = tmp_path / "bad.safetensors", tmp_path / "unpickled"
    if kind == "torch":
        torch.save(Marker(marker), path)
    elif kind == "incomplete":
        with safetensors.safe_open(GRAY, "pt") as file:
            safetensors.torch.save_file({"0.x": torch.ones(1)}, path, file.metadata())
    else:
        contents = {
            "empty": b"",
            "truncated": GRAY.read_bytes()[:-100],
            "foreign": safetensors.torch.save({"weight": torch.ones(1)}),
            "pickle": pickle.dumps(Marker(marker)),
        }
        path.write_bytes(contents[kind])
    with pytest.raises(ValueError, match="not a napari-prdenoise model"):
        prd.load_model(path)
    assert not marker.exists()


def test_a_file_from_a_newer_version_is_refused(tmp_path):
    path = tmp_path / "new.safetensors"
    safetensors.torch.save_file({}, path, {"napari-prdenoise": json.dumps({"format_version": 6})})
    with pytest.raises(ValueError, match="Upgrade"):
        prd.load_model(path)


def test_a_file_that_is_far_too_large_is_refused_unread(tmp_path):
    with (tmp_path / "huge.safetensors").open("wb") as file:
        file.truncate(201_000_000)
    with pytest.raises(ValueError, match="a model may have 200"):
        prd.load_model(tmp_path / "huge.safetensors")


OFFLINE = """
import socket, sys
import napari_prdenoise as prd
assert not {"torch", "napari", "qtpy"} & set(sys.modules)

def watch(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), event
sys.addaudithook(watch)

import numpy as np
assert prd.denoise(np.random.default_rng(0).normal(size=(64, 64))).std() < 0.5
assert not {"napari", "qtpy"} & set(sys.modules)
"""


def test_bundled_models_need_no_network_no_home_and_no_qt(tmp_path):
    # Nothing can be created below a file, even by root.
    (tmp_path / "file").touch()
    home = dict.fromkeys(["HOME", "USERPROFILE", "XDG_CACHE_HOME"], str(tmp_path / "file" / "home"))
    done = subprocess.run(
        [sys.executable, "-c", OFFLINE], env=os.environ | home, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.usefixtures("float32")
def test_a_version_1_file_gives_the_result_that_it_always_gave():
    """The file is a tiny network with random weights. Never regenerate it."""
    model = prd.load_model(Path(__file__).parents[1] / "version-1.safetensors")
    image = np.arange(1024).reshape(32, 32) ** 2 % 97
    expected = [49.63, 57.559, 13.636, 31.34, -1.463, 100.799]
    np.testing.assert_allclose(prd.denoise(image, model)[16, 12:18], expected, atol=0.002)
    assert model.variants[0].provenance == {"recipe": "frozen for tests"}


@pytest.mark.usefixtures("float32")
def test_a_version_4_file_gives_the_result_that_it_always_gave():
    """The file is a tiny network with random weights. Never regenerate it."""
    [variant] = prd.load_model(Path(__file__).parents[1] / "version-4.safetensors").variants
    planes = torch.arange(11 * 1024).reshape(1, 11, 1, 32, 32) ** 2 % 97 / 97
    image, neighbours = planes[:, 0], (planes[:, 1:], torch.arange(1.0, 11)[None])
    with torch.no_grad():
        noise = variant.network.meter(image)
        found = [
            variant.network(image, *noise, *more)[0, 0, 16, 12:15] for more in ((), neighbours)
        ]
    expected = [0.0471, 0.0479, 0.054, -0.014, 0.0473, 0.1931, -0.1588, -0.0203]
    np.testing.assert_allclose(torch.cat([noise.variances[0, 0, :2], *found]), expected, atol=2e-4)


def test_a_version_5_file_opens_whole():
    """The file is a tiny tuned model with random weights. Never regenerate it."""
    [variant] = prd.load_model(Path(__file__).parents[1] / "version-5.safetensors").variants
    assert (variant.noise.waves, variant.noise.block) == ([[0.25, 0.125]], [3, 3])
    assert variant.pattern.flatten().tolist() == [i % 7 - 3 for i in range(1024)]
    image = torch.arange(1024).reshape(1, 1, 32, 32) ** 2 % 97 / 97
    with torch.no_grad():
        networks = variant.network, variant.base.network
        found = [x(image, *x.meter(image), errors=True)[0, :, 16, 12] for x in networks]
    np.testing.assert_allclose(torch.cat(found), [-0.0005, 0.0954, -0.0051, 0.0878], atol=2e-4)


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        (
            2,
            {
                "stack": [0.1577, -0.0748, -0.2299, -0.1139],
                "colour (sigma 15-50)": [0.3256, 0.4109, 0.3995, 0.3786],
                "gray (sigma 35-55)": [-1.4794, -1.8798, -1.8203, -2.1976],
            },
        ),
        (
            3,
            {
                "gray": [-0.0956, -0.0137, -0.0065, 0.0528],
                "stack": [0.1395, -0.05, -0.2832, -0.1267],
            },
        ),
    ],
)
def test_the_networks_of_later_versions_give_what_they_always_gave(version, expected):
    """The files have tiny networks with random weights. Never regenerate them."""
    variants = prd.load_model(Path(__file__).parents[1] / f"version-{version}.safetensors").variants
    assert [v.label for v in variants] == list(expected)
    for variant, values in zip(variants, expected.values(), strict=True):
        depth = 5 if variant.label == "stack" else variant.channels
        image = torch.arange(depth * 1024).reshape(1, depth, 32, 32) ** 2 % 97 / 97
        np.testing.assert_allclose(
            variant.network(image).detach()[0, 0, 16, 12:16], values, atol=2e-4
        )
