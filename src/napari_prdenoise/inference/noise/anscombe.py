"""Makes any noise look like the even Gaussian noise that the papers' networks know, and back."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import uniform_filter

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


def _mean(planes: np.ndarray, side: int) -> np.ndarray:
    return uniform_filter(planes.astype(np.float32), side, mode="nearest", axes=(-2, -1))


def natural_sigma(line: VarianceLine) -> np.ndarray:
    """For each plane, the noise on a scale of 255 if the scene had a photograph's contrast."""
    ends = Stabiliser.of(line, np.ones(len(line.low))).apply(
        np.stack([line.low, line.high], 2)[..., None]
    )
    return PHOTO_SPAN / np.maximum(np.ptp(ends, axis=2).max((1, 2)), 1e-6)


@dataclass(frozen=True, eq=False)
class Stabiliser:
    """The generalised Anscombe transform, in a form that holds for a gain of any sign or of zero.

    Each array has the shape (n, channels, 1, 1). With u = (intensity - `level`) / `unit`, the
    variance of u is `1 + slope * u`, but at least `floor`. Transformed noise has the deviation
    `sigma`.
    """

    level: np.ndarray
    unit: np.ndarray
    slope: np.ndarray
    floor: np.ndarray
    sigma: np.ndarray

    @classmethod
    def of(cls, line: VarianceLine, sigma: np.ndarray) -> "Stabiliser":
        """The transform that gives each plane's noise the deviation `sigma`, of shape (n,)."""
        # The 3/8 is Anscombe's. It evens out the variance of low counts.
        variance = line.variance + 3 / 8 * line.gain**2
        floor = np.max([3 / 8 * line.gain**2, line.least / 4, variance / 1e4], 0)
        unit = np.sqrt(variance)
        fields = line.level, unit, line.gain / unit, np.minimum(floor / variance, 1), sigma[:, None]
        return cls(*(np.asarray(field, np.float32)[..., None, None] for field in fields))

    def apply(self, planes: np.ndarray) -> np.ndarray:
        """Float32 planes with even noise, from planes of shape (..., channels, Y, X)."""
        u = (planes - self.level) / self.unit
        line = 1 + self.slope * u
        variance = np.maximum(line, self.floor)
        # Below the floor, the square root goes on as a straight line.
        beyond = (line - variance) / np.where(self.slope == 0, 1, self.slope)
        even = 2 * (u - beyond) / (1 + np.sqrt(variance)) + beyond / np.sqrt(self.floor)
        return (self.sigma * even).astype(np.float32)

    def undo(self, even: np.ndarray, noise: np.ndarray, guarded: bool) -> np.ndarray:
        """The noise in the image's units, given the noise that was found in `even`.

        It sums to zero, so the transform leaves no bias. If `guarded`, it is cut back wherever it
        is too strong to be the noise that was measured, or the scene too rough for the network.
        """
        present = ~np.isnan(even)
        even, noise = np.nan_to_num(even) / self.sigma, noise / self.sigma
        power = _mean(noise**2, POWER_SIDE)
        if guarded:
            fine = np.where(present, even - _mean(even, 3) / _mean(present, 3).clip(0.1), 0)
            fading = 1 + (_mean(fine**2, POWER_SIDE).clip(0, 1e9) / ROUGHEST**2) ** 3
            noise = noise * (MOST_POWER / np.maximum(power, MOST_POWER) / fading)
        slope, least = self.slope.astype(np.float32), np.sqrt(self.floor, dtype=np.float32)
        before, after = (np.maximum(1 + slope * z / 2, least) for z in (even, even - noise))
        # The inverse is a square, and the square of a mean is less than the mean of squares.
        bias = slope / 4 * np.minimum(power, 1) * (after > least)
        removed, weights = (
            torch.from_numpy(x * present).double()[:, None]
            for x in (noise * (before + after) / 2 - bias, after**2)
        )
        return conserve(removed, weights, CONSERVING_RADIUS)[:, 0].numpy() * self.unit
