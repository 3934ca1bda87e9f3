"""What was measured of the noise in some planes, and the units that they are denoised in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from napari_prdenoise.inference.backends.transfers import upload
from napari_prdenoise.models.networks.non_blind.noise_model import QUANTILES, NoiseModel

Planes = TypeVar("Planes", np.ndarray, Tensor)
# Squares of values up to this many units stay well within float32.
LARGEST = 1e6
_EDGES = np.array([0, *(np.add(QUANTILES[:-1], QUANTILES[1:]) / 2), 1])
# About how much of the image each knot of the curve stands for.
SHARES = np.diff(_EDGES)


class VarianceLine(NamedTuple):
    """The variance is about `variance + gain * (intensity - level)`, and at least `least`.

    `low` and `high` bound nearly all of the intensities.
    """

    level: np.ndarray
    variance: np.ndarray
    gain: np.ndarray
    least: np.ndarray
    low: np.ndarray
    high: np.ndarray


def fit_line(knots: np.ndarray, variances: np.ndarray, shares: np.ndarray) -> VarianceLine:
    """Least squares over the last axis, on errors relative to the variance."""
    level, mean = knots @ shares, variances @ shares
    x, y = knots - level[..., None], variances / mean[..., None]
    weights = shares / np.maximum(y, 0.1) ** 2
    weights /= weights.sum(-1, keepdims=True)
    x0, y0 = (weights * x).sum(-1), (weights * y).sum(-1)
    x = x - x0[..., None]
    # A flat field says nothing about the slope, which then stays near zero.
    slope = (weights * x * y).sum(-1) / ((weights * x**2).sum(-1) + 0.01 * mean)
    variance = np.maximum(y0 - slope * x0, 0.1) * mean
    return VarianceLine(
        level, variance, slope * mean, variances.min(-1), knots.min(-1), knots.max(-1)
    )


@dataclass(frozen=True, eq=False)
class PlaneNoise:
    """Each field has the shape (plane, sample, ...), and indexing picks planes.

    Attributes
    ----------
    centre, unit
        Networks see (pixel - centre) / unit, which spans about 1. Samples that are denoised
        together share their unit. It is zero for a plane in which nothing varies.
    ground, area
        What `find_ground` gave.
    knots, variances, traits
        The fields of a `NoiseModel`, in those units.
    """

    centre: np.ndarray
    unit: np.ndarray
    ground: np.ndarray
    area: np.ndarray
    knots: np.ndarray
    variances: np.ndarray
    traits: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["PlaneNoise"]) -> "PlaneNoise":
        """The planes of all the parts."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, planes: Any) -> "PlaneNoise":
        return PlaneNoise(*(field[planes] for field in vars(self).values()))

    def grouped(self, samples: int) -> "PlaneNoise":
        """The same, as planes of this many samples."""
        return PlaneNoise(*(x.reshape(-1, samples, *x.shape[2:]) for x in vars(self).values()))

    def with_model(self, model: NoiseModel) -> "PlaneNoise":
        """The same units, with another model in them."""
        return replace(self, **{key: x.numpy() for key, x in model._asdict().items()})

    @property
    def model(self) -> NoiseModel:
        """As tensors."""
        return self.model_on(torch.device("cpu"))

    def model_on(self, where: torch.device) -> NoiseModel:
        """As tensors on a device."""
        fields = self.knots, self.variances, self.traits
        return NoiseModel(*(torch.from_numpy(x).to(where, torch.float32) for x in fields))

    def sparse_on(self, where: torch.device) -> Tensor:
        """For each sample of each plane in turn, whether it is counts on an even ground."""
        return torch.from_numpy(self.area.ravel() > 0).to(where)

    @property
    def sigma(self) -> np.ndarray:
        """The noise's RMS, in the image's units."""
        return np.sqrt(self.variances @ SHARES) * self.unit

    @property
    def line(self) -> VarianceLine:
        """The straight line that comes closest to each curve."""
        return fit_line(self.knots.astype(float), self.variances.astype(float), SHARES)

    def units_like(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """`centre` and `unit`, ready to be combined with float planes (plane, sample, Y, X)."""
        both = torch.from_numpy(np.stack([self.centre, self.unit])).to(planes)[..., None, None]
        return both[0], both[1]

    def to_units(self, planes: Planes) -> Planes:
        """From float planes (plane, sample, Y, X) to float32 ones in the networks' units."""
        x = planes if isinstance(planes, Tensor) else upload(planes)
        centre, unit = self.units_like(x)
        x = (x - centre).div_(unit.where(unit > 0, torch.inf)).clamp_(-LARGEST, LARGEST).float()
        return x if isinstance(planes, Tensor) else x.numpy()
