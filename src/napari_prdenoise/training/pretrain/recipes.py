"""Named recipes: a network's sizes, and what it trains on."""

from dataclasses import dataclass, replace
from typing import Any

from napari_prdenoise.models.networks.feature_space import FeatureSpaceSizes
from napari_prdenoise.models.networks.fusion import BlockSizes, FusionSizes
from napari_prdenoise.models.networks.non_blind.network import NonBlindSizes
from napari_prdenoise.training import losses
from napari_prdenoise.training.pretrain import mixtures
from napari_prdenoise.training.pretrain.batches import Feed
from napari_prdenoise.training.pretrain.synthesis.planes import blind_pool, meter_pool, plane_pool
from napari_prdenoise.training.pretrain.synthesis.stacks import stack_pool


@dataclass(frozen=True)
class Stage:
    """Each step gives `loss` a batch from each of the `feeds`, one after another.

    `share` is of the training time, and `rate` multiplies the usual learning rates. Batch norm
    follows the batches only if `normalising`, and never after a warm start.
    """

    name: str
    loss: losses.Loss
    feeds: tuple[Feed, ...]
    share: float = 1.0
    rate: float = 1.0
    normalising: bool = False


@dataclass(frozen=True)
class Recipe:
    """`sigmas` is the range of Gaussian noise, out of 255, for a network that knows no other."""

    sizes: Any
    stages: tuple[Stage, ...]
    sigmas: tuple[float, float] | None = None


def _fusion(channels: int) -> Recipe:
    gray = channels == 1
    stem, width, layers = (32, 48, 4) if gray else (48, 64, 5)
    outer = BlockSizes(scale=1, width=width, bottleneck=48, growth=32, layers=1)
    middle = BlockSizes(scale=2, width=96, bottleneck=64, growth=48, layers=layers, units=2)
    blocks = outer, middle, replace(outer, units=1)
    sizes = NonBlindSizes(
        channels, 2, stem, width, blocks, meter=48 if gray else 64, uncertainty=32
    )
    mixture = mixtures.GRAY if gray else mixtures.COLOUR
    planes = Feed(
        plane_pool, mixture + mixtures.TOLD_ONLY, (80, 112), 0.85 if gray else 1.0, flips=2
    )
    stacks = Feed(stack_pool, mixtures.STACKS, (64, 96), 0.87 if gray else 0.17, flips=4)
    images = Feed(
        meter_pool,
        mixtures.for_meter(mixture) + (mixtures.GRAINS if gray else mixtures.CAMERAS),
        (160, 224),
        5,
        flips=3,
    )
    stages = (
        Stage("denoiser", losses.planes_and_stacks, (planes, stacks), 0.8),
        Stage("meter", losses.metering, (images,), 0.1, rate=1.5),
        Stage("uncertainty", losses.uncertainty, (planes, stacks), 0.1),
    )
    return Recipe(sizes, stages)


def _gaussian(sigmas: tuple[float, float]) -> tuple[Feed, ...]:
    return (Feed(blind_pool, mixtures.gaussian(sigmas), (56, 80), 0.4),)


def _fusion_paper(channels: int) -> Recipe:
    block = BlockSizes(scale=1, width=24, bottleneck=48, growth=12, layers=6)
    sizes = FusionSizes(channels, 1, 64, 24, (block,) * 3, attention=6, equivariant=False)
    feeds = _gaussian((15, 50))
    stages = (
        Stage("batch norm", losses.residual_mse, feeds, 0.03, 1.3, normalising=True),
        Stage("whole", losses.residual_mse, feeds, 0.97, 0.9),
    )
    return Recipe(sizes, stages, (15, 50))


def _feature_space(channels: int, sigmas: tuple[float, float]) -> Recipe:
    feeds = _gaussian(sigmas)
    stages = (
        Stage("classifier", losses.classification, feeds, 0.01, 1.6, normalising=True),
        Stage("denoiser", losses.feature_denoising, feeds, 0.02, 1.6),
        Stage("decoder", losses.decoding, feeds, 0.04, 1.6),
        Stage("joint", losses.joint, feeds, 0.93, 1.0),
    )
    return Recipe(FeatureSpaceSizes(channels), stages, sigmas)


RECIPES = {
    "fusion-gray": _fusion(1),
    "fusion-colour": _fusion(3),
    "feature-space-gray-low": _feature_space(1, (15, 25)),
    "feature-space-gray-high": _feature_space(1, (35, 55)),
    "feature-space-colour-low": _feature_space(3, (15, 25)),
    "feature-space-colour-high": _feature_space(3, (35, 55)),
    "fusion-paper-gray": _fusion_paper(1),
    "fusion-paper-colour": _fusion_paper(3),
}
