"""Fine structures that the clean images lack, and that a network would otherwise learn to erase.

Each takes a batch for its size and device, and returns one channel in units of the noise.
"""

import math

import torch
from torch import Tensor

from napari_prdenoise.training.pretrain.synthesis.sampling import chance, log_uniform, uniform


def _coordinates(like: Tensor) -> tuple[Tensor, Tensor]:
    index = torch.arange(like.shape[-1], device=like.device)
    return index[:, None], index


def spots(like: Tensor, most: int = 48, widest: float = 2.28) -> Tensor:
    """Gaussian spots, from a single one to dense puncta, mostly brighter than their ground."""
    size = like.shape[-1]
    most = most * size**2 // 64**2
    rows, _ = _coordinates(like)
    width = 0.6 * (widest / 0.6) ** (uniform(like, 0, 1) ** 1.9) * uniform(like, 0.92, 1.15, most)
    present = uniform(like, 0, 1, most) < log_uniform(like, 0.06, 1) / width.clamp_min(1)
    peak = log_uniform(like, 4.2, 7.5) * (0.85 + uniform(like, 0, 1.1, most) ** 4) * present
    down, across = (
        (-0.5 * ((rows - uniform(like, 0, size, most)) / width) ** 2).clamp_min(-30).exp()[..., 0]
        for _ in range(2)
    )
    image = ((down * peak[..., 0]).mT @ across)[:, None]
    return image * torch.where(chance(like, 0.1), -1, 1)


def filaments(like: Tensor, most: int = 4) -> Tensor:
    """Thin lines, straight or curved."""
    size = like.shape[-1]
    rows, columns = _coordinates(like)
    y, x = rows - uniform(like, 0, size, most), columns - uniform(like, 0, size, most)
    angle = uniform(like, 0, math.pi, most)
    angle = torch.where(chance(like, 0.25), (angle * 2 / math.pi).round() * math.pi / 2, angle)
    along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
    across = across + chance(like, 0.6) * uniform(like, -0.02, 0.02, most) * along**2
    profile = (-0.5 * (across / log_uniform(like, 0.3, 1.3)) ** 2).clamp_min(-30).exp()
    ends = (uniform(like, 8, 1.5 * size, most) - along.abs()).clamp(0, 1)
    peak = log_uniform(like, 2, 10) * uniform(like, 0.7, 1.3, most) * chance(like, 0.6, most)
    return (profile * ends * peak).sum(1, keepdim=True) * torch.where(chance(like, 0.15), -1, 1)


def lattice(like: Tensor) -> Tensor:
    """Gratings and crystals."""
    rows, columns = _coordinates(like)
    angle = uniform(like, 0, math.pi) + uniform(like, 0, 2, 2)
    wave = (columns * angle.cos() + rows * angle.sin()) * 2 * math.pi / log_uniform(like, 3.5, 16)
    waves = (wave + uniform(like, 0, 7, 2)).cos() * chance(like, 0.8, 2)
    return waves.sum(1, keepdim=True) * log_uniform(like, 0.5, 4)


def some(like: Tensor) -> Tensor:
    """A random choice of the structures, in every channel."""
    image = torch.zeros_like(like)
    for structure, share in ((spots, 0.85), (filaments, 0.3), (lattice, 0.05)):
        chosen = chance(like, share).flatten()
        image[chosen] += structure(like[chosen])
    return image
