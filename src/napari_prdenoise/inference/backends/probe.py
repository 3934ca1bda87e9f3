"""A small made-up image, on which a device or a precision can show what it does."""

import torch
from torch import Tensor

from napari_prdenoise.models.networks.non_blind.noise_model import KNOTS, TRAITS

SIDE = 64


def probe(channels: int) -> tuple[Tensor, ...]:
    """Edges, spots and ripples under white noise of sigma 1, and then that noise's model."""
    y, x = torch.meshgrid(torch.arange(SIDE), torch.arange(SIDE), indexing="ij")
    edges = 7 * (torch.hypot(y - 20.0, x - 22.0) < 13) - 5 * (y > 54) + 4 * (x > 56)
    spots = 9 * (-((y % 16 - 8) ** 2 + (x % 13 - 6) ** 2) / (1 + x / 8)).exp() * (y > 32)
    ripples = 3 * (0.02 * x * y).sin() * (x > 40) * (y < 32)
    scene = torch.stack([(edges + spots + ripples) * (1 - c / 4) for c in range(channels)])
    noise = torch.randn(scene.shape, generator=torch.Generator().manual_seed(0))
    knots = torch.linspace(-5, 9, KNOTS).repeat(1, channels, 1)
    return (scene + noise)[None], knots, torch.ones_like(knots), torch.zeros(1, channels, TRAITS)
