"""Scores on held-out scenes, under familiar noise and under families that no recipe trains on."""

import torch
from torch import Tensor

from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.networks.detail import split_detail
from napari_prdenoise.models.networks.feature_space import FeatureSpaceNetwork
from napari_prdenoise.models.networks.non_blind.network import NonBlindNetwork
from napari_prdenoise.training.optimiser import Batch
from napari_prdenoise.training.pretrain.recipes import Recipe
from napari_prdenoise.training.pretrain.synthesis import noise
from napari_prdenoise.training.pretrain.synthesis.planes import true_model
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes

UNSEEN = (noise.heavy_tailed, noise.box_filtered, noise.tomographic)
SIZE = 96


def validation_sets(scenes: Scenes, recipe: Recipe) -> dict[str, Batch]:
    """The same examples in every run. This reseeds torch.

    Those named "told" come with a noise model, so they judge the denoiser without its meter.
    """
    torch.manual_seed(0)
    photos = scenes.photo(32, SIZE)
    sigma = 50 if recipe.sigmas and recipe.sigmas[0] >= 25 else 25
    noisy = photos + torch.randn_like(photos) * sigma / 255
    sets: dict[str, Batch] = {f"sigma_{sigma}": (noisy, photos)}
    if recipe.sigmas:
        return sets
    sets["sigma_25_told"] = noisy, photos, *true_model(noisy, photos, noisy - photos)
    planes, stacks = (feed.pool(scenes, feed.mixture, SIZE) for feed in recipe.stages[0].feeds)
    planes = tuple(x[:128] for x in planes)
    sets |= {"mixture": planes[:2], "mixture_told": planes, "stacks_told": stacks}
    return sets | {family.__name__: (photos + family(photos), photos) for family in UNSEEN}


def _estimate(network: Network, noisy: Tensor, *told: Tensor) -> Tensor:
    if isinstance(network, NonBlindNetwork) and not told:
        told = network.meter(noisy)
    return network(noisy, *told)


@torch.no_grad()
def psnr(network: Network, examples: Batch) -> float:
    """Mean over crops, capped at 60 dB so that noise-free ones cannot dominate."""
    noisy, clean, *told = examples
    parts = zip(*(x.split(32) for x in (noisy, *told)), strict=True)
    error = noisy - torch.cat([_estimate(network, *part) for part in parts]) - clean
    errors = error.square().nanmean((1, 2, 3)).nan_to_num()
    return float(-10 * errors.clamp_min(1e-6).log10().mean())


@torch.no_grad()
def accuracy(network: FeatureSpaceNetwork, examples: Batch) -> float:
    """The share of noisy and of clean crops that the classifier gets right."""
    noisy, clean = (network.classifier(split_detail(half)[0]) for half in examples)
    return float(torch.cat([noisy > 0, clean < 0]).float().mean())
