"""Turns a stack's own planes into pairs: each plane, and the mean of those around it."""

import numpy as np

from napari_prdenoise.arrays.binning import bin_sums
from napari_prdenoise.inference.series.motion import Spectra, follow
from napari_prdenoise.models.spec import Neighbourhood
from napari_prdenoise.training.finetune.evidence.emptiness import (
    binned_power,
    shows_specimen,
    without_waves,
)
from napari_prdenoise.training.finetune.patches import Patch
from napari_prdenoise.training.finetune.registration import translate

# Noise makes distant planes differ no more than adjacent ones. A change of scene makes their means
# over BIN x BIN pixels differ by over GROWTH times as much.
BIN, GROWTH = 4, 1.25
# Molecules that blink are new in each plane too, but they are both skewed and wider than a pixel.
MOST_SKEW, WIDE = 0.5, 0.6


def _mean(planes: list[np.ndarray]) -> np.ndarray:
    """At each pixel, of the planes that have it."""
    counts = np.isfinite(planes).sum(0)
    return (np.nansum(planes, 0) / np.where(counts, counts, np.nan)).astype(np.float32)


class Frames:
    """Consecutive planes (n, sample, Y, X), registered and evened out for bleaching and flicker.

    Those up to `reach` apart show one scene, and it is 0 if even adjacent planes do not.
    """

    def __init__(self, planes: np.ndarray) -> None:
        spectra, self.planes = Spectra(planes.shape[2:]), planes.copy()
        places = follow(spectra.of(np.stack([_mean(list(x)) for x in planes])), spectra)
        self.places = np.zeros((len(planes), 2)) if places is None else places
        self._even_out()
        self.reach = self._reach()
        if self.reach and not self._differ_by_noise():
            self.reach = 0

    def _onto(self, index: int, other: int) -> np.ndarray:
        shift = self.places[index] - self.places[other]
        return translate(self.planes[other], shift) if shift.any() else self.planes[other]

    def _registered(self) -> list[np.ndarray]:
        return [self._onto(len(self.planes) // 2, i) for i in range(len(self.planes))]

    def _even_out(self) -> None:
        """A gain is believed only as far as the scene outweighs the planes' differences."""
        bins = [bin_sums(plane, 8) / 64 for plane in self._registered()]
        mean = _mean(bins)
        for plane, own in zip(self.planes, bins, strict=True):
            if (both := np.isfinite(own)).any():
                a, b = own[both], mean[both]
                step = np.mean((a - b) * (b - b.mean())) / (b.var() + 10 * np.var(a - b) + 1e-20)
                plane[:] = (plane - a.mean()) / (1 + step) + b.mean()

    def _reach(self) -> int:
        planes = np.array([[*map(without_waves, plane)] for plane in self._registered()])
        lags = range(1, max(len(planes) // 2, 2) + 1)
        powers = np.array([binned_power(planes[n:] - planes[:-n], BIN) for n in lags])
        alike = (powers < GROWTH * powers[0]) & (powers > powers[0] / GROWTH)
        if alike.all():
            return len(planes)
        return int(alike.argmin()) * bool(alike[1])

    def _differ_by_noise(self) -> bool:
        """Unrelated planes, and spots that blink, would not differ more with distance either."""
        pair = self.pair(len(self.planes) // 2)
        rest = without_waves(_mean(list(pair.noisy - pair.clean)))
        if not (power := binned_power(rest, 1)) > 1e-10:
            return False
        skewed = (
            np.nanmean(rest.clip(-8 * power**0.5, 8 * power**0.5) ** 3) > MOST_SKEW * power**1.5
        )
        return not (shows_specimen(rest) or (skewed and binned_power(rest, 2) > WIDE * power))

    def _near(self, index: int) -> list[int]:
        return [i for i in range(len(self.planes)) if 0 < abs(i - index) <= self.reach]

    def pair(self, index: int) -> Patch:
        """A plane, with the mean of the others within reach as its reference."""
        others = [self._onto(index, i) for i in self._near(index)]
        return Patch.of(self.planes[index], _mean(others))

    def with_neighbours(self, neighbourhood: Neighbourhood) -> Patch:
        """The middle plane among every second plane, with the rest as its reference."""
        index = len(self.planes) // 2
        means, counts = [], []
        for block in neighbourhood.blocks:
            members = [index + 2 * n for n in block if 0 <= index + 2 * n < len(self.planes)]
            planes = [self._onto(index, i) for i in members]
            means.append(_mean(planes) if planes else self.planes[index] * np.nan)
            counts.append(len(planes))
        clean = _mean([self._onto(index, i) for i in self._near(index) if (i - index) % 2])
        return Patch(self.planes[index], clean, np.stack(means), np.array(counts, np.float32))
