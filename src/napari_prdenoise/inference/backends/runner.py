"""Runs a network on a device."""

import copy
import math
import weakref

import numpy as np
import torch
from torch import Tensor

from napari_prdenoise.inference.backends.base import Device
from napari_prdenoise.inference.backends.onednn import fuse, has_fused_kernels
from napari_prdenoise.models.model import Variant
from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.networks.cells import padded
from napari_prdenoise.models.networks.layers import layout_on

ONEDNN = has_fused_kernels()
# MPS compiles and keeps a graph for each shape, so it is given few different ones.
MPS_GRID = 128
# glibc returns freed blocks to the system, and faults them in again for every layer, until it
# has seen a larger block freed. This is the largest that it learns from.
np.empty(2**25 - 2**16, np.uint8)

_prepared: weakref.WeakKeyDictionary[Variant, dict[Device, Network]]
_prepared = weakref.WeakKeyDictionary()


def prepared(variant: Variant, device: Device) -> Network:
    """A copy of the network that is ready to run on the device, and can no longer be trained."""
    copies, where = _prepared.setdefault(variant, {}), device.where
    if device not in copies:
        network = copy.deepcopy(variant.network).requires_grad_(False)
        network.to(where, device.precision, memory_format=layout_on(where))  # type: ignore[call-overload]
        if where.type == "cpu" and device.precision != torch.float16 and device.fused and ONEDNN:
            fuse(network)
        if where.type == "cuda":
            torch.cuda.synchronize(where)  # Other streams will read the weights.
        copies[device] = network
    return copies[device]


def predict_noise(
    variant: Variant, device: Device, grid: int, *inputs: Tensor, **options: bool
) -> Tensor:
    """The noise in a batch of shape (n, channels, Y, X), where NaN is a missing pixel.

    `inputs` holds that batch and then whatever else the network takes, all as float32. Call this
    only in work that `start` runs.
    """
    grid = math.lcm(grid, MPS_GRID) if device.where.type == "mps" else grid
    there = (x.to(device.where) for x in inputs)
    noise = prepared(variant, device)(
        *(padded(x, grid) if x.ndim > 3 else x for x in there), **options
    )
    height, width = inputs[0].shape[-2:]
    return noise[..., :height, :width].to(inputs[0].device)
