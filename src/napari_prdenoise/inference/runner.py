"""Runs a network on a device."""

import copy
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.inference.devices import Device
from napari_prdenoise.inference.fusing import fuse
from napari_prdenoise.models import Variant
from napari_prdenoise.networks.base import Network

ONEDNN = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")
# glibc returns freed blocks to the system, and faults them in again for every layer, until it
# has seen a larger block freed. This is the largest that it learns from.
np.empty(2**25 - 2**16, np.uint8)

# torch uses every core for one batch, so batches from several threads would only compete.
_lock = threading.Lock()
_prepared: weakref.WeakKeyDictionary[Variant, dict[Device, Network]]
_prepared = weakref.WeakKeyDictionary()


def _network(variant: Variant, device: Device) -> Network:
    copies = _prepared.setdefault(variant, {})
    if device not in copies:
        network = copy.deepcopy(variant.network).requires_grad_(False)
        network.to(device.where, device.precision, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if device.where.type == "cpu" and device.precision != torch.float16 and ONEDNN:
            fuse(network)
        copies[device] = network
    return copies[device]


@contextmanager
def prepared(variant: Variant, device: Device, batch: np.ndarray) -> Iterator[tuple[Any, Tensor]]:
    """The network on the device, and the batch there, padded to the network's grid."""
    height, width = batch.shape[-2:]
    with _lock, torch.inference_mode():
        network = _network(variant, device)
        x = torch.from_numpy(batch).to(device.where)
        if height % network.grid or width % network.grid:
            x = F.pad(x, (0, -width % network.grid, 0, -height % network.grid), value=torch.nan)
        yield network, x


def predict_noise(variant: Variant, device: Device, batch: np.ndarray) -> np.ndarray:
    """The noise in a float32 batch of shape (n, channels, Y, X), where NaN is a missing pixel."""
    height, width = batch.shape[-2:]
    with prepared(variant, device, batch) as (network, x):
        return network(x)[..., :height, :width].cpu().numpy()
