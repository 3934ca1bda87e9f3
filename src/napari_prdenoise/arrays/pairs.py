"""Two images, read one pair of planes at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_prdenoise.arrays import regions
from napari_prdenoise.arrays.axes import resolve_axes
from napari_prdenoise.arrays.regions import Region
from napari_prdenoise.arrays.wrapper import read_planes


@dataclass(frozen=True)
class Pair:
    """`region` limits what is read, and the 2-D `mask` what is counted within each plane of it."""

    first: Any
    second: Any
    axes: str
    region: Region
    mask: np.ndarray | None = None

    @classmethod
    def of(cls, first: Any, second: Any, axes: str | None) -> "Pair":
        if tuple(first.shape) != tuple(second.shape):
            raise ValueError(
                f"The images have different shapes, {tuple(first.shape)} and "
                f"{tuple(second.shape)}. Compare images of one shape."
            )
        guesses = resolve_axes(first, axes), resolve_axes(second, axes)
        # Denoised RGB is float, so one 8-bit image is enough to mean colour.
        return cls(first, second, max(guesses, key=lambda a: "S" in a), regions.whole(first.shape))

    def __len__(self) -> int:
        sizes = zip(regions.shape_of(self.region), self.axes, strict=True)
        return math.prod(size for size, letter in sizes if letter not in "YXS")

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Float64 planes of shape (samples, Y, X), and which pixels count.

        Pixels that are not finite in both do not count, and are set to the mean of the rest.
        """
        sizes = zip(regions.shape_of(self.region), self.axes, strict=True)
        for region in regions.split(self.region, [n if a in "YXS" else 1 for n, a in sizes]):
            a, b = (read_planes(image, region, self.axes) for image in (self.first, self.second))
            finite = (np.isfinite(a) & np.isfinite(b)).all(0)
            if not finite.all():
                for plane in (a, b):
                    plane[:, ~finite] = plane[:, finite].mean() if finite.any() else 0
            yield a, b, finite if self.mask is None else finite & self.mask


class Moments:
    """Running means and covariance of two variables, which stay exact under large offsets."""

    def __init__(self) -> None:
        self.count, self.mean, self._sums = 0, np.zeros(2), np.zeros((2, 2))

    def add(self, a: np.ndarray, b: np.ndarray) -> None:
        if not a.size:
            return
        mean = np.array([a.mean(), b.mean()])
        centred, shift = np.stack([a.ravel(), b.ravel()]) - mean[:, None], mean - self.mean
        total = self.count + a.size
        self._sums += centred @ centred.T + np.outer(shift, shift) * self.count * a.size / total
        self.count, self.mean = total, self.mean + shift * a.size / total

    @property
    def covariance(self) -> np.ndarray:
        return self._sums / max(self.count, 1)

    def fit(self) -> tuple[float, float]:
        """The least-squares gain and offset that take the first variable to the second."""
        gain = self._sums[0, 1] / self._sums[0, 0] if self._sums[0, 0] else 1.0
        return float(gain), float(self.mean[1] - gain * self.mean[0])

    def correlation(self) -> float:
        spread = math.sqrt(self._sums[0, 0]) * math.sqrt(self._sums[1, 1])
        return float(self._sums[0, 1] / spread) if spread else 0.0
