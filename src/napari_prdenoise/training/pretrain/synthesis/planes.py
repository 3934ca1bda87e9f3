"""Pools of noisy and clean planes, made on the training device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_prdenoise.models.networks.non_blind.noise_model import TRAITS, NoiseModel
from napari_prdenoise.training.optimiser import Batch
from napari_prdenoise.training.pretrain.synthesis import flaws, structures
from napari_prdenoise.training.pretrain.synthesis.sampling import (
    chance,
    log_uniform,
    normal,
    rms,
    scalar,
    uniform,
)
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes

# Noise under this share of a scene's variation cannot be measured, so none counts as this much.
FAINTEST = 0.002


@dataclass(frozen=True)
class Ingredient:
    """`count` crops of a scene and a noise family, of which a share get fine structures."""

    count: int
    scene: Callable[[Scenes, int, int], Tensor]
    noise: Callable[[Tensor], Tensor]
    structured: float = 0.0


def orient(x: Tensor) -> Tensor:
    """Shuffle crops, and give them the eight orientations in turn."""
    parts = x[torch.randperm(len(x))].tensor_split(8)
    x = torch.cat([(p.mT if i > 3 else p).rot90(i, (-2, -1)) for i, p in enumerate(parts)])
    return x[torch.randperm(len(x))]


def fine_structures(clean: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
    """Faint spots and lines for crops whose noise has the RMS `level`, and their own shot noise."""
    extra, level = structures.some(clean), level.clamp_min(0.004)
    if clean.shape[1] > 1:
        extra *= torch.where(chance(clean, 0.4), 1, chance(clean, 0.5, clean.shape[1]))
    shot = extra.clamp_min(0).sqrt() * chance(clean, 0.4) * uniform(clean, 0, 0.6)
    return level * extra, level * shot * torch.randn_like(clean)


def _mixed(scenes: Scenes, mixture: Sequence[Ingredient], size: int) -> tuple[Tensor, Tensor]:
    pairs = []
    for part in mixture:
        clean = orient(part.scene(scenes, part.count, size))
        if scenes.channels == 3:
            clean = torch.where(chance(clean, 0.3), clean.flip(1), clean)
        noise = part.noise(clean)
        if n := int(part.count * part.structured + scalar(0, 1)):
            extra, shot = fine_structures(clean[:n], rms(noise[:n]))
            clean[:n] += extra
            noise[:n] += shot
        pairs.append(torch.cat([clean + noise, clean], 1))
    noisy, clean = orient(torch.cat(pairs)).chunk(2, 1)
    return noisy, clean


def _flawed(scenes: Scenes, mixture: Sequence[Ingredient], size: int) -> Batch:
    """Noisy crops, clean ones, and the noise as it would be if it were everywhere at its worst."""
    noisy, clean = _mixed(scenes, mixture, size)
    factor, n = flaws.unevenness(noisy), len(noisy) // 25
    noisy = torch.where(factor < 1, clean.lerp(noisy, factor), noisy)
    noisy[:n], clean[:n] = flaws.annotate(noisy[:n], clean[:n], scenes)
    noisy, clean = flaws.digitise(noisy, clean)
    return noisy, clean, (noisy - clean) / factor


def true_model(noisy: Tensor, clean: Tensor, noise: Tensor) -> NoiseModel:
    """What a perfect meter would read."""
    spread = rms(clean - clean.mean((2, 3), keepdim=True)).clamp_min(1e-3)
    floor = torch.where(rms(noise.nan_to_num()) < 1e-6, FAINTEST * spread, 1e-6)
    return NoiseModel.fit(noisy, clean, noise + floor * torch.randn_like(noise))


def misread(noise: NoiseModel) -> NoiseModel:
    """The model with a meter's errors: mostly small, at times far too high, never far too low.

    So a network may remove less than it is told, but has no reason to remove much more.
    """
    like, (knots, variances, traits) = noise.knots, noise
    doubt = log_uniform(like, 0.02, 0.25)[..., 0]
    tilt = torch.linspace(-1, 1, knots.shape[2], device=like.device) * normal(like)[..., 0]
    error = doubt * (normal(like)[..., 0] + 0.7 * tilt + 0.4 * torch.randn_like(knots))
    error = error.clamp_min(-0.45) + (chance(like, 0.08) * uniform(like, 0, 1.15) ** 2)[..., 0]
    # The quiet parts of a developed or filtered image can hide a good part of its noise.
    hidden = (traits[:, :1, 2:3] < -0.7) * (chance(like, 0.4) * uniform(like, 0, 0.5))[..., 0]
    error = error - hidden
    level = variances[..., 2:-2].mean(2, keepdim=True)
    variances = torch.where(chance(like, 0.05)[..., 0], variances.maximum(level), variances)
    spread = (knots[..., -2:-1] - knots[..., 1:2]).mean(1, keepdim=True)
    false = (chance(like, 0.15) * log_uniform(like, 0.001, 0.02))[..., 0] * spread
    traits = traits + doubt * torch.randn_like(traits)
    traits[..., :3] += hidden / 2
    if traits.shape[1] == 3:  # What a camera's pictures hide is coarse, so the rest reads whiter.
        traits[:, :1, :3] += hidden * hidden.new_tensor([0.2, 0.2, 1.6])
    traits[..., -1] += 0.2 * torch.randn_like(traits[..., -1]) * (0.3 + traits[..., -1])
    return NoiseModel(knots, variances * (2 * error).exp() + false**2, traits)


def _as_in_the_dark(model: NoiseModel, noise: Tensor) -> NoiseModel:
    """The meter reads speckle beside the tissue, where it is whiter and a little weaker.

    On a log scale, it is the only noise that is skewed downwards.
    """
    noise = noise.nan_to_num()
    speckled = (noise / rms(noise)).pow(3).mean((1, 2, 3), keepdim=True) < -0.25
    whiter = (speckled * uniform(noise, 0, 2).clamp_max(1))[..., 0]
    spectrum, tails = model.traits.split([TRAITS - 1, 1], 2)
    traits = torch.cat([spectrum * (1 - whiter), tails], 2)
    return NoiseModel(model.knots, model.variances * (1 - 0.1 * whiter), traits)


def blind_pool(scenes: Scenes, mixture: Sequence[Ingredient], size: int) -> Batch:
    """Noisy and clean crops."""
    return flaws.digitise(*_mixed(scenes, mixture, size))


def plane_pool(scenes: Scenes, mixture: Sequence[Ingredient], size: int) -> Batch:
    """Noisy crops, clean ones, and the fields of a noise model as it might have been measured.

    The only hot pixels are those too faint for inference to find and replace beforehand.
    """
    noisy, clean, noise = _flawed(scenes, mixture, size)
    model = misread(_as_in_the_dark(true_model(noisy, clean, noise), noise))
    part = noisy[-(len(noisy) // 14 + 1) :]
    part += flaws.spikes(part, rms(noise[-len(part) :].nan_to_num()), log_uniform(part, 6, 18))
    return noisy, clean, *model


def meter_pool(scenes: Scenes, mixture: Sequence[Ingredient], size: int) -> Batch:
    """Whole noisy images, and the fields of their true noise model, which omits hot pixels."""
    noisy, clean, noise = _flawed(scenes, mixture, size)
    n = len(noisy) // 7 + 1
    noisy[-n:] += flaws.spikes(noisy[-n:], rms(noise[-n:].nan_to_num()), noisy.new_full((), 1e9))
    noisy[n : 2 * n] = flaws.window(noisy[n : 2 * n])
    return noisy, *true_model(noisy, clean, noise)
