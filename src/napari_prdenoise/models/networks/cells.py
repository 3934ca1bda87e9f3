"""Images as cells of 2 x 2 pixels, which is how the fusion networks see them.

A cell holds one pixel of each phase, so cells have the shape (n, phase, channel, y, x).
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def to_cells(image: Tensor, scale: int = 2) -> Tensor:
    """From (n, channel, Y, X) to cells of `scale` x `scale` pixels."""
    cells = image.unflatten(3, (-1, scale)).unflatten(2, (-1, scale))
    return cells.permute(0, 3, 5, 1, 2, 4).contiguous().flatten(1, 2)


def from_cells(cells: Tensor) -> Tensor:
    """The inverse of `to_cells`."""
    scale = math.isqrt(cells.shape[1])
    return cells.unflatten(1, (scale, scale)).permute(0, 3, 4, 1, 5, 2).flatten(4).flatten(2, 3)


def padded(image: Tensor, grid: int) -> Tensor:
    """With missing pixels added below and to the right, until `grid` divides its sides."""
    height, width = image.shape[-2:]
    padding = 0, -width % grid, 0, -height % grid
    return F.pad(image, padding, value=torch.nan) if any(padding) else image


def with_presence(cells: Tensor) -> Tensor:
    """Stacks the values, with 0 for NaN, on a mask that is 1 where a pixel is present."""
    return torch.stack([cells, cells * 0 + 1]).nan_to_num_(0)


def box_mean(x: Tensor) -> Tensor:
    """The mean over 3 x 3 cells, repeating those at the border."""
    x = F.pad(x.flatten(1, -3), (1, 1, 1, 1), mode="replicate").unflatten(1, x.shape[1:-2])
    x = x[..., :-2] + x[..., 1:-1] + x[..., 2:]
    return (x[..., :-2, :] + x[..., 1:-1, :] + x[..., 2:, :]) / 9


def differences(phases: Tensor) -> tuple[Tensor, Tensor]:
    """Splits what `with_presence` gives into its detail and its mean over 3 x 3 cells.

    The detail is (n, phase + 2, channel, y, x): each pixel less that mean, and then the slopes
    down and across. It ignores any offset, and missing pixels add nothing to it. The mean is
    (n, channel, y, x).
    """
    cells = F.pad(phases.sum(2) / phases.shape[2], (1, 1, 1, 1))
    rows = cells[..., :-2] + cells[..., 1:-1] + cells[..., 2:]
    columns = cells[..., :-2, :] + cells[..., 1:-1, :] + cells[..., 2:, :]
    total, weight = rows[..., :-2, :] + rows[..., 1:-1, :] + rows[..., 2:, :]
    mean = total / weight.clamp_min(1e-3)
    down = (rows[..., 2:, :] - rows[..., :-2, :]) / 3
    across = (columns[..., 2:] - columns[..., :-2]) / 3
    values, present = torch.cat([phases, down[:, :, None], across[:, :, None]], 2)
    return values.addcmul(present, mean[:, None], value=-1), mean
