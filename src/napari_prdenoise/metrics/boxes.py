"""Sums over square boxes at every place in a plane, and the detail between them."""

import numpy as np
from scipy.ndimage import maximum_filter, uniform_filter


def box_means(planes: np.ndarray, side: int) -> np.ndarray:
    """The mean of the box around each pixel of (..., Y, X), with zeros beyond the edges."""
    return uniform_filter(planes, side, mode="constant", axes=(-2, -1)) if side > 1 else planes


def box_sums(plane: np.ndarray, side: int) -> np.ndarray:
    """Over each box that fits in a plane, divided by `side` so that white noise keeps its variance.

    `side` is a power of two. The result is indexed by the boxes' top left corners.
    """
    step = 1
    while step < side:
        plane = plane[:-step] + plane[step:]
        plane, step = plane[:, :-step] + plane[:, step:], 2 * step
    return plane / side


def covered(boxes: np.ndarray, side: int) -> np.ndarray:
    """The pixels within the boxes that a mask, indexed as `box_sums` is, picks."""
    mask = np.pad(boxes, (0, side - 1))
    return maximum_filter(mask, side, mode="constant", origin=(side - 1) // 2)


def haar_energy(plane: np.ndarray, side: int) -> np.ndarray:
    """The summed squares of the three Haar bands, in the box around each pixel.

    White noise gives three times its variance. Where the box does not fit, the energy is 0.
    """
    half = side // 2
    x = box_sums(plane, half)
    total, step = x[:-half] + x[half:], x[:-half] - x[half:]
    energy = np.square(total[:, :-half] - total[:, half:])
    energy += 2 * (np.square(step[:, :-half]) + np.square(step[:, half:]))
    return np.pad(energy / 4, (half - 1, half))


def contrast(plane: np.ndarray, side: int) -> np.ndarray:
    """The box around each pixel against the box of twice its side, or 0 where that does not fit.

    White noise keeps its variance.
    """
    inner = box_sums(plane, side)[side // 2 : -side // 2, side // 2 : -side // 2]
    return np.pad((inner - box_sums(plane, 2 * side) / 2) / 0.75**0.5, (side - 1, side))


def window_means(values: np.ndarray, counts: np.ndarray, side: int) -> np.ndarray:
    """From cells' sums of values and counts of pixels: the mean in the window around each."""
    return box_means(values, side) / np.maximum(box_means(counts, side), side**-2)


def robust_deviation(values: np.ndarray) -> float:
    """The standard deviation of Gaussian values about zero, which a few outliers do not move."""
    return float(np.median(np.abs(values))) / 0.6745 if values.size else 0.0


def to_pixels(cells: np.ndarray, side: int, shape: tuple[int, ...]) -> np.ndarray:
    """From a value for each cell of this side, to planes (..., Y, X) of the size in `shape`."""
    return cells.repeat(side, -2).repeat(side, -1)[..., : shape[-2], : shape[-1]]
