"""Makes any noise look like the even Gaussian noise that the papers' networks know, and back."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.inference.noise.plane_noise import VarianceLine
from napari_prdenoise.models.networks.layers import conserve

CONSERVING_RADIUS, POWER_SIDE = 12, 7
REACH = 28
# The median training photograph spans this much of 255, between the ends of its noise curve.
PHOTO_SPAN = 205
# Where a network removes more than this many times the noise's power, it is removing the scene.
MOST_POWER = 1.6
# Photographs seldom have fine detail of this many times the noise, and the networks spoil it.
ROUGHEST = 4


def _mean(planes: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(F.pad(planes, (side // 2,) * 4, "replicate"), side, 1)


def natural_sigma(line: VarianceLine) -> np.ndarray:
    """For each plane, the noise on a scale of 255 if the scene had a photograph's contrast."""
    ends = torch.from_numpy(np.stack([line.low, line.high], 2)[..., None])
    ends = Stabiliser.of(line, np.ones(len(line.low))).apply(ends)
    return PHOTO_SPAN / np.maximum(np.ptp(ends.numpy(), axis=2).max((1, 2)), 1e-6)


class Stabiliser(NamedTuple):
    """The generalised Anscombe transform, in a form that holds for a gain of any sign or of zero.

    Each field has the shape (n, channels, 1, 1). With u = (intensity - `level`) / `unit`, the
    variance of u is `1 + slope * u`, but at least `floor`. Transformed noise has the deviation
    `sigma`.
    """

    level: Tensor
    unit: Tensor
    slope: Tensor
    floor: Tensor
    sigma: Tensor

    @classmethod
    def of(cls, line: VarianceLine, sigma: np.ndarray) -> "Stabiliser":
        """The transform that gives each plane's noise the deviation `sigma`, of shape (n,)."""
        # The 3/8 is Anscombe's. It evens out the variance of low counts.
        variance = line.variance + 3 / 8 * line.gain**2
        floor = np.max([3 / 8 * line.gain**2, line.least / 4, variance / 1e4], 0)
        unit = np.sqrt(variance)
        fields = line.level, unit, line.gain / unit, np.minimum(floor / variance, 1), sigma[:, None]
        return cls(*(torch.tensor(field).float()[..., None, None] for field in fields))

    def to(self, where: torch.device) -> "Stabiliser":
        """The same on another device."""
        return Stabiliser(*(field.to(where) for field in self))

    def apply(self, planes: Tensor) -> Tensor:
        """Float32 planes with even noise, from planes of shape (..., channels, Y, X)."""
        u = (planes - self.level) / self.unit
        line = 1 + self.slope * u
        variance = line.maximum(self.floor)
        # Below the floor, the square root goes on as a straight line.
        beyond = (line - variance) / self.slope.where(self.slope != 0, 1)
        even = 2 * (u - beyond) / (1 + variance.sqrt()) + beyond * self.floor.rsqrt()
        return (self.sigma * even).float()

    def undo(self, even: Tensor, noise: Tensor, guarded: bool) -> Tensor:
        """The noise in the image's units, given the noise that was found in `even`.

        It sums to zero, so the transform leaves no bias. If `guarded`, it is cut back wherever it
        is too strong to be the noise that was measured, or the scene too rough for the network.
        """
        present = (~even.isnan()).float()
        even, noise = even.nan_to_num() / self.sigma, noise / self.sigma
        power = _mean(noise**2, POWER_SIDE)
        if guarded:
            fine = present * (even - _mean(even, 3) / _mean(present, 3).clamp_min(0.1))
            fading = 1 + (_mean(fine**2, POWER_SIDE).clamp(0, 1e9) / ROUGHEST**2) ** 3
            noise = noise * (MOST_POWER / power.clamp_min(MOST_POWER) / fading)
        least = self.floor.sqrt()
        before, after = ((1 + self.slope * z / 2).maximum(least) for z in (even, even - noise))
        # The inverse is a square, and the square of a mean is less than the mean of squares.
        bias = self.slope / 4 * power.clamp_max(1) * (after > least)
        removed, weights = (
            (x * present).double()[:, None] for x in (noise * (before + after) / 2 - bias, after**2)
        )
        return conserve(removed, weights, CONSERVING_RADIUS)[:, 0].float() * self.unit
