"""Tells noise alone from a specimen, and finds the emptiest part of an image."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_prdenoise.arrays.binning import bin_sums
from napari_prdenoise.inference.tuned.waves import find_waves, fit_waves

BIN, SIDES = 8, (96, 64, 48)
# Means over BIN x BIN pixels keep over this share of a specimen's variance. Of white noise they
# keep 1 / 64, and of noise that is blurred by a sigma of 1.5 pixels about 0.3.
SPECIMEN = 0.5
# They have 1 / 4 of the variance of means half as wide for white noise, and about 1 / 2 for such
# blurred noise or line offsets. Even a faint specimen brings the ratio nearer to 1.
WHITE, EMPTY = 0.35, 0.58
# An empty part varies this many times less than the fullest, and lies within this share of the
# darkest or the brightest, unless it is plainly white noise.
CONTRAST, OUTER = 4, 0.25
# A larger square that varies over this many times as much as the smallest takes in some specimen.
LARGER = 1.8


@lru_cache(8)
def _quadratics(height: int, width: int) -> np.ndarray:
    y, x = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j].reshape(2, -1)
    return np.stack([1 + 0 * y, y, x, y * y, y * x, x * x], 1)


def flattened(plane: np.ndarray) -> np.ndarray:
    """A plane (Y, X) less its shading, which is a quadratic surface."""
    terms, present = _quadratics(*plane.shape), np.isfinite(plane).ravel()
    weights = np.linalg.lstsq(terms[present], plane.ravel()[present])[0]
    return (plane - (terms @ weights).reshape(plane.shape)).astype(np.float32)


def without_waves(plane: np.ndarray) -> np.ndarray:
    """A plane (Y, X) less any periodic interference."""
    return plane - fit_waves(plane, find_waves(plane))


def binned_power(planes: np.ndarray, side: int) -> float:
    """The mean square of the means over squares, without those that lack a pixel."""
    means = bin_sums(planes, side) / side**2
    return float(np.nansum(means**2) / max(np.isfinite(means).sum(), 1))


def shows_specimen(plane: np.ndarray) -> bool:
    """Whether a plane (Y, X) plainly holds more than noise and shading."""
    x = flattened(without_waves(plane))
    return binned_power(x, BIN) > SPECIMEN * binned_power(x, 1)


def _emptiest_window(plane: np.ndarray, side: int) -> tuple[tuple[slice, slice], float] | None:
    """The square of this side that varies least, and its variation, if it passes for empty."""
    bins, n = bin_sums(plane, BIN) / BIN**2, side // BIN
    if min(bins.shape) < n:
        return None
    windows = sliding_window_view(bins, (n, n))
    values, basis = windows.reshape(-1, n * n), np.linalg.qr(_quadratics(n, n))[0]
    # Shading counts a little too, since the background is flat and a specimen's haze is not.
    variation = (values - values @ basis @ basis.T).var(1) + 0.02 * values.var(1)
    if np.isnan(variation).all():
        return None
    best = int(np.nanargmin(variation))
    y, x = (BIN * int(i) for i in np.unravel_index(best, windows.shape[:2]))
    window = np.s_[y : y + side, x : x + side]
    noise = flattened(plane[window])
    ratio = binned_power(noise, BIN) / (binned_power(noise, BIN // 2) or np.nan)
    low, high = np.nanpercentile(bins, [1, 99])
    outer = abs(values[best].mean() - (low + high) / 2) > (0.5 - OUTER) * (high - low)
    stands_out = np.nanmax(variation) > CONTRAST * variation[best]
    empty = stands_out and ratio < (EMPTY if outer else WHITE)
    return (window, variation[best]) if empty else None


def find_empty(planes: np.ndarray) -> tuple[slice, slice] | None:
    """The largest square of planes (sample, Y, X) that shows noise alone, if there is one.

    An image that is alike all over has none, since a texture that fills it would pass for noise.
    """
    shown = [plane for plane in planes if np.isfinite(plane).any()]
    plane = without_waves(np.mean(shown, 0)) if shown else planes[0]
    found = [*filter(None, (_emptiest_window(plane, side) for side in SIDES))]
    return next((window for window, x in found if x <= LARGER * found[-1][1]), None)
