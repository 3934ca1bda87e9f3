"""Starts a network from the weights of a trained one."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.models.catalogue import DAMAGE, model_files, read_header
from napari_prdenoise.models.integrity import check_weights
from napari_prdenoise.models.model import PATTERN
from napari_prdenoise.models.networks.base import Network


def _fitted(old: Tensor, fresh: Tensor) -> Tensor:
    """Spreads a gray network's outer layers over three colours, and adds inputs of no effect."""
    if old.ndim and fresh.shape == (3 * len(old), *old.shape[1:]):
        return torch.cat([old] * 3)
    if old.ndim == 4 and fresh.shape == (len(old), 3 * old.shape[1], *old.shape[2:]):
        # The fresh part lets the network see differences between the colours.
        return torch.cat([old] * 3, 1) / 3 + 0.3 * (fresh - fresh.mean(1, keepdim=True))
    if old.ndim == 4 and len(old) == len(fresh) and old.shape[1] < fresh.shape[1]:
        return F.pad(old, (0, 0, 0, 0, 0, fresh.shape[1] - old.shape[1]))
    return old


def _nearest(paths: list[Path], channels: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The weights and provenance of a model's first network with these channels, or its first.

    The network is not built, so it may lack layers that its architecture has gained since.
    """
    found = [
        (path, f"{index}.", entry)
        for path in paths
        for index, entry in enumerate(read_header(path)["variants"])
    ]
    path, prefix, entry = min(found, key=lambda each: each[2]["sizes"]["channels"] != channels)
    check_weights(path, read_header(path))
    tensors = safetensors.torch.load_file(path).items()
    weights = {key.removeprefix(prefix): x.float() for key, x in tensors if key.startswith(prefix)}
    return weights, entry["provenance"]


def warm_start(network: Network, start: str) -> dict[str, Any]:
    """Copy in a model's weights, and return their provenance. Further layers stay fresh."""
    paths, state = model_files(start), network.state_dict()
    try:
        weights, provenance = _nearest(paths, network.sizes.channels)
        weights.pop(PATTERN, None)
        for key, old in weights.items():
            # A blind network's stem has the same first inputs as one that is told the noise.
            name = key if key in state else key.replace("stem.conv", "stem")
            state[name] = _fitted(old, state[name])
        network.load_state_dict(state)
    except DAMAGE as error:
        raise ValueError(
            f"'{start}' is damaged, or has other sizes than the recipe. Start from another model."
        ) from error
    return provenance
