"""Random parameters, one for each crop of a batch, on the batch's device."""

import math

import torch
from torch import Tensor


def uniform(like: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    """Uniform values of shape (crops, channels, 1, 1)."""
    return torch.empty(len(like), channels, 1, 1, device=like.device).uniform_(low, high)


def log_uniform(like: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    """Values whose logs are uniform."""
    return uniform(like, math.log(low), math.log(high), channels).exp()


def chance(like: Tensor, probability: float, channels: int = 1) -> Tensor:
    """Booleans that are true with this probability."""
    return uniform(like, 0, 1, channels) < probability


def scalar(low: float, high: float) -> float:
    """One value for the whole batch."""
    return low + (high - low) * float(torch.rand(()))


def normal(like: Tensor, channels: int = 1) -> Tensor:
    """Standard normal values."""
    return torch.randn(len(like), channels, 1, 1, device=like.device)


def rms(x: Tensor) -> Tensor:
    """Each crop's root mean square, which is never quite zero."""
    return x.square().mean((1, 2, 3), keepdim=True).sqrt().clamp_min(1e-12)
