"""Exported graphs, run by onnxruntime, against `denoise`."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scenery import TINY, agreement, gain, humming, noise, noisy_blobs, noisy_photo, specimen

import napari_prdenoise as prd
from napari_prdenoise.export import graph
from napari_prdenoise.inference.tuned.block_offsets import enlarged
from napari_prdenoise.models.model import KnownNoise

pytestmark = pytest.mark.usefixtures("float32")
CLEAN = 300 + 2000 * specimen((150, 203))
SAMPLE = np.random.default_rng(0).poisson(CLEAN / 10).astype("u2") * 10


def opened(path):
    session = onnxruntime.InferenceSession(path)
    return lambda planes: session.run(None, {"noisy": np.float32(planes)[None]})[0][0]


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "fusion.onnx"
    prd.load_model("fusion").export(path, SAMPLE)
    return path


@pytest.fixture(scope="module")
def run_default(default):
    return opened(default)


def filtering(**structure):
    base = prd.load_model("fusion").variant(1)
    known = KnownNoise([], [1, 1], [], [], [], retrained=False, for_stacks=False)
    return prd.Model("tuned", (replace(base, noise=replace(known, **structure), base=base),))


@pytest.mark.parametrize("image", [SAMPLE, SAMPLE[20:121, 30:], np.tile(SAMPLE, (3, 2))])
def test_the_graph_agrees_with_denoise_at_any_size(run_default, image):
    assert agreement(run_default([image])[0], prd.denoise(image)) > 50


def test_the_graph_replaces_hot_pixels_and_keeps_padding_and_nan(run_default):
    image = SAMPLE.astype("f4")
    image[30, 40], image[90, 100:102], image[:, :12], image[70, 70] = 60000, 30000, 0, np.nan
    [result] = run_default([image])
    assert np.isnan(result).sum() == 1 and not result[:, :12].any()
    assert agreement(np.nan_to_num(result), np.nan_to_num(prd.denoise(image))) > 50


@given(height=st.integers(1, 70), width=st.integers(1, 70))
def test_no_size_is_refused_and_intensity_is_kept(run_default, height, width):
    image = SAMPLE[:height, :width]
    [result] = run_default([image])
    assert result.shape == image.shape
    assert result.mean() == pytest.approx(image.mean(), rel=1e-3)


def test_the_graph_says_that_its_noise_model_is_fixed(default):
    meta = onnxruntime.InferenceSession(default).get_modelmeta().custom_metadata_map
    record = json.loads(meta["napari-prdenoise"])
    assert "fixed from the sample" in record["limit"]
    assert record["noise"] == pytest.approx([np.std(SAMPLE - CLEAN)], rel=0.1)


@pytest.mark.parametrize("name", ["feature-space", "fusion-fast"])
def test_each_channel_of_a_stack_keeps_its_own_noise(tmp_path, name):
    planes = np.stack([SAMPLE[:90, :100], noisy_blobs((90, 100))])
    prd.load_model(name).export(tmp_path / "a.onnx", np.stack([planes] * 3), axes="ZCYX")
    expected = prd.denoise(planes, name, axes="CYX")
    assert min(map(agreement, opened(tmp_path / "a.onnx")(planes), expected)) > 50


def test_a_tuned_model_still_filters_out_its_interference(tmp_path):
    model, (noisy, clean) = filtering(waves=[[0.064, 0.143]]), humming((140, 170))
    model.export(tmp_path / "a.onnx", noisy)
    run = opened(tmp_path / "a.onnx")
    for image in (noisy, noisy[9:, :121]):
        assert agreement(run([image])[0], prd.denoise(image, model)) > 50
    noisy, clean = humming((200, 90), seed=1)
    assert gain(noisy, run([noisy])[0], clean) > 12


def test_a_package_of_the_colour_network_passes_the_test_of_bioimageio(run, tmp_path):
    from bioimageio.core import test_model as test_package
    from bioimageio.spec import ValidationContext

    photo, path = noisy_photo()[:101], tmp_path / "a.zip"
    tifffile.imwrite(tmp_path / "a.tif", photo)
    status, printed = run("export", tmp_path / "a.tif", "-o", path)
    assert status == 0 and "with 3 channels. The noise model is fixed from the sample" in printed
    with ValidationContext(perform_io_checks=True):
        summary = test_package(path)
    assert summary.status == "passed", summary.format()
    with zipfile.ZipFile(path) as package:
        assert b"fixed from the sample" in package.read("README.md")
        assert str(tmp_path).encode() not in package.read("rdf.yaml")
        result = opened(package.read("weights.onnx"))(photo.transpose(2, 0, 1))
    assert agreement(result.transpose(1, 2, 0), prd.denoise(photo)) > 50


def test_what_cannot_be_exported_is_refused_and_nothing_is_written(tmp_path, monkeypatch):
    model, blocky = prd.load_model(TINY), CLEAN + enlarged(noise((50, 68), 80), (3, 3))[:, :203]
    (tmp_path / "old.onnx").write_text("kept")
    with pytest.raises(ValueError, match="already exists"):
        model.export(tmp_path / "old.onnx", SAMPLE)
    with pytest.raises(ValueError, match=r"must end in \.onnx"):
        model.export(tmp_path / "a.pt", SAMPLE)
    with pytest.raises(ValueError, match="offsets of blocks"):
        filtering(block=[3, 3]).export(tmp_path / "a.onnx", blocky)
    monkeypatch.setattr(graph, "run_onnx", lambda _, pixels: pixels)
    with pytest.raises(ValueError, match="does not give this model's result"):
        model.export(tmp_path / "old.onnx", SAMPLE, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
