"""The offsets that a sensor adds to every frame alike, which a dark stack shows."""

from dataclasses import dataclass

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region
from napari_prdenoise.arrays.axes import colour_planes
from napari_prdenoise.inference.noise.survey import exact_float
from napari_prdenoise.models.model import Variant


def fitting_pattern(variant: Variant, image: ImageArray) -> np.ndarray | None:
    """The variant's pattern, if the image's planes have its size. A crop could lie anywhere."""
    size = tuple(image.shape[image.axes.index(letter)] for letter in "YX")
    fits = variant.pattern is not None and variant.pattern.shape[1:] == size
    return variant.pattern.numpy() if variant.pattern is not None and fits else None


@dataclass(frozen=True)
class _Corrected:
    image: ImageArray
    pattern: np.ndarray
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, region: Region) -> np.ndarray:
        axes, pixels = self.image.axes, self.image.read(region).astype(self.dtype)
        rows, columns = (region[axes.index(letter)] for letter in "YX")
        colour_planes(pixels, axes)[...] -= self.pattern[:, rows, columns]
        return pixels


def without_pattern(image: ImageArray, pattern: np.ndarray | None) -> ImageArray:
    """A view of the image less any pattern, for measuring the noise that is left."""
    if pattern is None:
        return image
    dtype = np.dtype(exact_float(image.dtype))
    return ImageArray(_Corrected(image, pattern, image.shape, dtype), image.axes)
