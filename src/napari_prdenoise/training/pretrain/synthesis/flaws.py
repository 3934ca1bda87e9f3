"""What happens to an image besides its noise: rounding, saturation, holes, text and hot pixels."""

import torch
from torch import Tensor

from napari_prdenoise.training.pretrain.synthesis import filters
from napari_prdenoise.training.pretrain.synthesis.sampling import (
    chance,
    log_uniform,
    rms,
    uniform,
)
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes


def _is_sparse(noisy: Tensor) -> Tensor:
    """Whether many pixels have no photon at all."""
    return (noisy.abs() < 1e-6).float().mean((1, 2, 3), keepdim=True) > 0.2


def unevenness(noisy: Tensor) -> Tensor:
    """A factor of at most 1, by which the noise of some crops falls off across the field."""
    field = filters.smooth_field(noisy, 2) + 0.3 * filters.smooth_field(noisy, 3)
    low, high = field.amin((2, 3), keepdim=True), field.amax((2, 3), keepdim=True)
    depth = chance(noisy, 0.08) * ~_is_sparse(noisy) * uniform(noisy, 0.2, 1.3)
    return (depth * (field - high) / (high - low)).exp()


def digitise(noisy: Tensor, clean: Tensor) -> tuple[Tensor, Tensor]:
    """Round, saturate and pad some of the crops, as acquisition and registration do.

    Inference hides flat patches and bad pixels from the network as NaN, and so does this.
    """
    level = rms(noisy - clean)
    step = level * log_uniform(clean, 0.1, 1.5)
    rounded = chance(clean, 0.25) & (level > 1e-4)
    noisy = torch.where(rounded, (noisy / step).round() * step, noisy)

    top = clean.amax((1, 2, 3), keepdim=True)
    mean = clean.mean((1, 2, 3), keepdim=True)
    ceiling = torch.lerp(mean, top, uniform(clean, 0.4, 1))
    ceiling = torch.where(chance(clean, 0.08) & (ceiling - mean > 2 * level), ceiling, torch.inf)
    hidden = (clean > ceiling + 2 * level) & chance(clean, 0.7)
    noisy, clean = noisy.minimum(ceiling), clean.minimum(ceiling)

    index = torch.linspace(0, 1, clean.shape[-1], device=clean.device)
    tilt = chance(clean, 0.5) * uniform(clean, -0.5, 0.5)
    edge = uniform(clean, 0, 0.7) ** 2
    hidden |= chance(clean, 0.08) & (index + tilt * index[:, None] < edge)
    hidden |= chance(clean, 0.04) & (torch.rand_like(clean) < log_uniform(clean, 0.001, 0.1))
    return noisy.masked_fill(hidden, torch.nan), clean


def annotate(noisy: Tensor, clean: Tensor, scenes: Scenes) -> tuple[Tensor, Tensor]:
    """Burn noise-free text into a band of the crops, with or without a bar behind it."""
    size = clean.shape[-1]
    rows = torch.arange(size, device=clean.device)[:, None] - uniform(clean, 0, size)
    band = rows.abs() < uniform(clean, 8, 25)
    white, black = clean.amax((1, 2, 3), keepdim=True) * uniform(clean, 1, 2), 0 * clean[:, :1]
    light = chance(clean, 0.6)
    ink, paper = torch.where(light, white, black), torch.where(light, black, white)
    bar, text = band & chance(clean, 0.4), scenes.text.crops(len(clean), size) * band
    noisy, clean = (torch.where(bar, paper, x).lerp(ink, text) for x in (noisy, clean))
    return noisy, clean


def spikes(noisy: Tensor, level: Tensor, largest: Tensor) -> Tensor:
    """Warm, hot and dead pixels to add to crops, none over `largest` times the noise's `level`."""
    hit = torch.rand_like(noisy) < log_uniform(noisy, 2e-4, 0.04)
    clustered = chance(noisy, 0.2)
    for step in ((0, 1), (1, 0), (0, 1)):
        hit |= hit.roll(step, (2, 3)) & clustered & (torch.rand_like(noisy) < 0.25)
    size = torch.where(chance(noisy, 0.85), log_uniform(noisy, 2, 20), log_uniform(noisy, 20, 3e4))
    warm = torch.empty_like(noisy).exponential_() * size * level
    values = noisy.nan_to_num()
    white = values.amax((1, 2, 3), keepdim=True) * uniform(noisy, 1, 1.5)
    salt = (torch.rand_like(noisy) < 0.5) * white - values
    added = torch.where(chance(noisy, 0.7), warm, salt)
    return added * (hit & ~_is_sparse(noisy) & (added.abs() < largest * level))


def window(noisy: Tensor) -> Tensor:
    """Hide all but a corner of the crops, as if they were small images."""
    size = noisy.shape[-1]
    index = torch.arange(size, device=noisy.device)
    height, width = (size ** (uniform(noisy, 0, 1) ** 0.3) for _ in range(2))
    return noisy.masked_fill((index[:, None] + 0.9 >= height) | (index + 0.9 >= width), torch.nan)
