"""Makes any noise look like the even Gaussian noise that the papers' networks know, and back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import uniform_filter

from napari_prdenoise.inference.noise.readings import Reading
from napari_prdenoise.models.networks.layers import conserve

CONSERVING_RADIUS, POWER_SIDE = 12, 7
REACH = 28
# The median training photograph spans this much of 255, between the readings' percentiles.
PHOTO_SPAN = 225
# Where a network removes more than this many times the noise's power, it is removing the scene.
MOST_POWER = 1.6


def natural_sigma(readings: Sequence[Reading]) -> float:
    """The noise on a scale of 255, if the scene had the contrast of a photograph."""
    stabiliser = Stabiliser.of(readings, 1)
    ends = stabiliser.apply(np.array([[[r.low, r.high]] for r in readings]))
    return PHOTO_SPAN / max(float(np.ptp(ends, axis=-1).max()), 1e-6)


@dataclass(frozen=True, eq=False)
class Stabiliser:
    """The generalised Anscombe transform, in a form that holds for a gain of any sign or of zero.

    Each array has the shape (channels, 1, 1). With u = (intensity - `level`) / `unit`, the variance
    of u is `1 + slope * u`, but at least `floor`. Transformed noise has the deviation `sigma`.
    """

    level: np.ndarray
    unit: np.ndarray
    slope: np.ndarray
    floor: np.ndarray
    sigma: float

    @classmethod
    def of(cls, readings: Sequence[Reading], sigma: float) -> "Stabiliser":
        rows = []
        for reading in readings:
            # The 3/8 is Anscombe's. It evens out the variance of low counts.
            variance = reading.variance + 3 / 8 * reading.gain**2
            floor = max(3 / 8 * reading.gain**2, reading.least_variance / 4, variance / 1e4)
            rows.append((reading.level, variance**0.5, reading.gain, floor, variance))
        level, unit, gain, floor, variance = np.array(rows).T[..., None, None]
        return cls(level, unit, gain / unit, np.minimum(floor / variance, 1), sigma)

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
        is too strong to be the noise that was measured.
        """
        present = ~np.isnan(even)
        even, noise = np.nan_to_num(even) / self.sigma, noise / self.sigma
        power = uniform_filter(noise**2, POWER_SIDE, mode="nearest", axes=(-2, -1))
        if guarded:
            noise = noise * (MOST_POWER / np.maximum(power, MOST_POWER))
        slope, least = self.slope.astype(np.float32), np.sqrt(self.floor, dtype=np.float32)
        before, after = (np.maximum(1 + slope * z / 2, least) for z in (even, even - noise))
        # The inverse is a square, and the square of a mean is less than the mean of squares.
        bias = slope / 4 * np.minimum(power, 1) * (after > least)
        removed, weights = (
            torch.from_numpy(x * present).double()[:, None]
            for x in (noise * (before + after) / 2 - bias, after**2)
        )
        return conserve(removed, weights, CONSERVING_RADIUS)[:, 0].numpy() * self.unit
