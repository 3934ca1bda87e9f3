"""Pixels that are no measurement of the scene. They are hidden from the network and kept.

These are NaN, infinity and no-data values; exactly flat patches, such as padding and saturation;
and the text and lines that are drawn on such patches.
"""

import math

import numpy as np
from scipy import ndimage

from napari_prdenoise.arrays.binning import bin_sums

FLAT_SHAPES = ((5, 5), (1, 25), (25, 1))
# Letters on a flat patch are at most this tall or wide.
LETTER = 15
# How far away a pixel can affect the decision.
REACH = 48
# Among sparse counts, a flat patch is taken for padding only if this many were expected in it.
EXPECTED_COUNTS = 20
LARGEST_COUNT = 10  # In pixels: a photomultiplier's pulse lasts for several.


def _shrink(mask: np.ndarray, by: int, axis: int) -> np.ndarray:
    """Where a run of `by` + 1 true values starts."""
    mask, run = mask.swapaxes(axis, -1), 1
    while run <= by:
        step = min(run, by + 1 - run)
        mask, run = mask[..., :-step] & mask[..., step:], run + step
    return mask.swapaxes(axis, -1)


def _spread(mask: np.ndarray, by: int, axis: int) -> np.ndarray:
    """The runs that `_shrink` found the starts of."""
    padding = [(0, 0)] * mask.ndim
    padding[axis] = (by, by)
    return ~_shrink(np.pad(~mask, padding, constant_values=True), by, axis)


def _flat(planes: np.ndarray) -> np.ndarray:
    flat = np.zeros(planes.shape, bool)
    same_right, same_below = planes[..., 1:] == planes[..., :-1], planes[:, 1:] == planes[:, :-1]
    for height, width in FLAT_SHAPES:
        if height > planes.shape[1] or width > planes.shape[2]:
            continue
        if width > 1:
            corners = _shrink(_shrink(same_right, width - 2, 2), height - 1, 1)
        else:
            corners = _shrink(same_below, height - 2, 1)
        if min(height, width) > 1 and corners.any():
            # Constant rows make a constant patch if its first column is constant too.
            corners &= _shrink(same_below, height - 2, 1)[..., : 1 - width]
        if corners.any():
            flat |= _spread(_spread(corners, height - 1, 1), width - 1, 2)
    return flat


def _opened(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """The parts of masks (n, Y, X) that a rectangle fits into."""
    if height > mask.shape[1] or width > mask.shape[2]:
        return np.zeros_like(mask)
    corners = _shrink(_shrink(mask, height - 1, 1), width - 1, 2)
    return _spread(_spread(corners, height - 1, 1), width - 1, 2)


def _graphics(planes: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """Narrow gaps in flat patches, where pixels nearby repeat exactly as noisy ones do not."""
    corner = planes[:, :-1, :-1]
    repeats = (corner == planes[:, 1:, :-1]) & (corner == planes[:, :-1, 1:])
    near = _spread(_spread(np.pad(repeats, ((0, 0), (0, 1), (0, 1))), 10, 1), 10, 2)[:, 5:-5, 5:-5]
    margin = LETTER // 3
    rest = np.pad(~flat, ((0, 0), (margin, margin), (margin, margin)), "edge")
    return near & ~_opened(rest, LETTER, LETTER)[:, margin:-margin, margin:-margin]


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


def find_missing(planes: np.ndarray) -> np.ndarray:
    """NaN, infinity, and the ends of the floats' ranges, which programs write for "no data"."""
    size = np.abs(planes)
    missing = ~(size < 3.39e38)
    if planes.dtype.itemsize > 4 and missing.any():
        missing &= ~((size > 3.41e38) & (size < 1.79e308))
    return missing


def find_invalid(planes: np.ndarray, grounds: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """A mask of the pixels to hide and keep, for float planes of shape (n, Y, X).

    `grounds` and `areas` hold what `find_ground` gave for each plane.
    """
    flat = _flat(planes)
    if flat.any():
        at_ground = planes == grounds[:, None, None]
        flat &= ~at_ground
        if flat.any():
            flat |= _graphics(planes, flat)
        for i in np.flatnonzero(at_ground.any((1, 2))):
            side, narrow = math.ceil(areas[i] ** 0.5), math.ceil(areas[i] / REACH)
            for shape in {(side, side), (narrow, REACH), (REACH, narrow)}:
                flat[i] |= _opened(at_ground[i, None], *shape)[0]
    return flat | find_missing(planes)
