"""Which scenes meet which noise, and how often."""

from dataclasses import replace

from napari_prdenoise.training.pretrain.synthesis import cameras, noise, textures
from napari_prdenoise.training.pretrain.synthesis.planes import Ingredient
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes

Mixture = tuple[Ingredient, ...]

GRAY = (
    Ingredient(124, Scenes.photo, noise.gaussian, 0.05),
    Ingredient(12, Scenes.photo, noise.sensor, 0.1),
    Ingredient(5, Scenes.photo, noise.correlated),
    Ingredient(3, Scenes.photo, noise.demosaiced),
    Ingredient(3, Scenes.photo, noise.compressed),
    Ingredient(3, Scenes.photo, noise.encoded),
    Ingredient(3, Scenes.photo, noise.striped),
    Ingredient(2, Scenes.photo, noise.none),
    Ingredient(4, Scenes.grainy_photo, noise.none),
    Ingredient(4, Scenes.clean_photo, noise.faint),
    Ingredient(5, Scenes.photo, noise.faint),
    Ingredient(14, Scenes.soft_photo, noise.sensor, 0.5),
    Ingredient(7, Scenes.soft_photo, noise.correlated, 0.2),
    Ingredient(10, Scenes.soft_photo, noise.demosaiced, 0.2),
    Ingredient(3, Scenes.soft_photo, noise.resampled, 0.2),
    Ingredient(3, Scenes.soft_photo, noise.camera),
    Ingredient(2, Scenes.soft_photo, noise.rectified),
    Ingredient(10, Scenes.soft_photo, noise.speckle),
    Ingredient(3, Scenes.soft_photo, noise.striped),
    Ingredient(56, Scenes.microscopy, noise.sensor, 0.22),
    Ingredient(18, Scenes.microscopy, noise.gaussian, 0.7),
    Ingredient(10, Scenes.microscopy, noise.correlated, 0.25),
    Ingredient(26, Scenes.microscopy, noise.demosaiced, 0.15),
    Ingredient(4, Scenes.microscopy, noise.resampled, 0.25),
    Ingredient(5, Scenes.microscopy, noise.rectified),
    Ingredient(6, Scenes.microscopy, noise.counts),
    Ingredient(6, Scenes.microscopy, noise.pulses),
    Ingredient(14, Scenes.microscopy, noise.striped, 0.1),
    Ingredient(12, Scenes.microscopy, noise.speckle),
    Ingredient(3, Scenes.microscopy, noise.compressed, 0.2),
    Ingredient(2, Scenes.microscopy, noise.encoded, 0.2),
    Ingredient(4, Scenes.microscopy, noise.photons, 0.2),
    Ingredient(1, Scenes.microscopy, noise.none, 0.5),
    Ingredient(64, Scenes.background, noise.gaussian, 0.78),
    Ingredient(5, Scenes.background, noise.sensor, 0.7),
    Ingredient(2, Scenes.background, noise.demosaiced, 0.3),
    Ingredient(1, Scenes.background, noise.striped, 0.3),
    Ingredient(2, Scenes.background, noise.counts),
    Ingredient(2, Scenes.glow, noise.counts),
    Ingredient(4, Scenes.glow, noise.pulses),
    Ingredient(16, textures.layers, noise.speckle),
    Ingredient(2, textures.layers, noise.sensor),
    Ingredient(24, textures.dense_spots, noise.photons),
    Ingredient(4, textures.dense_spots, noise.faint),
    Ingredient(3, textures.dense_spots, noise.sensor),
    Ingredient(1, textures.dense_spots, noise.demosaiced),
    Ingredient(5, textures.beads, noise.photons),
    Ingredient(7, textures.grains, noise.faint),
    Ingredient(2, textures.grains, noise.photons),
    Ingredient(9, textures.texture, noise.faint),
    Ingredient(2, textures.texture, noise.photons),
    Ingredient(7, textures.textured, noise.faint),
    Ingredient(5, textures.textured, noise.photons),
    Ingredient(1, textures.textured, noise.correlated),
    Ingredient(4, textures.patchwork, noise.faint),
    Ingredient(1, textures.graphics, noise.none),
)

COLOUR = (
    Ingredient(96, Scenes.photo, noise.gaussian, 0.06),
    Ingredient(8, Scenes.photo, noise.sensor, 0.1),
    Ingredient(3, Scenes.photo, noise.compressed),
    Ingredient(2, Scenes.photo, noise.encoded),
    Ingredient(2, Scenes.photo, noise.striped),
    Ingredient(2, Scenes.grainy_photo, noise.none),
    Ingredient(10, Scenes.clean_photo, noise.camera),
    Ingredient(12, Scenes.clean_photo, cameras.developed),
    Ingredient(4, Scenes.clean_photo, noise.correlated),
    Ingredient(4, Scenes.clean_photo, noise.demosaiced),
    Ingredient(2, Scenes.clean_photo, noise.faint),
    Ingredient(2, Scenes.photo, noise.faint),
    Ingredient(2, Scenes.clean_photo, noise.none),
    Ingredient(32, Scenes.soft_photo, noise.camera, 0.07),
    Ingredient(36, Scenes.soft_photo, cameras.developed),
    Ingredient(12, Scenes.dim_photo, noise.camera),
    Ingredient(14, Scenes.dim_photo, cameras.developed),
    Ingredient(8, Scenes.soft_photo, noise.sensor, 0.4),
    Ingredient(6, Scenes.soft_photo, noise.demosaiced, 0.2),
    Ingredient(4, Scenes.soft_photo, noise.correlated, 0.2),
    Ingredient(2, Scenes.soft_photo, noise.resampled),
    Ingredient(2, Scenes.soft_photo, noise.striped),
    Ingredient(1, Scenes.soft_photo, noise.speckle),
    Ingredient(1, Scenes.soft_photo, noise.pulses),
    Ingredient(2, Scenes.soft_photo, noise.counts),
    Ingredient(5, Scenes.soft_photo, noise.tinted, 0.2),
    Ingredient(8, Scenes.microscopy, noise.sensor, 0.4),
    Ingredient(2, Scenes.microscopy, noise.demosaiced, 0.3),
    Ingredient(4, Scenes.background, noise.camera, 0.3),
    Ingredient(6, Scenes.background, noise.gaussian, 0.9),
    Ingredient(12, textures.dense_spots, noise.photons),
    Ingredient(2, textures.dense_spots, noise.faint),
    Ingredient(2, textures.beads, noise.photons),
    Ingredient(4, textures.grains, noise.faint),
    Ingredient(6, textures.texture, noise.faint),
    Ingredient(4, textures.textured, noise.faint),
    Ingredient(2, textures.textured, noise.photons),
    Ingredient(2, textures.textured, noise.camera),
    Ingredient(4, textures.patchwork, noise.faint),
    Ingredient(1, textures.graphics, noise.none),
)

# The denoiser also learns noise that the meter must take for a specimen, in case it is told.
TOLD_ONLY = (
    Ingredient(4, Scenes.microscopy, noise.blotchy, 0.2),
    Ingredient(2, Scenes.soft_photo, noise.blotchy),
)

METER_ONLY = (
    Ingredient(8, Scenes.grainy_photo, noise.none),
    Ingredient(5, textures.enlarged, noise.none),
    Ingredient(2, textures.texture, noise.none),
    Ingredient(4, textures.texture, noise.faint),
    Ingredient(4, textures.textured, noise.faint),
    Ingredient(2, textures.textured, noise.tinted),
    Ingredient(8, textures.patchwork, noise.faint),
    Ingredient(2, textures.patchwork, noise.photons),
    Ingredient(4, textures.dense_spots, noise.photons),
)

STACKS = (
    Ingredient(30, Scenes.microscopy, noise.sensor),
    Ingredient(6, Scenes.microscopy, noise.gaussian),
    Ingredient(8, Scenes.microscopy, noise.counts),
    Ingredient(3, Scenes.microscopy, noise.pulses),
    Ingredient(4, Scenes.microscopy, noise.demosaiced),
    Ingredient(4, Scenes.microscopy, noise.blotchy),
    Ingredient(2, Scenes.microscopy, noise.striped),
    Ingredient(7, Scenes.photo, noise.gaussian),
    Ingredient(6, Scenes.soft_photo, noise.sensor),
    Ingredient(2, Scenes.soft_photo, noise.camera),
    Ingredient(9, Scenes.background, noise.gaussian),
    Ingredient(2, Scenes.background, noise.counts),
    Ingredient(3, textures.dense_spots, noise.photons),
    Ingredient(3, textures.textured, noise.sensor),
    Ingredient(2, textures.texture, noise.counts),
    Ingredient(2, textures.grains, noise.faint),
)


# In colour, noise that has been through a camera is by far the commonest, and the hardest to read.
CAMERAS = (
    Ingredient(24, Scenes.soft_photo, noise.camera),
    Ingredient(10, Scenes.soft_photo, cameras.developed),
    Ingredient(20, Scenes.dim_photo, noise.camera),
    Ingredient(6, Scenes.dim_photo, cameras.developed),
    Ingredient(10, Scenes.clean_photo, noise.camera),
    Ingredient(6, Scenes.clean_photo, cameras.developed),
    Ingredient(3, textures.textured, cameras.developed),
    Ingredient(4, Scenes.background, noise.camera),
)


# In gray, a grain that faint is more often part of the picture, and little is lost by keeping it.
GRAINS = (
    Ingredient(3, Scenes.filmy_photo, noise.none),
    Ingredient(6, Scenes.filmy_photo, noise.faint),
)


def for_meter(mixture: Mixture) -> Mixture:
    """The meter needs every kind about as much, whereas the denoiser needs most the common ones."""
    return (*(replace(part, count=round(part.count**0.65)) for part in mixture), *METER_ONLY)


def gaussian(sigmas: tuple[float, float]) -> Mixture:
    """For the papers' models: Gaussian noise alone, mostly on plain photographs."""
    family = noise.gaussian_between(*sigmas)
    return (
        Ingredient(184, Scenes.photo, family, 0.01),
        Ingredient(8, Scenes.microscopy, family, 0.3),
        Ingredient(4, Scenes.bright_microscopy, family),
        Ingredient(2, Scenes.contrasty_photo, family),
        Ingredient(2, Scenes.background, family, 0.8),
        Ingredient(4, textures.dense_spots, family),
        Ingredient(2, textures.grains, family),
        Ingredient(2, textures.texture, family),
    )
