"""Averages a plane with the planes around it, wherever they show the same thing.

The neighbours come as means over blocks of planes, five on each side, which grow with distance.
With a weight of 1 for the plane y and w_b for the mean m_b of n_b planes, the result is

    (y + sum w_b m_b) / (1 + sum w_b),

and the noise keeps (1 + sum w_b^2 / n_b) / (1 + sum w_b)^2 of its variance. A network chooses
w_b from 0 to about n_b in each cell, once for fine detail and once for coarse.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.models.networks.cells import box_mean, from_cells, to_cells
from napari_prdenoise.models.networks.layers import Conv, Level, as_input
from napari_prdenoise.models.networks.non_blind.noise_model import NoiseModel

# The distances at which the blocks on one side begin, and last the distance beyond them.
BLOCK_EDGES = (1, 2, 3, 6, 14, 38)
OFFSETS = tuple(
    range(side * near, side * far, side) for side in (-1, 1) for near, far in pairwise(BLOCK_EDGES)
)
BLOCKS = len(OFFSETS)
# A cell whose mean squared difference is over this many noise variances is never averaged in, so
# that nothing bright can leave a ghost. One photon among sparse counts stays under it.
LARGEST = 1000
# A spot of sigma 0.75 is this high beside its peak. One is partly kept from CLEAR standard
# deviations on, which noise reaches in about five of a million pixels, and wholly from one more.
SPOT_SIDE, CLEAR = 0.41, 4.4
GRID, REACH = 8, 20  # In cells.


class Neighbours(NamedTuple):
    """`means` is (n, block, channel, Y, X), and NaN where missing. `counts` is (n, block).

    The blocks before the plane come first, and each side runs from near to far.
    """

    means: Tensor
    counts: Tensor


def _evidence(steps: Tensor, variance: Tensor) -> list[Tensor]:
    """Each cell's mean and RMS of (n, block, phase, channel, y, x), over what noise would give."""
    unit = variance.rsqrt()[..., None, None, None]
    size = steps.square().mean((2, 3))[:, :, None].sqrt_()
    return [(steps.mean(2) * unit).clamp_(-6, 6), (size * unit).clamp_max_(6) - 1]


@torch.no_grad()
def flashes(shift: Tensor, noise: NoiseModel) -> Tensor:
    """From 0 to 1 for each cell (n, 1, y, x): how surely averaging would erase a narrow spot.

    `shift` is what averaging adds, in units of the noise. A matched filter reads it in standard
    deviations, with more margin for noise that is coarse or has long tails. The network alone
    averages such spots away while they are faint, since few planes have any.
    """
    x = F.pad(from_cells(-shift), (1, 1, 1, 1))
    x = x[..., 1:-1] + SPOT_SIDE * (x[..., :-2] + x[..., 2:])
    x = x[..., 1:-1, :] + SPOT_SIDE * (x[..., :-2, :] + x[..., 2:, :])
    coarseness = noise.traits[..., 3:5].amax((1, 2), keepdim=True).exp().clamp_min(1)[..., None]
    margin = 3 * (noise.kurtosis - 3.05).relu().sqrt()[..., None, None]
    clarity = F.max_pool2d(x, 2) / (1 + 2 * SPOT_SIDE**2) / coarseness - margin
    return F.max_pool2d((clarity.amax(1, keepdim=True) - CLEAR).clamp(0, 1), 3, 1, 1)


class Gate(nn.Module):
    """One small network judges each block alone, and a second weighs the blocks together."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.first = Conv(4 * (2 * channels + 3), width, 3, relu=True, bias=True)
        self.levels = Level(width, 2 * width, Level(2 * width, 2 * width, nn.Identity()))
        self.together = nn.Sequential(
            Conv(BLOCKS * width + 16 * channels, 4 * width, 1, relu=True, bias=True),
            Conv(4 * width, 4 * width, 3, relu=True, bias=True),
        )
        self.own, self.last = Conv(width, 8, 1), Conv(4 * width, 8 * BLOCKS, 1, bias=True)
        self.last.weight.data *= 0.3

    def _openings(self, steps: Tensor, counts: Tensor, usable: Tensor, detail: Tensor) -> Tensor:
        """From 0 to 1.2, for fine and for coarse detail: (n, block, 2, y, x)."""
        # Two blocks have less noise than the plane, so their difference shows slow changes sooner.
        sides, spread = steps.unflatten(1, (2, -1)), 1 / counts.unflatten(1, (2, -1))
        onward = sides.clone()
        onward[:, :, 1:] -= sides[:, :, :-1]
        both = spread + F.pad(spread[..., :-1], (1, 0), value=1)
        evidence = _evidence(steps, 1 + 1 / counts) + _evidence(
            onward.flatten(1, 2), both.flatten(1)
        )
        x = torch.cat([*evidence, usable * counts.log1p()[..., None, None, None]], 2).flatten(0, 1)
        x = self.levels(self.first(as_input(F.pixel_unshuffle(x, 2), self.first)))
        scene = as_input(F.pixel_unshuffle(detail.flatten(1, 2).clamp(-16, 16) / 3, 2), self.first)
        each = x.unflatten(0, (-1, BLOCKS)).permute(0, 3, 4, 1, 2).flatten(3).permute(0, 3, 1, 2)
        logits = self.last(self.together(torch.cat([each, scene], 1))).float()
        logits = logits + self.own(x).float().reshape(logits.shape)
        return 1.2 * (F.pixel_shuffle(logits, 2) - 2).sigmoid().unflatten(1, (BLOCKS, 2))

    def forward(
        self, cells: Tensor, detail: Tensor, sigma: Tensor, neighbours: Neighbours
    ) -> tuple[Tensor, Tensor]:
        """What averaging adds to the `cells`, in units of `sigma`, and the variance that it leaves.

        The first is (n, phase, channel, y, x), like `cells` and `detail`. The second is a share,
        for fine and for coarse detail: (n, 2, y, x).
        """
        steps = to_cells(neighbours.means.flatten(0, 1)).unflatten(0, (-1, BLOCKS))
        steps = steps.sub_(cells[:, None]).div_(sigma[:, None, None])
        usable = (steps.square().mean((2, 3)) < LARGEST)[:, :, None]
        steps = steps.masked_fill_(~usable[:, :, None], 0)
        counts = neighbours.counts.clamp_min(1)

        openings = self._openings(steps, counts, usable, detail / sigma[:, None]) * usable
        weights = openings * counts[..., None, None, None]
        total = 1 + weights.sum(1)
        left = (1 + (weights * openings).sum(1)) / total**2
        fine, coarse = (weights / total[:, None]).chunk(2, 2)
        shift = (box_mean(steps.mean(2)) * (coarse - fine)).sum(1, keepdim=True)
        return shift + (steps * fine[:, :, None]).sum(1), left
