"""Finds where a result differs from its source by more than the noise can explain.

A perfect result leaves the noise itself as its residual, at every scale and in every window, and
the best that a denoiser can do leaves a little less. So wherever the residual is stronger than
noise can be, the result is wrong.
"""

import math

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.special import ndtr, ndtri

from napari_prdenoise.arrays.binning import bin_sums
from napari_prdenoise.metrics.boxes import (
    box_means,
    box_sums,
    contrast,
    covered,
    haar_energy,
    to_pixels,
    window_means,
)
from napari_prdenoise.metrics.checks.components import Component
from napari_prdenoise.metrics.local_noise import sum_power

# The share of images in which Gaussian noise that is known exactly would pass any one limit.
FALSE_ALARMS = 1e-3
# The noise's variance may be this many times what was measured.
LEEWAY = 1.4
# The sides of the boxes that are summed, and of those whose Haar bands are squared.
BOXES, BANDS = (2, 4, 8, 16, 32), (2, 4, 8, 16)
# Boxes of these sides are many enough for what they show to be counted.
SMALL = 2, 4, 8
# An offset of under this share of the noise is no finding, however wide it is.
FAINTEST = 0.3
# Sums of this many deviations are no proof each, but are if there are far more than noise makes.
UNUSUAL, FAR_MORE, FEWEST = 4, 4, 5
# Energy is added up in cells of this side, and then in windows of these numbers of cells.
CELL, WINDOWS = 4, (2, 4, 8, 16, 32, 64)
# Correlated noise has next to no fine detail. A band counts as having this share of white noise's.
LEAST_POWER = 0.5
# A detail of this many deviations is clearly real. Most such must lose under this share.
CLEAR, MOST_LOST = 3.5, 0.35


def significance(pixels: int) -> float:
    """How many deviations the largest of this many Gaussian values stays under."""
    return float(-ndtri(FALSE_ALARMS / max(pixels, 1)))


def _largest_sum(part: Component, side: int, deviations: float) -> float:
    """The value of `box_sums` that noise passes as rarely as a Gaussian does so many deviations.

    The second term is Cornish and Fisher's for a skewness, which for counts is the root of their
    excess kurtosis.
    """
    power = float(sum_power(part.traits, side))
    skewness = math.sqrt(part.tail * min(power / side**2, 1))
    limit = deviations + (deviations**2 - 1) / 6 * skewness
    return limit * math.sqrt(max(power, LEAST_POWER) * part.doubt(side))


def _offsets(part: Component, limit: float) -> np.ndarray:
    """Boxes whose sum is too large. What a small box explains is left out of the larger ones."""
    removed, found = part.removed, np.zeros(part.valid.shape, bool)
    for side in (side for side in BOXES if side <= min(removed.shape)):
        most = max(_largest_sum(part, side, limit) * LEEWAY**0.5, FAINTEST * side)
        if (over := np.abs(box_sums(removed, side)) > most).any():
            found |= covered(over, side)
            removed = np.where(found, 0, removed)
    return found


def _frequent(part: Component, explained: np.ndarray) -> np.ndarray:
    """Boxes with unusual sums, if there are too many, as when many faint spots are dimmed."""
    removed = part.removed
    if explained.any():  # The fringe of a fault that is already found would count too.
        removed = np.where(maximum_filter(explained, 2 * SMALL[-1] + 1), 0, removed)
    expected = 2 * ndtr(-UNUSUAL) * part.valid.sum()
    for side in (side for side in SMALL if side <= min(removed.shape)):
        unusual = np.abs(box_sums(removed, side)) > _largest_sum(part, side, UNUSUAL)
        # One event shows in up to half of the boxes that overlap it.
        if unusual.sum() > FAR_MORE * expected + FEWEST * side**2 / 2:
            return covered(unusual, side)
    return np.zeros(removed.shape, bool)


def _energies(part: Component, explained: np.ndarray, limit: float) -> np.ndarray:
    """Windows in which a band of detail has too much energy, as where a texture was wiped out."""
    removed = np.where(explained, 0, part.removed)
    counts = bin_sums(part.valid, CELL, np.float32, "constant")
    pixels = {n: np.maximum(box_means(counts, n) * n**2, 1) for n in WINDOWS}
    found = np.zeros(counts.shape, bool)
    for side in (side for side in BANDS if side <= min(removed.shape)):
        powers = part.powers(side)
        energy = bin_sums(haar_energy(removed, side), CELL, np.float32, "constant")
        energy /= max(powers.sum(), 3 * LEAST_POWER) * part.doubt(side) * LEEWAY
        # Each box holds up to three independent values: fewer if one direction has most noise.
        per_pixel = float(powers.sum() ** 2 / np.square(powers).sum()) / side**2
        windows = [n for n in WINDOWS if n * CELL >= 2 * side]
        for n in windows:
            means = box_means(np.where(found, 0, energy), n) * n**2 / pixels[n]
            # The cube root of a mean of squares is nearly Gaussian (Wilson and Hilferty).
            spread = np.sqrt((2 / per_pixel + part.tail) / pixels[n]) / 3
            if (over := means > (1 + limit * spread) ** 3).any():
                found |= maximum_filter(over, n) & (window_means(energy, counts, windows[0]) > 1)
    return to_pixels(found, CELL, removed.shape)


def _dimmed(part: Component) -> np.ndarray:
    """Clear details that lost much of their contrast, if that is the rule at their scale.

    A blur takes the same share of every detail, and a good denoiser little of the clear ones. They
    are picked by the mean of the two images, since picking by the noisy one would pick noise.
    """
    for side in (side for side in SMALL if 2 * side < min(part.valid.shape)):
        deviation = math.sqrt(max(part.powers(2 * side).mean(), LEAST_POWER) * part.doubt(side))
        seen, lost = contrast(part.noisy, side) / part.sigma, contrast(part.removed, side)
        clear = np.abs(seen - lost / 2) > CLEAR * deviation
        if (count := clear.sum() / side**2) < 2:
            continue
        shares = lost[clear] * np.sign(seen[clear]) / np.maximum(np.abs(seen[clear]), deviation)
        # Noise moves each share by a quarter or so, and the median of few by nearly as much.
        if np.median(shares) > MOST_LOST + 0.4 / math.sqrt(count):
            clear[clear] = shares > MOST_LOST
            return maximum_filter(clear, side + 1)
    return np.zeros(part.valid.shape, bool)


def lost_counts(part: Component, limit: float) -> bool:
    """Whether much of a plane's intensity is gone, as when sparse counts are rounded to zero.

    That can be far under the noise in every window.
    """
    noisy, result = part.noisy[part.valid], part.result[part.valid]
    if not noisy.size:
        return False
    error = math.sqrt(sum_power(part.traits, noisy.size**0.5) * LEEWAY / noisy.size)
    lost = noisy.mean() - result.mean()
    return lost > max(limit * error, MOST_LOST * (noisy.mean() - noisy.min()))


def find_excess(part: Component, limit: float) -> np.ndarray:
    """A mask of where what was removed cannot be noise. `limit` is from `significance`."""
    found = _offsets(part, limit)
    found |= _energies(part, found, limit)
    return (found | _frequent(part, found) | _dimmed(part)) & part.valid
