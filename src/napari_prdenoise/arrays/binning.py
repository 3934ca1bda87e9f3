"""Sums and means over square bins of pixels, and the pyramids that viewers need."""

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

SMALLEST_SIDE = 512
MOST_LEVELS = 10  # Bands start on multiples of 512 rows, so they halve exactly nine times.


def bin_sums(
    planes: np.ndarray,
    side: int,
    dtype: DTypeLike = np.float64,
    pad: Literal["constant", "edge"] | None = None,
) -> np.ndarray:
    """Sums over bins of `side` x `side` pixels: from (..., Y, X) to (..., Y / side, X / side).

    Rows and columns that do not fill a bin are dropped, unless `pad` says how `numpy.pad` is to
    fill it: with zeros, or with copies of the edge.
    """
    padding = [(0, 0)] * (planes.ndim - 2) + [(0, -size % side) for size in planes.shape[-2:]]
    if pad and np.any(padding):
        planes = np.pad(planes, padding, pad)
    for _ in "YX":  # Adding strided slices is far quicker than summing over a short axis.
        end = planes.shape[-2] // side * side
        sums = planes[..., :end:side, :].astype(dtype)
        for start in range(1, side):
            sums += planes[..., start:end:side, :]
        planes = sums.swapaxes(-2, -1)
    return planes


def halve(block: np.ndarray, y: int = -2, x: int = -1) -> np.ndarray:
    """Means of 2 x 2 pixels, in the block's dtype. An odd last row or column stays on its own."""
    planes = np.moveaxis(block, (y, x), (-2, -1))
    mean = bin_sums(planes, 2, np.result_type(block, np.float32), "edge") / 4
    mean = mean if block.dtype.kind == "f" else np.rint(mean)
    return np.moveaxis(mean.astype(block.dtype, copy=False), (-2, -1), (y, x))


def level_count(height: int, width: int) -> int:
    """How many levels a file's pyramid has, the full resolution included."""
    halvings = ((max(height, width) - 1) // SMALLEST_SIDE).bit_length()
    return min(1 + halvings, MOST_LEVELS)


def pyramid(image: np.ndarray, axes: str) -> list[np.ndarray]:
    """The image and its halvings in Y and X, down to at most SMALLEST_SIDE pixels a side."""
    levels, (y, x) = [image], map(axes.index, "YX")
    while max(levels[-1].shape[y], levels[-1].shape[x]) > SMALLEST_SIDE:
        levels.append(halve(levels[-1], y, x))
    return levels
