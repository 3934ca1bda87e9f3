"""Pixels that are no measurement of the scene. They are hidden from the network and kept.

These are NaN and infinity, hot and dead pixels, and exactly flat patches such as padding and
saturation. A network's errors grow with the contrast that it sees, so each would leave a halo.
"""

import numpy as np
from scipy import ndimage

FLAT_SHAPES = ((5, 5), (1, 25), (25, 1))
# A hot or dead pixel lies this many times the range of the pixels around it beyond that range.
OUTLIER, OUTLIER_RADIUS = 5, 3
# Among sparse photon counts, flat patches are chance. Counts are tallied in cells, over a window.
CELL, TALLY_CELLS, COUNTS = 4, 13, 3
# How far away a pixel can affect the decision. Arrays must start on a multiple of CELL.
REACH = 32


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


def _neighbours(padded: np.ndarray, extreme: np.ufunc) -> np.ndarray:
    """The largest or smallest of each pixel's eight neighbours."""
    sides = extreme(padded[..., :-2], padded[..., 2:])
    rows = extreme(sides, padded[..., 1:-1])
    result = extreme(rows[:, :-2], rows[:, 2:])
    return extreme(result, sides[:, 1:-1], out=result)


def _confirm_outliers(planes: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """Test against a wider window, since eight neighbours often lie close together by chance."""
    plane, y, x = (
        i[:, None, None] for i in np.unravel_index(np.flatnonzero(suspects), planes.shape)
    )
    steps = np.arange(-OUTLIER_RADIUS, OUTLIER_RADIUS + 1)
    rows, columns = (
        (y + steps[:, None]).clip(0, planes.shape[1] - 1),
        (x + steps).clip(0, planes.shape[2] - 1),
    )
    value, around = planes[plane, y, x], planes[plane, rows, columns]
    around[around == value] = np.nan
    high, low = (f.reduce(around, axis=(1, 2), keepdims=True) for f in (np.fmax, np.fmin))
    suspects[plane, y, x] = np.maximum(value - high, low - value) > OUTLIER * (high - low)
    return suspects


def _between_counts(planes: np.ndarray, lone: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """Pixels at the level that several lone bright pixels nearby stand on."""
    n, height, width = planes.shape
    plane, y, x = np.unravel_index(np.flatnonzero(lone), lone.shape)
    cells = plane, y // CELL, x // CELL
    tally = np.zeros((n, -(-height // CELL), -(-width // CELL)), np.float32)
    level = np.full(tally.shape, -np.inf, planes.dtype)
    np.add.at(tally, cells, TALLY_CELLS**2)
    np.maximum.at(level, cells, ground[plane, y, x])
    level = ndimage.maximum_filter(level, (1, TALLY_CELLS, TALLY_CELLS), mode="nearest")
    level[
        ndimage.uniform_filter(tally, (1, TALLY_CELLS, TALLY_CELLS), mode="constant") < COUNTS - 0.5
    ] = -np.inf
    return planes <= level.repeat(CELL, 1).repeat(CELL, 2)[:, :height, :width]


@np.errstate(invalid="ignore", over="ignore")
def find_invalid(planes: np.ndarray, flat_patches: bool = True) -> np.ndarray:
    """A mask of the invalid pixels, for float planes of shape (n, Y, X)."""
    invalid = ~np.isfinite(planes)
    if min(planes.shape[1:]) < 3:
        return invalid | (flat_patches and _flat(planes))
    padded = np.pad(planes, ((0, 0), (1, 1), (1, 1)), mode="reflect")
    high, low = _neighbours(padded, np.maximum), _neighbours(padded, np.minimum)
    level, margin = high == low, high - low
    margin *= OUTLIER
    invalid |= _confirm_outliers(
        planes, ((planes - high > margin) | (low - planes > margin)) & ~level
    )
    if not flat_patches:
        return invalid
    flat = _flat(planes)
    if flat.any() and (lone := level & (planes > high)).any():
        flat &= ~_between_counts(planes, lone, low)
    return invalid | flat
