"""A device that errs gives way to a safer one, and the user is told."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch
from scenery import noisy_blobs

import napari_prdenoise as prd
from napari_prdenoise.inference import adapters
from napari_prdenoise.inference.backends import devices, proof, runner
from napari_prdenoise.inference.backends.base import CPU, Device

HALF = Device(torch.device("mps"), torch.float16)
FULL = replace(HALF, precision=torch.float32)


@pytest.fixture(autouse=True)
def forgetful(monkeypatch):
    monkeypatch.setattr(proof, "_failed", set())
    yield
    proof.disagreement.cache_clear()


def with_faults(monkeypatch, faults):
    """Each device gives the processor's answer, spoilt by its fault."""
    answer = proof._answer(CPU)
    monkeypatch.setattr(proof, "_answer", lambda device: faults.get(device, np.copy)(answer))


@pytest.mark.parametrize(
    ("faults", "used"),
    [({HALF: lambda x: x * np.nan}, FULL), (dict.fromkeys([HALF, FULL], lambda x: 0.9 * x), CPU)],
)
def test_a_gpu_that_fails_the_probe_is_not_used_again(monkeypatch, faults, used):
    with_faults(monkeypatch, faults)
    with pytest.warns(UserWarning, match="got a test image wrong") as said:
        assert proof.proven(HALF) == proof.proven(HALF) == used
    assert len(said) == len(faults)
    assert str(said[-1].message).endswith(f"so {used} is used instead.")


def test_a_gpu_that_is_full_for_now_is_tried_again_later(monkeypatch):
    def full(_):
        raise torch.OutOfMemoryError("out of memory")

    with_faults(monkeypatch, faults := dict.fromkeys([HALF, FULL], full))
    with pytest.warns(UserWarning, match="out of memory"):
        assert proof.proven(HALF) == CPU
    faults.clear()
    assert proof.proven(HALF) == HALF


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_reduced_precision_passes_the_probe_with_room_to_spare(monkeypatch, precision):
    monkeypatch.setattr(runner, "ONEDNN", False)  # Its kernels need hardware for the precision.
    monkeypatch.setattr(runner, "_prepared", {})
    assert 0 < proof.disagreement(replace(CPU, precision=precision)) < proof.TOLERANCE / 5


def test_a_tile_that_overflows_is_done_again_in_float32(monkeypatch):
    image, used = noisy_blobs((2, 40, 40)), []
    monkeypatch.setattr(devices, "fastest_on", lambda _: CPU)
    expected = prd.denoise(image, tile=40, context=None)

    def overflowing(variant, device, *inputs, **options):
        used.append(device.precision)
        found = runner.predict_noise(variant, CPU, *inputs, **options)
        return found if device == CPU else found * torch.inf

    monkeypatch.setattr(devices, "fastest_on", lambda _: replace(CPU, precision=torch.float16))
    monkeypatch.setattr(adapters, "predict_noise", overflowing)
    with pytest.warns(UserWarning, match="float16 gave values that are not finite"):
        np.testing.assert_array_equal(prd.denoise(image, tile=40, context=None), expected)
    assert used == [torch.float16, torch.float32, torch.float32]


def test_a_result_that_is_not_finite_anywhere_is_an_error(monkeypatch):
    monkeypatch.setattr(devices, "fastest_on", lambda _: CPU)
    monkeypatch.setattr(adapters, "predict_noise", lambda *inputs, **_: inputs[3] * torch.nan)
    with pytest.raises(RuntimeError, match="not finite"):
        prd.denoise(noisy_blobs())


@pytest.mark.filterwarnings("ignore:The GeForce")
def test_the_doctor_names_versions_devices_and_an_unused_card(run, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(devices, "nvidia_card", devices.nvidia_card.__wrapped__)
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: "GeForce 1080, 535.1\n")
    monkeypatch.setattr("platform.platform", lambda: "Linux")
    monkeypatch.setattr("napari_prdenoise.workflows.doctor.DEFAULT_TILE", {"cpu": 64, "mps": 64})
    status, text = run("doctor")
    assert status == 0
    for part in ("torch 2.", "GeForce 1080 (driver 535.1)", "Install a CUDA build", "agrees to"):
        assert part in text
