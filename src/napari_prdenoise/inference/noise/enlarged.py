"""Recognises images that were enlarged so far that their noise cannot be told from a specimen."""

import numpy as np

# Straight lines between pixels give a ripple of about 1. A grating gives under 0.7.
RIPPLE, FACTORS = 0.85, (2.7, 7)
# The patches of a large image's sample are at least this wide.
SIDE, SMALLEST_SIDE = 128, 40


def _replicated(planes: np.ndarray) -> np.ndarray:
    """Whether two in three rows equal the next along a whole run of pixels."""
    steps = np.abs(np.diff(planes[:, :, :256, : planes.shape[3] // 32 * 32], axis=2))
    runs = steps.reshape(*steps.shape[:3], steps.shape[3] // 32, 32).sum(4)
    return (runs == 0).sum((2, 3)) > 0.6 * np.isfinite(runs).sum((2, 3))


def _interpolated(planes: np.ndarray) -> np.ndarray:
    """Whether the columns bend only at every third to seventh row, where the old pixels lay."""
    if min(planes.shape[2:]) < SMALLEST_SIDE:
        return np.zeros(planes.shape[:2], bool)
    bends = np.nansum(np.abs(np.diff(planes[:, :, :SIDE, :SIDE], 2, axis=2)), 3)
    mean = bends.mean(2, keepdims=True)
    spectrum, frequencies = np.fft.rfft(bends - mean, 4 * SIDE), np.fft.rfftfreq(4 * SIDE)
    band = (frequencies * FACTORS[0] < 1) & (frequencies * FACTORS[1] > 1)
    # A lone bright spot has every frequency, and JPEG's blocks have that of 8 rows.
    sizes = np.abs(spectrum[..., band])
    others = np.maximum(np.median(sizes, 2), np.abs(spectrum[..., 4 * SIDE // 8]))
    return 2 * (sizes.max(2) - others) > RIPPLE * bends.sum(2)


def find_enlarged(x: np.ndarray) -> np.ndarray:
    """Which planes (n, channel, Y, X) were enlarged three or more times, both down and across."""
    turned = x.swapaxes(2, 3)
    return (_replicated(x) & _replicated(turned)) | (_interpolated(x) & _interpolated(turned))
