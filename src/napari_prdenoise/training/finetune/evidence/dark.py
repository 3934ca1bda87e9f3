"""A sensor's fixed pattern, from a stack of dark frames."""

import numpy as np
from scipy import fft, ndimage

from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.inference.tuned.waves import find_waves, fit_waves
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.training.finetune.patches import evenly_spaced

FEWEST_FRAMES, MOST_FRAMES, MOST_PIXELS = 4, 400, 2**27
# Powers are means over this many cosine coefficients, and must pass the noise's by this many
# standard errors.
AVERAGED, SIGNIFICANCE = 15**2, 4
# A hot pixel stands this many deviations above the rest of the mean frame.
HOT = 6
# A pattern with under this share of a frame's variance is not worth keeping.
FAINTEST = 0.02


def _gains(both: np.ndarray, noise: np.ndarray, size: int) -> np.ndarray:
    """Wiener's 1 - noise / both, from powers over `size` coefficients each way, or else 0."""
    powers = [ndimage.uniform_filter(x**2, size).clip(1e-30) for x in (both, noise)]
    gains = 1 - powers[1] / powers[0]
    return gains * (gains > 1 - np.exp(-2 * SIGNIFICANCE / size ** (both.ndim / 2)))


def _shrunk(mean: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """What is fixed in a mean frame (Y, X), given another draw of the `noise` that is left in it.

    Subtracting the plain mean of n frames would add 1 / n of their noise to every image.
    """
    mean = mean - fit_waves(mean, find_waves(noise))
    peaks = mean - ndimage.median_filter(mean, 3)
    hot = peaks * (np.abs(peaks) > HOT * 1.25 * np.abs(peaks).mean())
    both, noise = (fft.dctn(x, norm="ortho") for x in (mean - hot, noise))
    both[0, 0] = noise[0, 0] = 0
    # The first row and column hold the offsets of whole columns and rows, which stand far out.
    gains, side = np.empty_like(both), int(AVERAGED**0.5)
    gains[1:, 1:] = _gains(both[1:, 1:], noise[1:, 1:], side)
    gains[0], gains[:, 0] = (_gains(both[at], noise[at], 4 * side) for at in (0, np.s_[:, 0]))
    return fft.idctn(both * gains, norm="ortho") + hot - hot.mean()


def find_pattern(dark: ImageArray) -> Job[np.ndarray | None]:
    """The pattern (sample, Y, X), with a mean of zero, or None if the frames show none."""
    places = list(regions.split_planes(regions.whole(dark.shape), dark.axes))
    count = int(np.clip(MOST_PIXELS // regions.size_of(places[0]), FEWEST_FRAMES, MOST_FRAMES))
    if len(places) < FEWEST_FRAMES:
        return None
    places = evenly_spaced(places, min(count, len(places)) // 2 * 2)
    halves = np.zeros((2, *dark.read_planes(places[0]).shape))
    for i, place in enumerate(places):
        halves[i % 2] += np.ma.masked_outside(dark.read_planes(place), -1e30, 1e30).filled(np.nan)
        yield Progress(i + 1, len(places))
    halves = np.ma.masked_invalid(halves / len(places))
    first, second = (halves - halves.mean((2, 3), keepdims=True)).filled(0)
    if not (scale := np.abs(first + second).mean()):
        return None
    mean, noise = (np.asarray(x / scale, np.float32) for x in (first + second, first - second))
    pattern = np.stack([*map(_shrunk, mean, noise)])
    strong = pattern.var() > FAINTEST * len(places) * noise.var()
    return (pattern * scale).astype(np.float32) if strong else None
