"""Runs a network on a device."""

import copy
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_prdenoise.inference.backends.devices import TURN, Device
from napari_prdenoise.inference.backends.onednn import fuse, has_fused_kernels
from napari_prdenoise.models.model import Variant
from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.networks.cells import padded

ONEDNN = has_fused_kernels()
# glibc returns freed blocks to the system, and faults them in again for every layer, until it
# has seen a larger block freed. This is the largest that it learns from.
np.empty(2**25 - 2**16, np.uint8)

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
def prepared(
    variant: Variant, device: Device, inputs: Sequence[Tensor], grid: int
) -> Iterator[tuple[Any, list[Tensor]]]:
    """The network on the device, and its inputs there. Those that are images are padded."""
    with TURN, torch.inference_mode():
        there = (x.to(device.where) for x in inputs)
        yield _network(variant, device), [padded(x, grid) if x.ndim > 3 else x for x in there]


@cache
def _copy_streams(where: torch.device) -> tuple[torch.cuda.Stream, torch.cuda.Stream]:
    return torch.cuda.Stream(where), torch.cuda.Stream(where)


def _predict_on_cuda(
    variant: Variant, device: Device, inputs: list[Tensor], grid: int, **options: bool
) -> Tensor:
    """Copies go through pinned memory on streams of their own, while other batches compute.

    Waiting for each copy also keeps its tensor alive for as long as another stream reads it.
    """
    upload, download = _copy_streams(device.where)
    with torch.cuda.stream(upload):
        inputs = [x.pin_memory().to(device.where, non_blocking=True) for x in inputs]
    upload.record_event().synchronize()
    with prepared(variant, device, inputs, grid) as (network, there):
        noise = network(*there, **options)
        download.wait_stream(torch.cuda.current_stream(device.where))
        with torch.cuda.stream(download):
            result = noise.to("cpu", non_blocking=True)
        copied = download.record_event()
    copied.synchronize()
    return result


def predict_noise(
    variant: Variant, device: Device, grid: int, *inputs: np.ndarray, **options: bool
) -> np.ndarray:
    """The noise in a batch of shape (n, channels, Y, X), where NaN is a missing pixel.

    `inputs` holds that batch and then whatever else the network takes, all as float32.
    """
    tensors = [torch.from_numpy(np.ascontiguousarray(x, np.float32)) for x in inputs]
    if device.where.type == "cuda":
        noise = _predict_on_cuda(variant, device, tensors, grid, **options)
    else:
        with prepared(variant, device, tensors, grid) as (network, there):
            noise = network(*there, **options).cpu()
    return noise.numpy()[..., : inputs[0].shape[-2], : inputs[0].shape[-1]]
