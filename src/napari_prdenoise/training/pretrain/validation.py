"""Scores on held-out scenes, under familiar noise and under families that no recipe trains on."""

import torch

from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.networks.detail import split_detail
from napari_prdenoise.models.networks.feature_space import FeatureSpaceNetwork
from napari_prdenoise.training.pretrain.recipes import Recipe
from napari_prdenoise.training.pretrain.synthesis import noise
from napari_prdenoise.training.pretrain.synthesis.planes import Pair
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes

UNSEEN = (noise.speckle, noise.heavy_tailed, noise.box_filtered, noise.tomographic)
SIZE = 96


def validation_sets(scenes: Scenes, recipe: Recipe) -> dict[str, Pair]:
    """The same pairs in every run. This reseeds torch."""
    torch.manual_seed(0)
    if recipe.sigmas:
        sigma, photos = 25 if recipe.sigmas[0] < 25 else 50, scenes.photo(32, SIZE)
        return {f"sigma_{sigma}": (photos + torch.randn_like(photos) * sigma / 255, photos)}
    noisy, clean = recipe.pool(scenes, SIZE)
    sets = {"mixture": (noisy[:96], clean[:96, : scenes.channels])}
    if noisy.shape[1] > scenes.channels:
        return sets
    clean = torch.cat([scenes.photo(16, SIZE), scenes.soft_photo(8, SIZE)])
    sets["sigma_25"] = clean + torch.randn_like(clean) * 25 / 255, clean
    return sets | {family.__name__: (clean + family(clean), clean) for family in UNSEEN}


@torch.no_grad()
def psnr(network: Network, pair: Pair) -> float:
    """Mean over crops, capped at 60 dB so that noise-free ones cannot dominate."""
    noisy, clean = pair
    estimate = torch.cat([network(batch) for batch in noisy.split(8)])
    error = noisy[:, : clean.shape[1]] - estimate - clean
    return float(
        -10 * error.square().nanmean((1, 2, 3)).nan_to_num().clamp_min(1e-6).log10().mean()
    )


@torch.no_grad()
def accuracy(network: FeatureSpaceNetwork, pair: Pair) -> float:
    """The share of noisy and of clean crops that the classifier gets right."""
    noisy, clean = (network.classifier(split_detail(half)[0]) for half in pair)
    return float(torch.cat([noisy > 0, clean < 0]).float().mean())
