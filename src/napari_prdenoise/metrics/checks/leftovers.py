"""Finds where noise was left in.

From a band whose power is P times the noise's, the best linear filter (Wiener's) removes 1 / P of
the noise's power. A good denoiser removes about as much or more, so one that removes far less has
left noise in. Its efficiency is the RMS that it removed over that filter's.
"""

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from napari_prdenoise.arrays.binning import bin_sums
from napari_prdenoise.metrics.boxes import haar_energy, to_pixels, window_means
from napari_prdenoise.metrics.checks.components import Component

# Energy is added up in cells of this side, and then in windows of this many cells.
CELL, WINDOW = 8, 4
BANDS = 2, 4, 8, 16
# The least efficiency in most of a plane, and in any one window that shows nothing but noise.
USUAL, LOWEST = 0.6, 0.3
# A window or cell is like the noise if its power is within this factor of the noise's.
ALIKE = 2.5
# Background has under this many times the noise's power.
QUIET = 1.4
# A plane is judged by at least this share of it, with at least this many independent boxes.
LEAST_SHARE, FEWEST_BOXES = 0.1, 100


def _cell_powers(part: Component, side: int) -> list[np.ndarray]:
    """Each cell's summed power in a band, of the source and of what was removed. Noise has 1."""
    energies = (
        haar_energy(part.noisy, side) / np.square(part.sigma),
        haar_energy(part.removed, side),
    )
    return [bin_sums(x, CELL, np.float32, "constant") / part.powers(side).sum() for x in energies]


def find_leftovers(part: Component) -> np.ndarray:
    """A mask of where far less was removed than the noise that was there."""
    counts = bin_sums(part.valid, CELL, np.float32, "constant")
    found, level = np.zeros(counts.shape, bool), np.ones(counts.shape)
    # Only white noise is known well enough to tell which windows hold nothing else.
    is_white = part.doubt(BANDS[0]) < 1.2
    for side in (side for side in BANDS if part.is_noisy and side < min(part.valid.shape)):
        seen, removed = _cell_powers(part, side)
        power, lost = (window_means(x, counts, WINDOW).clip(1e-9) for x in (seen, removed))
        if is_white and side == BANDS[0]:  # This shows where there is less noise than measured.
            level = np.minimum(power, 1)
        efficiency = np.sqrt(power * lost * part.doubt(side)) / np.minimum(power, level)
        # Padding, saturation and what a camera has smoothed hold no noise to remove.
        judged = (np.minimum(power, level) > 1 / ALIKE) & (counts > 0)
        least = max(LEAST_SHARE * counts.sum(), FEWEST_BOXES * side**2)
        if is_white and counts[background := judged & (power < QUIET * level)].sum() > least:
            judged = background  # What is left shows best there.
        if counts[judged].sum() > least and np.median(efficiency[judged]) < USUAL:
            found |= maximum_filter(judged & (efficiency < USUAL), WINDOW + 1)
        elif is_white and side == BANDS[0]:
            is_noise = (seen > counts / ALIKE) & (seen < counts * ALIKE)
            plain = minimum_filter(is_noise, WINDOW, mode="constant")
            found |= maximum_filter(plain & (efficiency < LOWEST), WINDOW + 1)
    return to_pixels(found, CELL, part.valid.shape) & part.valid
