"""Periodic interference: sharp peaks in the spectrum, and the sine waves that they stand for.

Planes are (Y, X), with NaN for missing pixels. A frequency is (y, x), in cycles a pixel.
"""

import numpy as np
import torch
from scipy import fft, ndimage
from torch import Tensor

from napari_prdenoise.inference.backends.transfers import upload
from napari_prdenoise.inference.invalid import anywhere
from napari_prdenoise.models.networks.cells import with_presence
from napari_prdenoise.models.networks.layers import box_sum

# A wave's power is this many times the median on the row and the column of the spectrum through
# it, within this many steps. Streaks and line offsets make ridges, which do not pass.
PROMINENCE, AROUND = 40, 8
# Slower waves cannot be told from a specimen's shading.
LONGEST_PERIOD, MOST_WAVES = 40, 40
# The amplitude and phase are means under Gaussians of these sigmas in pixels, so they may wander.
WIDE, NARROW = 96, 24


def _detail(plane: Tensor, radius: int) -> Tensor:
    """The plane less its mean over squares, with 0 for NaN and with bright spots cut down."""
    values, present = both = with_presence(plane)
    total, weight = box_sum(both, radius)
    detail = (values - total / weight.clamp_min(1)) * present
    limit = 5 * detail.abs().sum() / present.sum().clamp_min(1)
    return detail.clamp(-limit, limit)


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
    detail = _detail(upload(plane).float(), LONGEST_PERIOD // 2).numpy()
    power = np.log(np.abs(fft.fft2(detail * window)) ** 2 + 1e-30)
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


def _windows(places: Tensor, sigma: int) -> Tensor:
    """Gaussians (n, place) that are `sigma` apart, and add up to 1 at each place."""
    centres = torch.arange(0, places.shape[0] + sigma, sigma)[:, None]
    windows = (((places - centres) / sigma).square().clamp_max(30) / -2).exp()
    return windows / windows.sum(0)


def _carriers(windows: Tensor, places: Tensor, frequencies: Tensor) -> Tensor:
    """(wave, 2 n, place): each window times the wave's cosine, and then each times its sine."""
    phases = 2 * np.pi * frequencies[:, None, None] * places
    return torch.cat([windows * phases.cos(), windows * phases.sin()], 1)


def _demodulated(plane: Tensor, frequencies: np.ndarray, sigma: int, rounds: int) -> Tensor:
    """The waves a cos(u + v) + b sin(u + v), where u and v are the phases down and across.

    In each window, a and b are twice the means of the plane times that cosine and that sine. The
    scene is high-passed away first, which changes the waves a little, so each further round fits
    what the last one left.
    """
    y, x = (torch.arange(size).float() for size in plane.shape)
    down, across, f = _windows(y, sigma), _windows(x, sigma), torch.from_numpy(frequencies).float()
    rows, columns = _carriers(down, y, f[:, 0]), _carriers(across, x, f[:, 1])
    # At the pixels' own period, where f and -f are one wave, the means are not to be doubled.
    apart = np.linalg.norm(2 * frequencies - (2 * frequencies).round(), axis=1)
    width = ((y[-1].minimum(x[-1]) + 1) / 4).clamp_max(sigma)
    factors = 2 * (2 * np.pi * width * torch.from_numpy(apart).float()).square().sigmoid()
    weights = factors[:, None, None] / (down @ plane.isfinite().float() @ across.T).clamp_min(1)
    radius, found = max(int(1 / np.abs(frequencies).max(1).min()) // 2, 1), torch.zeros_like(plane)
    n, m = down.shape[0], across.shape[0]
    for _ in range(rounds):
        sums = rows @ _detail(plane - found, radius) @ columns.mT
        a = (sums[:, :n, :m] - sums[:, n:, m:]) * weights
        b = (sums[:, n:, :m] + sums[:, :n, m:]) * weights
        parts = torch.cat([torch.cat([a, b], 2), torch.cat([b, -a], 2)], 1) @ columns
        found = found + rows.flatten(0, 1).T @ parts.flatten(0, 1)
    return found


def waves_of(plane: Tensor, frequencies: np.ndarray) -> Tensor:
    """The sum of the waves in a float32 plane that have these frequencies.

    Narrow windows follow a wave that wanders, but take in more of the scene. So what they add
    counts only as far as it passes what they find at right angles, where there is only scene.
    """
    if not len(frequencies):
        return torch.zeros_like(plane)
    steady = _demodulated(plane, frequencies, WIDE, 3)
    wandering, chance = (
        _demodulated(plane - steady, each, NARROW, 1).square().mean()
        for each in (frequencies, frequencies[:, ::-1] * (1, -1))
    )
    share = (1 - 3 * chance / (wandering + 1e-30)).relu()
    if not anywhere(share[None] > 0):
        return steady
    return steady + share * _demodulated(plane - steady, frequencies, NARROW, 3)


def fit_waves(plane: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """`waves_of`, for an array."""
    return waves_of(upload(plane).float(), frequencies).numpy()
