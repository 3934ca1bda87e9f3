"""Pixels that are no measurement of the scene. They are hidden from the network and kept.

These are NaN, infinity and no-data values; exactly flat patches, such as padding and saturation;
and the text and lines that are drawn on such patches.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

FLAT_SHAPES = ((5, 5), (1, 25), (25, 1))
# Letters on a flat patch are at most this tall or wide.
LETTER = 15
# How far away a pixel can affect the decision.
REACH = 48


def anywhere(mask: Tensor) -> bool:
    """Whether work on what a mask marks is needed. A trace for export must hold all of it.

    `mask.any()` is several times as slow on a processor.
    """
    return torch.jit.is_tracing() or (mask.numel() > 0 and bool(mask.view(torch.uint8).amax()))


def _shrink(mask: Tensor, by: int, axis: int) -> Tensor:
    """Where a run of `by` + 1 true values starts."""
    run = 1
    while run <= by:
        step = min(run, by + 1 - run)
        length = mask.shape[axis] - step
        mask, run = mask.narrow(axis, 0, length) & mask.narrow(axis, step, length), run + step
    return mask


def _spread(mask: Tensor, by: int, axis: int) -> Tensor:
    """The runs that `_shrink` found the starts of, in masks (n, Y, X)."""
    return ~_shrink(~F.pad(mask, (0, 0) * (2 - axis) + (by, by)), by, axis)


def _flat(planes: Tensor) -> Tensor:
    flat = torch.zeros_like(planes, dtype=torch.bool)
    same_right, same_below = planes[..., 1:] == planes[..., :-1], planes[:, 1:] == planes[:, :-1]
    for height, width in FLAT_SHAPES:
        if height > planes.shape[1] or width > planes.shape[2]:
            continue
        if width > 1:
            corners = _shrink(_shrink(same_right, width - 2, 2), height - 1, 1)
        else:
            corners = _shrink(same_below, height - 2, 1)
        if min(height, width) > 1 and anywhere(corners):
            # Constant rows make a constant patch if its first column is constant too.
            corners &= _shrink(same_below, height - 2, 1)[..., : 1 - width]
        if anywhere(corners):
            flat |= _spread(_spread(corners, height - 1, 1), width - 1, 2)
    return flat


def _opened(mask: Tensor, height: int, width: int) -> Tensor:
    """The parts of masks (n, Y, X) that a rectangle fits into."""
    if height > mask.shape[1] or width > mask.shape[2]:
        return torch.zeros_like(mask)
    corners = _shrink(_shrink(mask, height - 1, 1), width - 1, 2)
    return _spread(_spread(corners, height - 1, 1), width - 1, 2)


def _graphics(planes: Tensor, flat: Tensor) -> Tensor:
    """Narrow gaps in flat patches, where pixels nearby repeat exactly as noisy ones do not."""
    corner = planes[:, :-1, :-1]
    repeats = (corner == planes[:, 1:, :-1]) & (corner == planes[:, :-1, 1:])
    near = _spread(_spread(F.pad(repeats, (0, 1, 0, 1)), 10, 1), 10, 2)[:, 5:-5, 5:-5]
    margin = LETTER // 3
    rest = F.pad(flat.float(), (margin,) * 4, "replicate") == 0
    return near & ~_opened(rest, LETTER, LETTER)[:, margin:-margin, margin:-margin]


def find_missing(planes: Tensor) -> Tensor:
    """NaN, infinity, and the ends of the floats' ranges, which programs write for "no data"."""
    size = planes.abs()
    missing = ~(size < 3.39e38)
    return missing & ~((size > 3.41e38) & (size < 1.79e308)) if size.itemsize > 4 else missing


def find_invalid(planes: Tensor, grounds: np.ndarray, areas: np.ndarray) -> Tensor:
    """A mask of the pixels to hide and keep, for float planes of shape (n, Y, X).

    `grounds` and `areas` hold what `find_ground` gave for each plane.
    """
    flat = _flat(planes)
    if anywhere(flat):
        at_ground = planes == torch.from_numpy(grounds).to(planes)[:, None, None]
        flat &= ~at_ground
        if anywhere(flat):
            flat |= _graphics(planes, flat)
        for area in set(areas.tolist()) - {0}:
            side, narrow = math.ceil(area**0.5), math.ceil(area / REACH)
            rows = np.flatnonzero(areas == area).tolist()
            for shape in {(side, side), (narrow, REACH), (REACH, narrow)}:
                flat[rows] |= _opened(at_ground[rows], *shape)
    return flat | find_missing(planes)
