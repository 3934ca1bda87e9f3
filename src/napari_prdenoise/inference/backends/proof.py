"""A GPU is used only for as long as it gives the processor's answers."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from napari_prdenoise.inference.backends.base import CPU, Device
from napari_prdenoise.inference.backends.probe import probe
from napari_prdenoise.inference.backends.runner import predict_noise
from napari_prdenoise.inference.backends.transfers import start
from napari_prdenoise.models.model import load_model

# As a share of the noise. The rounding of bfloat16 stays under a fifth of this.
TOLERANCE = 0.05

_failed: set[Device] = set()


def _answer(device: Device) -> np.ndarray:
    variant = load_model("fusion").variants[0]
    grid, inputs = variant.spec.footprint.grid, probe(variant.channels)
    return start(device.where, lambda: [predict_noise(variant, device, grid, *inputs)])()[0]


@cache
def disagreement(device: Device) -> float:
    """The RMS difference on the probe from the processor's float32, as a share of the noise."""
    return float(np.sqrt(np.mean(np.square(_answer(device) - _answer(CPU)))))


def _safer(device: Device) -> Device:
    exact = replace(device, precision=torch.float32)
    return CPU if device == exact else exact


def distrust(device: Device, reason: str) -> Device:
    """Say that a device has failed, never use it again, and give the next to try."""
    if device == CPU:
        raise RuntimeError(f"The model {reason}. It may be damaged.")
    if device not in _failed:
        _failed.add(device)
        warnings.warn(f"{device} {reason}, so {_safer(device)} is used instead.", stacklevel=1)
    return proven(_safer(device))


def proven(device: Device) -> Device:
    """The device if it passes the probe; otherwise it in float32, and last the processor."""
    if device in _failed:
        return proven(_safer(device))
    if device.where.type == "cpu":
        return device
    try:
        if disagreement(device) < TOLERANCE:
            return device
    except RuntimeError as error:  # A card that is full now may not be so the next time.
        warnings.warn(f"{device} failed, so {_safer(device)} is tried: {error}", stacklevel=1)
        return proven(_safer(device))
    return distrust(device, "got a test image wrong")
