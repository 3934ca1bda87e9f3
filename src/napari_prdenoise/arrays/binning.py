"""Levels of halving size, for viewers."""

import numpy as np

SMALLEST_SIDE = 512


def halve(block: np.ndarray, y: int = -2, x: int = -1) -> np.ndarray:
    """Means of 2 x 2 pixels. An odd last row or column stays as a pixel of its own."""
    planes = np.moveaxis(block, (y, x), (-2, -1))
    padding = [(0, 0)] * (block.ndim - 2) + [(0, size % 2) for size in planes.shape[-2:]]
    if any(after for _, after in padding):
        planes = np.pad(planes, padding, mode="edge")
    rows = np.add(
        planes[..., ::2, :], planes[..., 1::2, :], dtype=np.result_type(block, np.float32)
    )
    mean = (rows[..., ::2] + rows[..., 1::2]) / 4
    mean = mean if block.dtype.kind == "f" else np.rint(mean)
    return np.moveaxis(mean.astype(block.dtype, copy=False), (-2, -1), (y, x))


def pyramid(image: np.ndarray, axes: str) -> list[np.ndarray]:
    levels, (y, x) = [image], map(axes.index, "YX")
    while max(levels[-1].shape[y], levels[-1].shape[x]) > SMALLEST_SIDE:
        levels.append(halve(levels[-1], y, x))
    return levels
