"""Turns the user's patches into batches, in the form that each kind of network learns from."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from napari_prdenoise.inference.adapters import stabiliser_for
from napari_prdenoise.inference.noise.metering import measure_planes, meter_for, on_grid
from napari_prdenoise.models.model import Variant
from napari_prdenoise.models.networks.non_blind.noise_model import NoiseModel
from napari_prdenoise.models.spec import Needs
from napari_prdenoise.training import losses
from napari_prdenoise.training.finetune.patches import Patch
from napari_prdenoise.training.optimiser import Batch

# The meter judges from a whole image, so it gets larger crops and twice the pixels.
CROP, METER_CROP, METER_PIXELS, GRID = 64, 128, 2, 16
# For a blind network, patches are scaled to this much noise, which its loss was made for.
NOISE = 0.05
# This share of a stack's batches loses its neighbours, so that single planes are learnt too.
ALONE = 0.25


def _crops(
    sources: list[Tensor], side: int, pixels: int, rng: np.random.Generator
) -> Iterator[tuple[Tensor, np.ndarray]]:
    """Random crops of sources (layer, channel, Y, X), and the number of the source of each.

    They are never turned or flipped, since noise often has a direction.
    """
    side = min(side, *(min(x.shape[-2:]) // GRID * GRID for x in sources))
    weights = np.array([float((x[0] + x[1]).isfinite().sum()) for x in sources])
    while True:
        chosen = rng.choice(len(sources), max(pixels // side**2, 1), p=weights / weights.sum())
        corners = [rng.integers(0, np.array(sources[i].shape[-2:]) - side + 1) for i in chosen]
        parts = zip(chosen, corners, strict=True)
        yield (
            torch.stack([sources[i][..., y : y + side, x : x + side] for i, (y, x) in parts]),
            chosen,
        )


def _layers(patch: Patch, blocks: int) -> np.ndarray:
    """The noisy planes, the reference, and this many neighbours, which are NaN if lacking."""
    lacking = np.full((blocks - len(patch.counts), *patch.noisy.shape), np.nan, np.float32)
    return np.concatenate([[patch.noisy, patch.clean], patch.neighbours, lacking])


def own_noise(noisy: Tensor, clean: Tensor) -> Tensor:
    """A pair's difference, scaled to the noisy half's noise, since it holds the reference's too.

    The scene adds the same power to both halves, so the noisy one has this share of the noise:
    1 / 2 + (power(noisy) - power(clean)) / (2 * power(noisy - clean)), taken between pixels.
    """
    halves = noisy + 0 * clean, clean + 0 * noisy, noisy - clean
    a, b, both = (x.diff(dim=2).square().nanmean((1, 2, 3), keepdim=True) for x in halves)
    share = (0.5 + (a - b) / (2 * both)).nan_to_num(1).clamp(0.5, 1)
    return (noisy - clean) * share.sqrt()


def _true_noise(noisy: Tensor, clean: Tensor) -> NoiseModel:
    return NoiseModel.fit(noisy, clean, own_noise(noisy, clean))


def _non_blind(patches: list[Patch], sources: list[Tensor], pixels: int) -> Iterator[Batch]:
    """The denoiser is told each pair's true noise, and the meter learns to read that."""
    device, rng = sources[0].device, np.random.default_rng(0)
    pairs = ((on_grid(patch.noisy[None]), on_grid(patch.clean[None])) for patch in patches)
    models = [_true_noise(noisy, clean) for noisy, clean in pairs]
    fields = [torch.cat(field).to(device) for field in zip(*models, strict=True)]
    counts = torch.zeros(len(patches), len(sources[0]) - 2, device=device)
    for row, patch in zip(counts, patches, strict=True):
        row[: len(patch.counts)] = torch.from_numpy(patch.counts)
    large = _crops([x[:2] for x in sources], METER_CROP, METER_PIXELS * pixels, rng)
    for (crops, chosen), (whole, _) in zip(_crops(sources, CROP, pixels, rng), large, strict=True):
        # The meter will not read the level exactly.
        error = torch.from_numpy(rng.lognormal(0, 0.25, (len(chosen), 1, 1))).to(fields[1])
        noise = fields[0][chosen], fields[1][chosen] * error, fields[2][chosen]
        stacked = counts.shape[1] and rng.random() >= ALONE
        around = (crops[:, 2:], counts[chosen]) if stacked else ()
        noisy, clean = whole.unbind(1)
        truth = _true_noise(noisy, clean)
        yield crops[:, 0], crops[:, 1], *noise, *around, noisy, *truth


def _blind(sources: list[Tensor], pixels: int) -> Iterator[Batch]:
    rng = np.random.default_rng(0)
    for crops, _ in _crops(sources, CROP, pixels, rng):
        crops[torch.from_numpy(rng.random(len(crops)) < ALONE), 2:] = torch.nan
        yield torch.cat([crops[:, :1], crops[:, 2:]], 1).flatten(1, 2), crops[:, 1]


def examples(
    variant: Variant, patches: list[Patch], pixels: int, device: torch.device
) -> tuple[losses.Loss, Iterator[Batch]]:
    """The loss that suits a variant, and endless batches of about `pixels` for it."""
    patches = [patch for patch in patches if np.nan_to_num(patch.noisy - patch.clean).any()]
    if not patches:
        raise ValueError("No region is left to train on. Use a larger image or region.")
    blocks, needs, sources = max(len(patch.counts) for patch in patches), variant.spec.needs, []
    for patch in patches:
        layers = _layers(patch, blocks)
        if needs is Needs.EVEN_NOISE:
            noise = measure_planes(patch.noisy[None], meter_for(variant))
            layers = (
                stabiliser_for(variant, noise)
                .apply(noise.to_units(torch.from_numpy(layers)))
                .numpy()
            )
        elif needs is Needs.NOTHING:
            layers *= NOISE / np.sqrt(np.nanmean(np.square(patch.noisy - patch.clean)))
        sources.append(torch.from_numpy(layers).to(device))
    if needs is Needs.NOISE_MODEL:
        return losses.adapting, _non_blind(patches, sources, pixels)
    return losses.log_mse, _blind(sources, pixels)
