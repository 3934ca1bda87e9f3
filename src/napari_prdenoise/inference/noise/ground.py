"""Tells sparse counts, between which a flat patch can be chance, from padding and text."""

import math

import numpy as np
from scipy import ndimage

from napari_prdenoise.arrays.binning import bin_sums
from napari_prdenoise.inference.invalid import REACH

# A flat patch is taken for padding only if this many counts were expected in it.
EXPECTED_COUNTS = 20
LARGEST_COUNT = 10  # In pixels: a photomultiplier's pulse lasts for several.


def find_ground(plane: np.ndarray) -> tuple[float, int]:
    """If a plane is sparse counts: the value between them, and the least area that is no chance.

    Otherwise the value is NaN. Counts are told from text and from specimens by being mostly tiny.
    """
    values, times = np.unique(plane[::3, ::3], return_counts=True)
    for ground in values[times > 0.15 * times.sum()]:
        counts = (plane != ground) & np.isfinite(plane)
        sizes = np.bincount(ndimage.label(counts, np.ones((3, 3)))[0].ravel())[1:]
        if np.isfinite(ground) and (sizes <= LARGEST_COUNT).sum() > max(5, len(sizes) / 2):
            starts = counts[1:, 1:] & ~counts[:-1, 1:] & ~counts[1:, :-1]
            # Where the counts run together, few start, and yet they are dense.
            density = (
                bin_sums(np.maximum(starts, counts[1:, 1:] / LARGEST_COUNT), 32, pad="edge") / 32**2
            )
            least = np.quantile(density[density > 0], 0.15) if density.any() else 1
            return float(ground), math.ceil(min(EXPECTED_COUNTS / least, REACH**2))
    return math.nan, 0
