"""Starts a network from the weights of a trained one."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.models.model import load_model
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


def warm_start(network: Network, start: str) -> dict[str, Any]:
    """Copy in a model's weights, and return their provenance. Further layers stay fresh."""
    model = load_model(start)
    base = model.variant(network.sizes.channels) or model.variants[0]
    state = network.state_dict()
    try:
        for key, old in base.network.state_dict().items():
            # A blind network's stem has the same first inputs as one that is told the noise.
            name = key if key in state else key.replace("stem.conv", "stem")
            state[name] = _fitted(old, state[name])
        network.load_state_dict(state)
    except (KeyError, RuntimeError) as error:
        raise ValueError(
            f"'{start}' has other sizes than the recipe. Start from another model."
        ) from error
    return base.provenance
