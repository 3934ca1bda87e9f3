"""Named recipes: a network's sizes, and what it trains on."""

from dataclasses import dataclass, replace
from typing import Any

from napari_prdenoise.models.networks.feature_space import FeatureSpaceSizes
from napari_prdenoise.models.networks.fusion import BlockSizes, FusionSizes
from napari_prdenoise.models.networks.stack import StackSizes
from napari_prdenoise.training import losses
from napari_prdenoise.training.pretrain.synthesis import noise
from napari_prdenoise.training.pretrain.synthesis.planes import Ingredient, Pair, synthesise
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes
from napari_prdenoise.training.pretrain.synthesis.stacks import synthesise_stacks


@dataclass(frozen=True)
class Stage:
    """`share` is of the training time, and `rate` multiplies the usual learning rates.

    Batch norm follows the batches only if `normalising`, and never after a warm start.
    """

    name: str
    objective: losses.Objective
    share: float = 1.0
    rate: float = 1.0
    normalising: bool = False


@dataclass(frozen=True)
class Recipe:
    """`sigmas` is the range of Gaussian noise, out of 255, for a network that knows no other.

    Small `crops` learn faster, and large ones at the end teach the network about distant context.
    `batch` multiplies the usual batch size. A stack network must match the gray network of its
    `teacher` where neighbours cannot help. If `even`, no crop may dominate a step.
    """

    sizes: Any
    mixture: tuple[Ingredient, ...]
    stages: tuple[Stage, ...] = (Stage("whole", losses.log_mse),)
    sigmas: tuple[float, float] | None = None
    crops: tuple[int, int] = (64, 96)
    batch: float = 1.0
    teacher: str | None = None
    even: bool = False

    def pool(self, scenes: Scenes, size: int) -> Pair:
        if self.teacher:
            return synthesise_stacks(scenes, self.mixture, size, self.teacher)
        return synthesise(scenes, self.mixture, size)


GRAY = (
    Ingredient(108, Scenes.photo, noise.gaussian, 0.05),
    Ingredient(14, Scenes.photo, noise.sensor, 0.1),
    Ingredient(7, Scenes.photo, noise.correlated),
    Ingredient(3, Scenes.photo, noise.demosaiced),
    Ingredient(4, Scenes.photo, noise.none),
    Ingredient(20, Scenes.grainy_photo, noise.none),
    Ingredient(16, Scenes.soft_photo, noise.sensor, 0.5),
    Ingredient(10, Scenes.soft_photo, noise.correlated, 0.2),
    Ingredient(10, Scenes.soft_photo, noise.demosaiced, 0.2),
    Ingredient(4, Scenes.soft_photo, noise.resampled, 0.2),
    Ingredient(3, Scenes.soft_photo, noise.camera),
    Ingredient(2, Scenes.soft_photo, noise.rectified),
    Ingredient(54, Scenes.microscopy, noise.sensor, 0.22),
    Ingredient(14, Scenes.microscopy, noise.gaussian, 0.8),
    Ingredient(14, Scenes.microscopy, noise.correlated, 0.25),
    Ingredient(24, Scenes.microscopy, noise.demosaiced, 0.15),
    Ingredient(4, Scenes.microscopy, noise.resampled, 0.25),
    Ingredient(5, Scenes.microscopy, noise.rectified),
    Ingredient(6, Scenes.microscopy, noise.counts),
    Ingredient(2, Scenes.microscopy, noise.none, 0.5),
    Ingredient(4, Scenes.bright_microscopy, noise.gaussian, 0.2),
    Ingredient(20, Scenes.background, noise.gaussian, 0.95),
    Ingredient(4, Scenes.background, noise.sensor, 0.8),
    Ingredient(2, Scenes.background, noise.counts),
)

COLOUR = (
    Ingredient(88, Scenes.photo, noise.gaussian, 0.06),
    Ingredient(10, Scenes.photo, noise.sensor, 0.1),
    Ingredient(18, Scenes.clean_photo, noise.camera),
    Ingredient(4, Scenes.clean_photo, noise.correlated),
    Ingredient(4, Scenes.clean_photo, noise.demosaiced),
    Ingredient(6, Scenes.clean_photo, noise.none),
    Ingredient(28, Scenes.soft_photo, noise.camera, 0.08),
    Ingredient(28, Scenes.soft_photo, noise.camera),
    Ingredient(4, Scenes.background, noise.camera, 0.3),
    Ingredient(8, Scenes.soft_photo, noise.sensor, 0.4),
    Ingredient(6, Scenes.soft_photo, noise.demosaiced, 0.2),
    Ingredient(4, Scenes.soft_photo, noise.correlated, 0.2),
    Ingredient(2, Scenes.soft_photo, noise.resampled),
    Ingredient(5, Scenes.soft_photo, noise.tinted, 0.2),
    Ingredient(8, Scenes.microscopy, noise.sensor, 0.4),
    Ingredient(2, Scenes.microscopy, noise.demosaiced, 0.3),
    Ingredient(4, Scenes.background, noise.gaussian, 0.9),
)


def _fusion(channels: int, units: tuple[int, int, int]) -> Recipe:
    """`units` counts the gated units of each block."""
    stem, width, layers = (32, 48, 4) if channels == 1 else (48, 64, 5)
    outer = BlockSizes(scale=1, width=width, bottleneck=48, growth=32, layers=1)
    middle = BlockSizes(scale=2, width=96, bottleneck=64, growth=48, layers=layers)
    blocks = (replace(b, units=n) for b, n in zip((outer, middle, outer), units, strict=True))
    sizes = FusionSizes(channels, 2, stem, width, tuple(blocks))
    return Recipe(sizes, GRAY if channels == 1 else COLOUR, crops=(80, 112), batch=1.3, even=True)


def _stack(units: tuple[int, int, int], teacher: str, averaging_radius: int) -> Recipe:
    stages = (
        Stage("gate", losses.gating, 0.12, rate=1.2),
        Stage("whole", losses.eventful, 0.88, rate=0.3),
    )
    sizes = StackSizes(**vars(_fusion(1, units).sizes), averaging_radius=averaging_radius)
    return Recipe(sizes, GRAY, stages, batch=0.6, teacher=teacher)


def _gaussian_mixture(sigmas: tuple[float, float]) -> tuple[Ingredient, ...]:
    family = noise.gaussian_between(*sigmas)
    return (
        Ingredient(184, Scenes.photo, family, 0.01),
        Ingredient(8, Scenes.microscopy, family, 0.3),
        Ingredient(4, Scenes.bright_microscopy, family),
        Ingredient(2, Scenes.contrasty_photo, family),
        Ingredient(2, Scenes.background, family, 0.8),
    )


def _fusion_paper(channels: int) -> Recipe:
    block = BlockSizes(scale=1, width=24, bottleneck=48, growth=12, layers=6)
    sizes = FusionSizes(channels, 1, 64, 24, (block,) * 3, attention=6, equivariant=False)
    stages = (
        Stage("batch norm", losses.residual_mse, 0.03, 1.3, normalising=True),
        Stage("whole", losses.residual_mse, 0.97, 0.9),
    )
    return Recipe(sizes, _gaussian_mixture((15, 50)), stages, (15, 50), (56, 80), 0.3)


def _feature_space(channels: int, sigmas: tuple[float, float]) -> Recipe:
    stages = (
        Stage("classifier", losses.classification, 0.01, 1.6, normalising=True),
        Stage("denoiser", losses.feature_denoising, 0.02, 1.6),
        Stage("decoder", losses.decoding, 0.04, 1.6),
        Stage("joint", losses.joint, 0.93, 1.0),
    )
    mixture = _gaussian_mixture(sigmas)
    return Recipe(FeatureSpaceSizes(channels), mixture, stages, sigmas, (56, 80), 0.3)


RECIPES = {
    "fusion-gray": _fusion(1, (0, 2, 1)),
    "fusion-colour": _fusion(3, (0, 2, 1)),
    "fusion-stack": _stack((0, 2, 1), "fusion", 24),
    "fusion-fast-gray": _fusion(1, (0, 0, 0)),
    "fusion-fast-colour": _fusion(3, (0, 0, 0)),
    "fusion-fast-stack": _stack((0, 0, 0), "fusion-fast", 8),
    "feature-space-gray-low": _feature_space(1, (15, 25)),
    "feature-space-gray-high": _feature_space(1, (35, 55)),
    "feature-space-colour-low": _feature_space(3, (15, 25)),
    "feature-space-colour-high": _feature_space(3, (35, 55)),
    "fusion-paper-gray": _fusion_paper(1),
    "fusion-paper-colour": _fusion_paper(3),
}
