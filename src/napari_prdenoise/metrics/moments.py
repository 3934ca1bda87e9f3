"""Statistics that are added up one plane at a time."""

import math

import numpy as np


class Moments:
    """Running means and covariance of two variables, which stay exact under large offsets."""

    def __init__(self) -> None:
        self.count, self.mean, self._sums = 0, np.zeros(2), np.zeros((2, 2))

    def add(self, a: np.ndarray, b: np.ndarray) -> None:
        """Take in paired values, by merging their centred sums with those so far."""
        if not a.size:
            return
        mean = np.array([a.mean(), b.mean()])
        centred, shift = np.stack([a.ravel(), b.ravel()]) - mean[:, None], mean - self.mean
        total = self.count + a.size
        self._sums += centred @ centred.T + np.outer(shift, shift) * self.count * a.size / total
        self.count, self.mean = total, self.mean + shift * a.size / total

    @property
    def covariance(self) -> np.ndarray:
        """The 2 x 2 covariance matrix of all the values so far."""
        return self._sums / max(self.count, 1)

    def fit(self) -> tuple[float, float]:
        """The least-squares gain and offset that take the first variable to the second."""
        gain = self._sums[0, 1] / self._sums[0, 0] if self._sums[0, 0] else 1.0
        return float(gain), float(self.mean[1] - gain * self.mean[0])

    def correlation(self) -> float:
        """Pearson's correlation, or 0 if either variable is constant."""
        spread = math.sqrt(self._sums[0, 0]) * math.sqrt(self._sums[1, 1])
        return float(self._sums[0, 1] / spread) if spread else 0.0
