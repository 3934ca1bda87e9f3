"""Noise of a known structure, which a filter removes better than a network can learn to."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.arrays.axes import colour_planes
from napari_prdenoise.inference.noise.metering import to_own_units
from napari_prdenoise.inference.noise.survey import exact_float
from napari_prdenoise.inference.tuned.block_offsets import find_grid, fit_blocks
from napari_prdenoise.inference.tuned.waves import find_waves, fit_waves, separation
from napari_prdenoise.models.model import Variant
from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.spec import Footprint, Spec

NO_BLOCK = (1, 1)
# Interference may have drifted by this many cycles a pixel since it was first seen.
DRIFT = 0.02
# Pixels further away than this hardly change what the filters find.
REACH = 48


@dataclass(frozen=True, eq=False)
class Structure:
    """Interference with the frequencies `waves` (n, 2), and offsets of blocks of this size.

    Their strength, phase and place are measured in each plane, and one that does not show them is
    left as it is. An instance is false if it has neither.
    """

    waves: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    block: tuple[int, int] = NO_BLOCK

    def __bool__(self) -> bool:
        return len(self.waves) > 0 or self.block != NO_BLOCK

    def __str__(self) -> str:
        parts = []
        if len(self.waves):
            period, others = 1 / np.linalg.norm(self.waves[0]), len(self.waves) - 1
            parts.append(f"interference with a period of {period:.1f} pixels")
            parts[0] += f" (and {others} more)" * bool(others)
        if self.block != NO_BLOCK:
            parts.append(f"offsets of blocks of {self.block[0]} x {self.block[1]} pixels")
        return " and ".join(parts)

    def waves_in(self, plane: np.ndarray) -> np.ndarray:
        """The frequencies that the known waves have in a plane (Y, X), if it shows them."""
        if not len(self.waves):
            return self.waves
        found = find_waves(plane)
        return found[(separation(found, self.waves) < DRIFT).any(1)]

    def shows_in(self, plane: np.ndarray) -> bool:
        """Whether a plane (Y, X), with NaN for missing pixels, has any of it."""
        return len(self.waves_in(plane)) > 0 or find_grid(plane, self.block)[1] > 0

    def fit(self, plane: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The waves and the blocks' offsets in a plane (Y, X), and the RMS error of the two."""
        waves = fit_waves(plane, self.waves_in(plane))
        return waves, *fit_blocks(plane - waves, self.block)

    def found_in(self, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What to take off float32 planes (..., Y, X), and its RMS error (..., 1, 1)."""
        found, errors = np.zeros_like(planes), np.zeros((*planes.shape[:-2], 1, 1), np.float32)
        for index in np.ndindex(planes.shape[:-2]):
            if self and np.isfinite(planes[index]).any():
                waves, offsets, errors[index] = self.fit(planes[index])
                both, present = waves + offsets, np.isfinite(planes[index])
                found[index] = (both - both[present].mean()) * present  # Intensity is conserved.
        return found, errors

    def filtered(self, planes: np.ndarray) -> np.ndarray:
        """Float32 planes (..., Y, X) without it."""
        return planes - self.found_in(planes)[0] if self else planes

    def taken_off(self, image: ImageArray) -> ImageArray:
        """A view of the image without it, for measuring what noise is left."""
        if not self:
            return image
        dtype = np.dtype(exact_float(image.dtype))
        return ImageArray(_FilteredImage(image, self, image.shape, dtype), image.axes)

    def before(self, variant: Variant) -> Variant:
        """The variant with this filter before its network, which must be one that is told noise."""
        return replace(variant, network=Prefiltered(variant.network, self)) if self else variant


@dataclass(frozen=True)
class _FilteredImage:
    image: ImageArray
    structure: Structure
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, region: Region) -> np.ndarray:
        wide = regions.grow(region, self.image.axes, self.shape, REACH, 1)
        pixels = self.image.read(wide).astype(self.dtype)
        planes = colour_planes(pixels, self.image.axes)
        for index in np.ndindex(planes.shape[:-3]):
            units, x = to_own_units(planes[index][None])
            planes[index] -= self.structure.found_in(x)[0][0] * units.unit[0, :, None, None]
        return pixels[regions.within(region, wide)]


class Prefiltered(Network):
    """Filters a plane and its neighbours, and leaves the rest of the noise to a network."""

    def __init__(self, network: Network, structure: Structure) -> None:
        super().__init__()
        self.network, self.structure, self.sizes = network, structure, network.sizes

    @property
    def architecture(self) -> str:  # type: ignore[override]
        return self.network.architecture

    @property
    def spec(self) -> Spec:
        def wider(own: Footprint) -> Footprint:
            return Footprint(own.grid, own.halo + REACH)

        spec, around = self.network.spec, self.network.spec.neighbourhood
        around = around and replace(around, footprint=wider(around.footprint))
        return replace(spec, footprint=wider(spec.footprint), neighbourhood=around)

    def found_in(self, planes: Tensor) -> list[Tensor]:
        """`Structure.found_in`, for planes on any device."""
        parts = self.structure.found_in(planes.cpu().numpy())
        return [torch.from_numpy(part).to(planes.device) for part in parts]

    def forward(self, image: Tensor, *told: Tensor, **options: Any) -> Tensor:
        found, error = self.found_in(image)
        told = tuple(x - self.found_in(x)[0] if x.ndim == 5 else x for x in told)
        noise, *sigma = self.network(image - found, *told, **options).split(image.shape[1], 1)
        return torch.cat([noise + found, *(each.hypot(error) for each in sigma)], 1)
