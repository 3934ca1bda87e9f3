"""Periodic interference: sharp peaks in the spectrum, and the sine waves that they stand for.

Planes are (Y, X), with NaN for missing pixels. A frequency is (y, x), in cycles a pixel.
"""

import numpy as np
from scipy import fft, ndimage

# A wave's power is this many times the median on the row and the column of the spectrum through
# it, within this many steps. Streaks and line offsets make ridges, which do not pass.
PROMINENCE, AROUND = 40, 8
# Slower waves cannot be told from a specimen's shading.
LONGEST_PERIOD, MOST_WAVES = 40, 40
# The amplitude and phase are means under Gaussians of these sigmas in pixels, so they may wander.
WIDE, NARROW = 96, 24


def _detail(plane: np.ndarray, side: int) -> np.ndarray:
    """The plane less its mean over squares, with 0 for NaN and with bright spots cut down."""
    present = np.isfinite(plane)
    plane = np.where(present, plane, 0)
    total, weight = (
        ndimage.uniform_filter(x, side, np.float32, mode="constant") for x in (plane, present)
    )
    detail = (plane - total / np.maximum(weight, 1e-3)) * present
    limit = 5 * np.abs(detail).sum() / max(int(present.sum()), 1)
    return detail.clip(-limit, limit)


def separation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distances (n, m) between frequencies (n, 2) and (m, 2). f, -f and f + 1 are one wave."""
    steps = np.stack([first[:, None] - second, first[:, None] + second])
    return np.linalg.norm(steps - steps.round(), axis=3).min(0)


def find_waves(plane: np.ndarray) -> np.ndarray:
    """The frequencies (n, 2) of the waves in a plane, the strongest first."""
    shape = np.array(plane.shape)
    if shape.min() < 3 * AROUND:
        return np.empty((0, 2))
    window = np.outer(*map(np.hanning, shape)).astype(np.float32)
    power = np.log(np.abs(fft.fft2(_detail(plane, LONGEST_PERIOD) * window)) ** 2 + 1e-30)
    raised = power > ndimage.uniform_filter(power, 2 * AROUND + 1, mode="wrap") + np.log(20)
    y, x = (index[:, None] for index in np.nonzero(raised))
    steps = np.arange(-AROUND, AROUND + 1)
    lines = np.stack([power[(y + steps) % shape[0], x], power[y, (x + steps) % shape[1]]], 1)
    before, top, after = np.moveaxis(lines[..., AROUND - 1 : AROUND + 2], 2, 0)
    least = np.maximum(np.median(lines, 2) + np.log(PROMINENCE), np.maximum(before, after))
    # The top of a parabola through three values.
    fraction = (after - before) / np.maximum(4 * top - 2 * (before + after), 1e-9)
    found = (np.hstack([y, x]) + fraction) / shape
    found -= found.round()
    slowest = max(1 / LONGEST_PERIOD, 3 / shape.min())
    peaks = (top >= least).all(1) & (np.linalg.norm(found, axis=1) > slowest)
    found = found[peaks][np.argsort(-top[peaks, 0])][: 2 * MOST_WAVES]
    repeated = np.tril(separation(found, found) < 0.5 / NARROW, -1).any(1)
    return found[~repeated][:MOST_WAVES]


def _windows(size: int, sigma: int) -> np.ndarray:
    """Gaussians (n, size) that are `sigma` apart, and add up to 1 at each pixel."""
    centres = np.arange(0, size + sigma, sigma)[:, None]
    windows = np.exp(-(((np.arange(size) - centres) / sigma) ** 2).clip(max=30) / 2)
    return (windows / windows.sum(0)).astype(np.float32)


def _demodulated(plane: np.ndarray, frequencies: np.ndarray, sigma: int, rounds: int) -> np.ndarray:
    """The waves whose amplitude in each window is the mean of plane * exp(-2 pi i f . position).

    The scene is high-passed away first, which changes the waves a little, so each further round
    fits what the last one left.
    """
    down, across = (_windows(size, sigma) for size in plane.shape)
    weights = np.maximum(down @ np.isfinite(plane) @ across.T, 1).astype(np.float32)
    rows, columns = (
        windows * np.exp(-2j * np.pi * f[:, None, None] * np.arange(size)).astype(np.complex64)
        for windows, f, size in zip((down, across), frequencies.T, plane.shape, strict=True)
    )
    # A real wave is half at f and half at -f, unless the two are one, at the pixels' own period.
    apart = np.linalg.norm(2 * frequencies - (2 * frequencies).round(), axis=1)
    width = min(sigma, min(plane.shape) / 4)
    factors = (2 / (1 + np.exp(-((2 * np.pi * width * apart) ** 2)))).astype(np.float32)
    side, found = int(1 / np.abs(frequencies).max(1).min()) | 1, np.zeros(plane.shape, np.float32)
    for _ in range(rounds):
        amplitudes = rows @ _detail(plane - found, max(side, 3)) @ columns.swapaxes(1, 2) / weights
        parts = factors[:, None, None] * amplitudes @ columns.conj()
        found += (np.vstack(rows).conj().T @ np.vstack(parts)).real
    return found


def fit_waves(plane: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """The sum of the waves in a plane that have these frequencies.

    Narrow windows follow a wave that wanders, but take in more of the scene. So what they add
    counts only as far as it passes what they find at right angles, where there is only scene.
    """
    if not len(frequencies):
        return np.zeros(plane.shape, np.float32)
    steady = _demodulated(plane, frequencies, WIDE, 3)
    wandering, chance = (
        _demodulated(plane - steady, each, NARROW, 1)
        for each in (frequencies, frequencies[:, ::-1] * (1, -1))
    )
    if (share := 1 - 3 * chance.var() / (wandering.var() + 1e-30)) <= 0:
        return steady
    return steady + share * _demodulated(plane - steady, frequencies, NARROW, 3)
