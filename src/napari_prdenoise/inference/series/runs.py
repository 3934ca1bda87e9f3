"""Reads patches of consecutive planes, for comparing them."""

from dataclasses import dataclass

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.arrays.binning import bin_sums
from napari_prdenoise.inference.backends.transfers import upload
from napari_prdenoise.inference.noise.plane_noise import SHARES
from napari_prdenoise.inference.noise.survey import PIXELS_READ, ImageNoise, read_floats
from napari_prdenoise.inference.series.motion import Spectra
from napari_prdenoise.inference.series.neighbours import comb_rows

SIDE, RUN_LENGTH, FEWEST_PLANES, PAIRS = 256, 32, 5, 8
# Noise may be this much stronger than measured before a difference counts as a change.
TOLERANCE = 1.15
# Planes span about 1 in their units. Hot pixels and beads must not decide a comparison alone.
BRIGHTEST = 4


def middle_patch(region: Region, axes: str) -> Region:
    """At most SIDE pixels each way, from the middle of a region's planes and on an even row."""
    starts = (s.start + max(s.stop - s.start - SIDE, 0) // 32 * 16 for s in region)
    return tuple(
        slice(start, min(start + SIDE, s.stop)) if letter in "YX" else s
        for letter, s, start in zip(axes, region, starts, strict=True)
    )


def sample_runs(image: ImageArray, axis: int, count: int) -> list[Region]:
    """Up to `count` runs of up to RUN_LENGTH planes along `axis`, from all over an image.

    Large planes get fewer and shorter runs, since they may have to be decoded whole.
    """
    area = image.shape[image.axes.index("Y")] * image.shape[image.axes.index("X")]
    planes = max(2 * PIXELS_READ // area, FEWEST_PLANES)
    shape, length = list(image.shape), min(RUN_LENGTH, planes, image.shape[axis])
    count = min(count, planes // length)
    shape[axis] //= length
    runs = []
    for plane in regions.sample(shape, image.axes, max(shape), count):
        start = plane[axis].start * length + image.shape[axis] % length // 2
        runs.append(
            middle_patch(regions.along(plane, axis, slice(start, start + length)), image.axes)
        )
    return runs


@dataclass(frozen=True)
class Run:
    """Patches of consecutive planes, with their smoothed spectra and the noise's power in those."""

    planes: np.ndarray
    spectra: Spectra
    values: np.ndarray
    noise: np.ndarray

    def compare(self, lag: int) -> np.ndarray:
        """For some pairs of planes, once aligned: their change, scene and noise, as (pair, 3).

        All are mean squares in the band that `Spectra` compares. The change also takes in a tenth
        of any step in mean brightness, which channels have and a movie does not.
        """
        power, last = self.spectra.power, len(self.planes) - lag
        if last < 1:
            return np.empty((0, 3))
        # Even steps could fall on only one of several interleaved series.
        first = np.unique((np.arange(PAIRS) * 0.618 % 1 * last).astype(int))
        a, b = self.values[first], self.values[first + lag]
        moved = self.spectra.moved(a, self.spectra.shifts(b, a))
        noise = self.noise[first] + self.noise[first + lag]
        step = np.nan_to_num(self.planes[first] - self.planes[first + lag]).mean((1, 2))
        change = power(b - moved) + 0.1 * step**2 - TOLERANCE * noise
        return np.stack([change, power(a) + power(b) - noise, noise], 1).clip((0, 0, 1e-30))

    def likeness(self, lag: int) -> float:
        """How planes correlate in bins of 8 x 8 pixels, where a smooth scene outweighs noise."""
        bins = bin_sums(np.nan_to_num(self.planes), 8)
        bins -= bins.mean((1, 2), keepdims=True)
        return float((bins[lag:] * bins[:-lag]).mean() / (np.square(bins).mean() + 1e-30))


def read_run(image: ImageArray, run: Region, noise: ImageNoise, comb: int = 0) -> Run:
    """The brightness of a run's planes, all in the units of one of them."""
    each = noise.planes[noise.numbers_in(run, image.axes)]
    units = each[[np.argsort(each.unit[:, 0])[2 * len(each.unit) // 3]]]
    brightness = units.to_units(upload(read_floats(image, run))).clamp_(-BRIGHTEST, BRIGHTEST)
    planes = comb_rows(brightness.mean(1), 0, -comb).numpy()
    spectra = Spectra(planes.shape[1:])
    # Correlated noise has more power in the band, which lies at the two coarser scales.
    variances = each.variances @ SHARES * np.exp(2 * each.traits[..., 3:9]).mean(2)
    variances = variances * (each.unit / np.maximum(units.unit, 1e-300)) ** 2
    noises = variances.mean(1) / variances.shape[1] * spectra.noise_gain
    return Run(planes, spectra, spectra.of(planes), noises)
