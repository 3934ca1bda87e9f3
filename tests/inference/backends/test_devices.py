import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scenery import agreement, noisy_blobs, noisy_photo

import napari_prdenoise as prd
from napari_prdenoise.inference import adapters, engine
from napari_prdenoise.inference.backends import devices, onednn, runner
from napari_prdenoise.models.catalogue import BUNDLED


@pytest.fixture
def machine(monkeypatch):
    def pretend(cuda=None, mps=False, built=True, bfloat16=False, name="RTX", error="", card=""):
        monkeypatch.delenv("PRDENOISE_FLOAT32", raising=False)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda is not None)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: cuda)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: name)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(devices, "_first_error", lambda _: error)
        monkeypatch.setattr(devices, "nvidia_card", lambda: card)
        monkeypatch.setattr(devices, "proven", lambda device: device)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
        has = {"avx512_bf16": bfloat16}
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: has, raising=False)

    return pretend


@pytest.mark.parametrize(
    ("hardware", "kind", "precision"),
    [
        ({"cuda": (9, 0), "mps": True}, "cuda", torch.bfloat16),
        ({"cuda": (7, 5)}, "cuda", torch.float16),
        ({"cuda": (7, 5), "name": "GeForce GTX 1650"}, "cuda", torch.float32),
        ({"cuda": (6, 1), "error": "no kernel image"}, "cpu", torch.float32),
        ({"cuda": (9, 0), "error": "out of memory"}, "cpu", torch.float32),
        ({"cuda": (6, 1)}, "cuda", torch.float32),
        ({"mps": True}, "mps", torch.float16),
        ({"bfloat16": True}, "cpu", torch.bfloat16),
        ({}, "cpu", torch.float32),
    ],
)
def test_auto_takes_the_best_device_in_a_precision_that_it_has(machine, hardware, kind, precision):
    machine(**hardware)
    device = devices.choose_device("auto")
    assert device.where == torch.device("cuda:0" if kind == "cuda" else kind)
    assert device.precision == precision


@pytest.mark.parametrize(
    ("hardware", "advice"),
    [
        ({"built": False}, "Install a CUDA build"),
        ({}, "Update the driver"),
        ({"cuda": (6, 1), "error": "no kernel image"}, "Install another"),
    ],
)
def test_a_card_that_is_not_used_is_named_with_the_remedy(machine, hardware, advice):
    machine(card="GTX 1080 (driver 535)", **hardware)
    with pytest.warns(UserWarning, match=rf"GTX 1080 \(driver 535\) is not used.*{advice}"):
        assert devices.choose_device().where.type == "cpu"


@pytest.mark.parametrize(
    ("hardware", "device", "message"),
    [
        ({"built": False}, "cuda", "This build of torch"),
        ({}, "cuda", "this machine has no usable NVIDIA GPU"),
        ({"cuda": (8, 0)}, "cuda:1", "There is no cuda:1"),
        ({"cuda": (6, 1), "error": "no kernel image"}, "cuda", "does not support the RTX"),
        ({"cuda": (8, 0), "error": "all devices are busy"}, "cuda", "busy or full"),
        ({}, "mps", "MPS is not available"),
    ],
)
def test_a_missing_device_is_refused_with_the_reason(machine, hardware, device, message):
    machine(**hardware)
    with pytest.raises(ValueError, match=message):
        prd.denoise(noisy_blobs(), device=device)


@pytest.mark.parametrize("image", [noisy_blobs((64, 64)) * 1e6, noisy_photo()[:64, :64]])
@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_reduced_precision_matches_float32(monkeypatch, image, precision):
    monkeypatch.setattr(runner, "ONEDNN", False)  # Its kernels need hardware for the precision.
    monkeypatch.setattr(runner, "_prepared", {})
    results = []
    for dtype in (precision, torch.float32):
        monkeypatch.setattr(devices, "_fastest_precision", lambda _, dtype=dtype: dtype)
        results.append(prd.denoise(image, device="cpu"))
    assert agreement(*results) > 60


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("model", BUNDLED)
def test_fused_kernels_match_plain_ones(monkeypatch, model):
    image = noisy_blobs((2, 45, 52))
    fused = prd.denoise(image, model, device="cpu")
    monkeypatch.setattr(runner, "ONEDNN", False)
    monkeypatch.setattr(runner, "_prepared", {})
    assert agreement(fused, prd.denoise(image, model, device="cpu")) > 100


@pytest.mark.parametrize("kernel", [None, SimpleNamespace(default=lambda x, *_: x)])
def test_private_kernels_that_are_missing_or_wrong_are_not_used(monkeypatch, kernel):
    suitable = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    assert onednn.has_fused_kernels() == (suitable and torch.backends.mkldnn.is_available())
    monkeypatch.setattr(torch.ops.mkldnn, "_convolution_pointwise", kernel, raising=False)
    assert not onednn.has_fused_kernels()


def limit_memory(monkeypatch, pixels, error):
    predict, refused = adapters.predict_noise, []

    def limited(variant, device, grid, batch, *told, **options):
        if math.prod(batch.shape) > pixels:
            refused.append(batch.shape)
            raise error
        return predict(variant, device, grid, batch, *told, **options)

    monkeypatch.setattr(adapters, "predict_noise", limited)
    return refused


@pytest.mark.parametrize("shape", [(300, 310), (30, 48, 48)])
@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA"),
        RuntimeError("MPS backend out of memory"),
        RuntimeError("GET was unable to find an engine"),
    ],
)
@pytest.mark.parametrize("ahead", [0, 2])
def test_running_out_of_memory_shrinks_the_tiles(monkeypatch, shape, error, ahead):
    image = noisy_blobs(shape)
    expected = prd.denoise(image)
    monkeypatch.setattr(engine, "TILES_AHEAD", dict.fromkeys(engine.TILES_AHEAD, ahead))
    refused = limit_memory(monkeypatch, 260**2, error)
    assert agreement(prd.denoise(image), expected) > 70
    assert refused


def test_no_memory_at_all_is_reported(monkeypatch):
    limit_memory(monkeypatch, 0, torch.OutOfMemoryError("CUDA out of memory"))
    with pytest.raises(torch.OutOfMemoryError):
        prd.denoise(noisy_blobs())


@pytest.mark.gpu
@pytest.mark.parametrize("image", [noisy_blobs((3, 301, 203)), noisy_photo()])
def test_the_gpu_agrees_with_the_cpu(image):
    assert devices.choose_device().where.type != "cpu"
    assert agreement(prd.denoise(image), prd.denoise(image, device="cpu")) > 55


@pytest.mark.gpu
def test_a_full_gpu_gives_the_same_result():
    if not torch.cuda.is_available():
        pytest.skip("only CUDA can be given a memory limit")
    image = np.tile(noisy_blobs((256, 256)), (8, 8))
    expected = prd.denoise(image)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2e8 / torch.cuda.mem_get_info()[1])
    try:
        assert agreement(prd.denoise(image), expected) > 60
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
