"""Scores on held-out scenes, under familiar noise and under families that no recipe trains on."""

from collections.abc import Sequence

import torch
from torch import nn

from napari_prdenoise.training import noise
from napari_prdenoise.training.scenes import Scenes
from napari_prdenoise.training.synthesis import Ingredient, Pair, synthesise

UNSEEN = (noise.speckle, noise.heavy_tailed, noise.box_filtered, noise.tomographic)
SIZE = 96


def validation_sets(scenes: Scenes, mixture: Sequence[Ingredient]) -> dict[str, Pair]:
    """The same pairs in every run. This reseeds torch."""
    torch.manual_seed(0)
    noisy, clean = synthesise(scenes, mixture, SIZE)
    sets = {"mixture": (noisy[:96], clean[:96])}
    clean = torch.cat([scenes.photo(16, SIZE), scenes.soft_photo(8, SIZE)])
    sets["sigma_25"] = clean + torch.randn_like(clean) * 25 / 255, clean
    return sets | {family.__name__: (clean + family(clean), clean) for family in UNSEEN}


@torch.no_grad()
def psnr(network: nn.Module, pair: Pair) -> float:
    """Mean over crops, capped at 60 dB so that noise-free ones cannot dominate."""
    noisy, clean = pair
    error = noisy - torch.cat([network(batch) for batch in noisy.split(8)]) - clean
    return float(
        -10 * error.square().nanmean((1, 2, 3)).nan_to_num().clamp_min(1e-6).log10().mean()
    )
