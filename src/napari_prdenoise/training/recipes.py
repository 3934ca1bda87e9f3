"""Named recipes: a network's sizes, and what it trains on."""

from dataclasses import dataclass

from napari_prdenoise.networks.fusion import BlockSizes, FusionSizes
from napari_prdenoise.training import noise
from napari_prdenoise.training.scenes import Scenes
from napari_prdenoise.training.synthesis import Ingredient


@dataclass(frozen=True)
class Recipe:
    sizes: FusionSizes
    mixture: tuple[Ingredient, ...]


GRAY = Recipe(
    FusionSizes(
        channels=1,
        scale=2,
        stem=32,
        width=48,
        blocks=(
            BlockSizes(scale=1, width=48, bottleneck=48, growth=32, layers=1),
            BlockSizes(scale=2, width=96, bottleneck=64, growth=48, layers=4),
            BlockSizes(scale=1, width=48, bottleneck=48, growth=32, layers=1),
        ),
    ),
    (
        Ingredient(92, Scenes.photo, noise.gaussian, 0.06),
        Ingredient(16, Scenes.photo, noise.sensor, 0.1),
        Ingredient(8, Scenes.photo, noise.correlated),
        Ingredient(4, Scenes.photo, noise.demosaiced),
        Ingredient(12, Scenes.photo, noise.none),
        Ingredient(16, Scenes.soft_photo, noise.sensor, 0.5),
        Ingredient(12, Scenes.soft_photo, noise.correlated, 0.2),
        Ingredient(10, Scenes.soft_photo, noise.demosaiced, 0.2),
        Ingredient(4, Scenes.soft_photo, noise.resampled, 0.2),
        Ingredient(4, Scenes.soft_photo, noise.camera),
        Ingredient(44, Scenes.microscopy, noise.sensor, 0.25),
        Ingredient(14, Scenes.microscopy, noise.gaussian, 0.8),
        Ingredient(14, Scenes.microscopy, noise.correlated, 0.25),
        Ingredient(14, Scenes.microscopy, noise.demosaiced, 0.25),
        Ingredient(4, Scenes.microscopy, noise.resampled, 0.25),
        Ingredient(6, Scenes.microscopy, noise.counts),
        Ingredient(2, Scenes.microscopy, noise.none, 0.5),
        Ingredient(18, Scenes.background, noise.gaussian, 1.0),
        Ingredient(4, Scenes.background, noise.sensor, 0.8),
        Ingredient(2, Scenes.background, noise.counts),
    ),
)

COLOUR = Recipe(
    FusionSizes(
        channels=3,
        scale=2,
        stem=48,
        width=64,
        blocks=(
            BlockSizes(scale=1, width=64, bottleneck=48, growth=32, layers=1),
            BlockSizes(scale=2, width=96, bottleneck=64, growth=48, layers=5),
            BlockSizes(scale=1, width=64, bottleneck=48, growth=32, layers=1),
        ),
    ),
    (
        Ingredient(64, Scenes.photo, noise.gaussian, 0.08),
        Ingredient(12, Scenes.photo, noise.sensor, 0.1),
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
    ),
)

RECIPES = {"fusion-gray": GRAY, "fusion-colour": COLOUR}
