"""Noisy and clean training pairs, made on the training device."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_prdenoise.training.pretrain.synthesis import structures
from napari_prdenoise.training.pretrain.synthesis.sampling import (
    chance,
    log_uniform,
    rms,
    scalar,
    uniform,
)
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes

Pair = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Ingredient:
    """`count` crops of a scene and a noise family, of which a share get fine structures."""

    count: int
    scene: Callable[[Scenes, int, int], Tensor]
    noise: Callable[[Tensor], Tensor]
    structured: float = 0.0


def _add_structures(noisy: Tensor, clean: Tensor) -> Pair:
    level = rms(noisy - clean).clamp_min(0.004)
    extra = structures.some(clean)
    if clean.shape[1] > 1:
        extra *= torch.where(chance(clean, 0.4), 1, chance(clean, 0.5, clean.shape[1]))
    shot = extra.clamp_min(0).sqrt() * chance(clean, 0.4) * uniform(clean, 0, 0.6)
    return noisy + level * (extra + shot * torch.randn_like(clean)), clean + level * extra


def digitise(noisy: Tensor, clean: Tensor) -> Pair:
    """Round, saturate and pad some of the crops, as acquisition and registration do.

    Inference hides flat patches and bad pixels from the network as NaN, and so does this.
    """
    level = rms(noisy - clean)
    step = level * log_uniform(clean, 0.2, 1.5)
    noisy = torch.where(chance(clean, 0.15) & (level > 1e-3), (noisy / step).round() * step, noisy)

    top = clean.amax((1, 2, 3), keepdim=True)
    mean = clean.mean((1, 2, 3), keepdim=True)
    ceiling = torch.lerp(mean, top, uniform(clean, 0.4, 1))
    ceiling = torch.where(chance(clean, 0.08) & (ceiling - mean > 2 * level), ceiling, torch.inf)
    hidden = clean > ceiling + 2 * level
    noisy, clean = noisy.minimum(ceiling), clean.minimum(ceiling)

    index = torch.linspace(0, 1, clean.shape[-1], device=clean.device)
    tilt = chance(clean, 0.5) * uniform(clean, -0.5, 0.5)
    edge = uniform(clean, 0, 0.7) ** 2
    hidden |= chance(clean, 0.08) & (index + tilt * index[:, None] < edge)
    hidden |= chance(clean, 0.04) & (torch.rand_like(clean) < log_uniform(clean, 0.001, 0.1))
    return noisy.masked_fill(hidden, torch.nan), clean


def orient(x: Tensor) -> Tensor:
    """Give crops the eight orientations in turn."""
    parts = x[torch.randperm(len(x))].tensor_split(8)
    return torch.cat([(p.mT if i > 3 else p).rot90(i, (2, 3)) for i, p in enumerate(parts)])


def synthesise(scenes: Scenes, mixture: Sequence[Ingredient], size: int) -> Pair:
    """One shuffled pool of pairs."""
    pairs = []
    for part in mixture:
        clean = orient(part.scene(scenes, part.count, size))
        if scenes.channels == 3 and scalar(0, 1) < 0.3:
            clean = clean.flip(1)
        noisy = clean + part.noise(clean)
        if n := int(part.count * part.structured + scalar(0, 1)):
            noisy[:n], clean[:n] = _add_structures(noisy[:n], clean[:n])
        pairs.append(torch.cat(digitise(noisy, clean), 1))
    pool = orient(torch.cat(pairs))
    noisy, clean = pool[torch.randperm(len(pool))].chunk(2, 1)
    return noisy, clean


def batches(pool: Callable[[], Pair], count: int) -> Iterator[Pair]:
    """Endless batches, cut from pools because synthesis is much faster in bulk."""
    while True:
        pools = [pool()]
        while len(pools) * len(pools[0][0]) < count:
            pools.append(pool())
        noisy, clean = (torch.cat(half) for half in zip(*pools, strict=True))
        for start in range(0, len(noisy) - count + 1, count):
            yield noisy[start : start + count], clean[start : start + count]
