"""What training minimises. Each objective takes a network, noisy crops and their clean ones."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.networks.detail import split_detail
from napari_prdenoise.models.networks.feature_space import FeatureSpaceNetwork
from napari_prdenoise.models.networks.stack import StackNetwork

Objective = Callable[[Any, Tensor, Tensor], Tensor]
# In the joint stage, the weight that keeps the denoiser's output an estimate of clean features.
FEATURE_WEIGHT = 0.01
FLASH_WEIGHT = 30


def _error(estimate: Tensor, noisy: Tensor, clean: Tensor) -> tuple[Tensor, Tensor]:
    """The estimate's error and the true noise, both zero at missing pixels."""
    noise = noisy[:, : clean.shape[1]] - clean
    return torch.where(noise.isnan(), 0, estimate - noise), noise.nan_to_num()


@contextmanager
def _only(network: Network, *parts: nn.Module) -> Iterator[None]:
    """What is computed meanwhile gives gradients to these parts alone."""
    network.requires_grad_(False)
    for part in parts:
        part.requires_grad_(True)
    try:
        yield
    finally:
        network.requires_grad_(True)


def residual_mse(network: Network, noisy: Tensor, clean: Tensor) -> Tensor:
    """The fusion paper's loss."""
    return _error(network(noisy), noisy, clean)[0].square().mean()


def log_mse(network: Network, noisy: Tensor, clean: Tensor, weight: Tensor | int = 1) -> Tensor:
    """The log of each crop's squared error, which weighs faint and heavy noise alike.

    The floors stop empty and noise-free crops, whose error can near zero, from taking over.
    Errors that repeat on the network's grid count extra, since they show as a checkerboard.
    """
    error, noise = _error(network(noisy), noisy, clean)
    floor = 0.02 * noise.square().mean((1, 2, 3)) + (0.8 / 255) ** 2
    pattern = error.unflatten(3, (-1, 4)).unflatten(2, (-1, 4)).mean((2, 4))
    pattern = pattern.var((2, 3), correction=0).mean(1)
    return ((weight * error.square()).mean((1, 2, 3)) + 12 * pattern + floor).log().mean()


def eventful(network: StackNetwork, noisy: Tensor, marked: Tensor) -> Tensor:
    """Errors count extra where a plane has a flash. They are too few pixels to count otherwise."""
    clean, marks = marked.chunk(2, 1)
    return log_mse(network, noisy, clean, 1 + FLASH_WEIGHT * marks)


def gating(network: StackNetwork, noisy: Tensor, marked: Tensor) -> Tensor:
    """Trains the gate, and how it reports to the trunk, which stays as it is."""
    with _only(network, network.gate, network.report):
        return eventful(network, noisy, marked)


def classification(network: FeatureSpaceNetwork, noisy: Tensor, clean: Tensor) -> Tensor:
    odds = network.classifier(split_detail(torch.cat([noisy, clean]))[0])
    is_noisy = torch.arange(len(odds), device=odds.device) < len(noisy)
    return F.binary_cross_entropy_with_logits(odds, is_noisy.float())


@torch.no_grad()
def _features(network: FeatureSpaceNetwork, image: Tensor) -> Tensor:
    return network.classifier.features(split_detail(image)[0])


def _feature_error(denoised: Tensor, target: Tensor) -> Tensor:
    return F.mse_loss(denoised.float(), target.float()) / (target.float().square().mean() + 1e-8)


def feature_denoising(network: FeatureSpaceNetwork, noisy: Tensor, clean: Tensor) -> Tensor:
    """Trains the denoiser alone."""
    return _feature_error(network.denoiser(_features(network, noisy)), _features(network, clean))


def decoding(network: FeatureSpaceNetwork, noisy: Tensor, clean: Tensor) -> Tensor:
    """Trains the decoder alone."""
    with _only(network, network.decoder):
        return residual_mse(network, noisy, clean).log()


def joint(network: FeatureSpaceNetwork, noisy: Tensor, clean: Tensor) -> Tensor:
    """Trains all three networks at once."""
    estimate, denoised = network.noise_and_features(noisy)
    features = _feature_error(denoised[:1], _features(network, clean[:1]))
    return _error(estimate, noisy, clean)[0].square().mean().log() + FEATURE_WEIGHT * features
