"""What training minimises. Each loss takes a network, and then the tensors of a batch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.networks.detail import split_detail
from napari_prdenoise.models.networks.feature_space import FeatureSpaceNetwork
from napari_prdenoise.models.networks.non_blind.network import NonBlindNetwork
from napari_prdenoise.models.networks.non_blind.noise_model import NoiseModel, local_mean

Loss = Callable[..., Tensor]
# In the joint stage, the weight that keeps the denoiser's output an estimate of clean features.
FEATURE_WEIGHT = 0.01
# This share of each batch goes through the faster network, so that the weights serve for that too.
FAST_SHARE = 0.25
STACK_WEIGHT = 1.0
# In a stack, errors of means over 8 x 8 pixels count this much extra, since traces are such means.
AREA_WEIGHT = 3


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


def _log_error(error: Tensor, floor: Tensor, area_weight: float = 0) -> Tensor:
    """The log of each crop's squared error, which weighs faint and heavy noise alike.

    The floor stops empty and noise-free crops, whose error can near zero, from taking over.
    Errors that repeat on the network's grid count extra, since they show as a checkerboard.
    """
    pattern = error.unflatten(3, (-1, 4)).unflatten(2, (-1, 4)).mean((2, 4))
    pattern = pattern.var((2, 3), correction=0).mean(1)
    if area_weight:
        floor = floor + area_weight * F.avg_pool2d(error, 8, 2).square().mean((1, 2, 3))
    return (error.square().mean((1, 2, 3)) + 12 * pattern + floor).log().mean()


def log_mse(network: Network, noisy: Tensor, clean: Tensor) -> Tensor:
    """For networks that are not told the noise, on crops of about 0..1."""
    error, noise = _error(network(noisy), noisy, clean)
    return _log_error(error, 0.02 * noise.square().mean((1, 2, 3)) + (0.8 / 255) ** 2)


def _surprise(error: Tensor, sigma: Tensor, present: Tensor) -> Tensor:
    """The Gaussian negative log-likelihood, which is least where `sigma` is the RMS error.

    Beyond 5 sigma it grows only with the logarithm, so that one wild pixel cannot spoil a step.
    """
    ratio = (error.detach() / sigma).square()
    surprise = sigma.log() + (ratio.clamp_max(25) + 25 * (ratio / 25).clamp_min(1).log()) / 2
    return (surprise * present).mean()


def told_log_mse(
    network: NonBlindNetwork, noisy: Tensor, clean: Tensor, *told: Tensor, fast: float = 0
) -> Tensor:
    """`told` holds the fields of a noise model, and then of any neighbours.

    A third of the loss is in units of the local noise, so that the dark around a bright spot
    counts too. Any uncertainty head learns alongside.
    """
    model = NoiseModel(*told[:3])
    found = network(noisy, *told, fast=int(fast * len(noisy)), errors=True)
    estimate, *sigma = found.split(clean.shape[1], 1)
    error, noise = _error(estimate, noisy, clean)
    variance = F.interpolate(model.variance_at(local_mean(clean + 0 * noisy)), scale_factor=2)
    power = noise.square() + 0.2 * variance * noisy.isfinite() + 1e-14
    share, area = (0.001, AREA_WEIGHT) if told[3:] else (0.008, 0)
    plain = _log_error(error, share * power.mean((1, 2, 3)), area)
    local = _log_error(error * variance.rsqrt(), share * (power / variance).mean((1, 2, 3)), area)
    return (2 * plain + local) / 3 + sum(0.3 * _surprise(error, s, noisy.isfinite()) for s in sigma)


def planes_and_stacks(network: NonBlindNetwork, *batch: Tensor) -> Tensor:
    """The batch holds five tensors for single planes, and then seven for planes of stacks."""
    planes, stacks = (told_log_mse(network, *x, fast=FAST_SHARE) for x in (batch[:5], batch[5:]))
    return planes + STACK_WEIGHT * stacks


def uncertainty(network: NonBlindNetwork, *batch: Tensor) -> Tensor:
    """Trains the uncertainty head alone, on what `planes_and_stacks` takes."""
    assert network.uncertainty is not None
    with _only(network, network.uncertainty):
        return planes_and_stacks(network, *batch)


def metering(network: NonBlindNetwork, noisy: Tensor, *truth: Tensor) -> Tensor:
    """Absolute errors of logs, so that a meter in doubt picks one answer and not their mean.

    A level that is too high counts a little more, since it erases where the other leaves noise.
    """
    with torch.autocast(noisy.device.type, enabled=False):
        found, true = network.meter(noisy), NoiseModel(*truth)
    error = (found.variances.log() - true.variances.log()) / 2
    # The scene hides any noise far below it, so a faint level need only be read as faint.
    spread = (true.knots[..., -2:-1] - true.knots[..., 1:2]).mean(1, keepdim=True)
    faint = (0.003 * spread) ** 2
    seen = ((found.variances + faint).log() - (true.variances + faint).log()) / 2
    error = (seen + 0.1 * error) * noisy.isfinite().any(3).any(2)[..., None]
    weight = (true.variances / (true.variances + faint)).mean(2, keepdim=True).clamp_min(0.1)
    traits = F.smooth_l1_loss(found.traits, true.traits, reduction="none", beta=0.03) * weight
    return F.smooth_l1_loss(error + 0.15 * error.abs(), 0 * error, beta=0.02) + 0.7 * traits.mean()


def adapting(network: NonBlindNetwork, *batch: Tensor) -> Tensor:
    """The batch holds what `told_log_mse` takes, and last four tensors for `metering`."""
    return told_log_mse(network, *batch[:-4]) + metering(network, *batch[-4:])


def classification(network: FeatureSpaceNetwork, noisy: Tensor, clean: Tensor) -> Tensor:
    """Trains the classifier to tell noisy crops from clean ones."""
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
