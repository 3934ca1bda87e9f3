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

from napari_prdenoise.models.networks.cells import box_mean, to_cells
from napari_prdenoise.models.networks.layers import Conv, Level, as_input
from napari_prdenoise.models.networks.non_blind.change import MEASURES, change
from napari_prdenoise.models.networks.non_blind.flashes import flashes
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
# Flashes are looked for against this many blocks on each side.
NEAR = 3
# Large inputs let the small weights that Adam reaches count.
GAIN = 6
GRID = 8  # In cells.


class Neighbours(NamedTuple):
    """`means` is (n, block, channel, Y, X), and NaN where missing. `counts` is (n, block).

    The blocks before the plane come first, and each side runs from near to far.
    """

    means: Tensor
    counts: Tensor


class Averaged(NamedTuple):
    """What the gate found. Differences from the plane are in units of its noise.

    Attributes
    ----------
    shift, flashes
        What averaging adds to the plane, and the spots that only it has: (n, phase, channel, y, x).
    left
        The share of the variance that is left, for fine and for coarse detail: (n, 2, y, x).
    """

    shift: Tensor
    left: Tensor
    flashes: Tensor


def _mean_square(steps: Tensor) -> Tensor:
    """Of each cell, from (n, block, phase, channel, y, x) to (n, block, 1, y, x)."""
    first, *others = steps.flatten(2, 3).split(1, 2)
    total = first.square()
    for other in others:
        total.addcmul_(other, other)
    return total.div_(1 + len(others))


def _evidence(mean: Tensor, square: Tensor, variance: Tensor) -> list[Tensor]:
    """Each cell's mean and RMS, over what noise of this `variance` (n, block) would give."""
    unit = variance.rsqrt()[..., None, None, None]
    return [(mean * unit).clamp_(-6, 6), square.sqrt().mul_(unit).clamp_max_(6).sub_(1)]


def _onward(steps: Tensor) -> Tensor:
    """Each block less the one before it on its side."""
    sides = steps.unflatten(1, (2, -1))
    onward = torch.empty_like(sides)
    onward[:, :, 0] = sides[:, :, 0]
    torch.sub(sides[:, :, 1:], sides[:, :, :-1], out=onward[:, :, 1:])
    return onward.flatten(1, 2)


def _unshuffled(parts: list[Tensor], layer: nn.Module) -> Tensor:
    """Maps (n, k, y, x) as a layer's input (n, 4 k, y / 2, x / 2), in pixel_unshuffle's order."""
    return as_input(F.pixel_unshuffle(as_input(torch.cat(parts, 1), layer), 2), layer)


def _flashes(steps: Tensor, weights: Tensor, sigma: Tensor) -> Tensor:
    """Against the near blocks, which hold `weights` planes a cell: (n, block, 1, 1, y, x)."""
    steps, weights = (x.detach().unflatten(1, (2, -1))[:, :, :NEAR] for x in (steps, weights))
    planes = weights.sum((1, 2))
    excess = -(steps * weights).sum((1, 2)) * (planes * (planes + 1)).clamp_min(1).rsqrt()
    return flashes(excess, (planes > 0).float().expand_as(excess), sigma[:, None])


class Gate(nn.Module):
    """One small network judges each block alone, and a second weighs the blocks together."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.first = Conv(4 * (2 * channels + 3), width, 3, relu=True, bias=True)
        self.levels = Level(width, 2 * width, Level(2 * width, 2 * width, nn.Identity()))
        self.together = nn.Sequential(
            Conv(BLOCKS * width + 20 * channels, 4 * width, 1, relu=True, bias=True),
            Conv(4 * width, 4 * width, 3, relu=True, bias=True),
        )
        self.own, self.last = Conv(width, 8, 1), Conv(4 * width, 8 * BLOCKS, 1, bias=True)
        self.last.weight.data *= 0.3
        self.closing = Conv(4 * channels, 2, 3)
        nn.init.constant_(self.closing.weight, -0.5)
        self.changed, self.fading = Conv(MEASURES, width, 1), Conv(MEASURES, 8, 1)
        self.changed.weight.data *= 0.1
        nn.init.constant_(self.fading.weight, -0.06)

    def _openings(
        self,
        evidence: list[Tensor],
        detail: Tensor,
        spots: Tensor,
        changes: Tensor,
    ) -> Tensor:
        """From 0 to 1.2, for fine and for coarse detail: (n, block, 2, y, x)."""
        changes = as_input(GAIN * changes.flatten(0, 1), self.changed)
        x = self.first(_unshuffled([maps.flatten(0, 1) for maps in evidence], self.first))
        x = self.levels(self.changed(changes, x))
        scene = _unshuffled([detail.flatten(1, 2).clamp(-16, 16) / 3, spots.amax(1)], self.first)
        each = x.unflatten(0, (-1, BLOCKS)).permute(0, 3, 4, 1, 2).flatten(3).permute(0, 3, 1, 2)
        logits = self.last(self.together([each, scene])).float()
        logits = logits + self.fading(changes, self.own(x)).float().reshape(logits.shape)
        closing = self.closing(as_input(GAIN * spots.flatten(1, 2), self.closing)).float()[:, None]
        return 1.2 * (F.pixel_shuffle(logits, 2).unflatten(1, (BLOCKS, 2)) + closing - 2).sigmoid()

    def forward(
        self,
        cells: Tensor,
        detail: Tensor,
        sigma: Tensor,
        noise: NoiseModel,
        neighbours: Neighbours,
    ) -> Averaged:
        """`cells` and `detail` are (n, phase, channel, y, x), and `sigma` is their noise."""
        steps = to_cells(neighbours.means.flatten(0, 1)).unflatten(0, (-1, BLOCKS))
        steps = steps.sub_(cells[:, None]).div_(sigma[:, None, None])
        square = _mean_square(steps)
        # Multiplying by this is faster than masking, but leaves NaN as it is.
        present = (square < LARGEST).float()
        steps, square = (x.nan_to_num_(0, 0, 0) for x in (steps, square))
        steps, square = steps.mul_(present[:, :, None]), square.mul_(present)
        counts, mean = neighbours.counts.clamp_min(1), steps.mean(2)

        planes = present * counts[..., None, None, None]
        spots = _flashes(steps, planes[:, :, None], sigma)
        changes = change(mean, planes, noise.coarseness)
        # Two blocks have less noise than the plane, so their difference shows slow changes sooner.
        spread = 1 / counts.unflatten(1, (2, -1))
        both = (spread + F.pad(spread[..., :-1], (1, 0), value=1)).flatten(1)
        evidence = [
            *_evidence(mean, square, 1 + 1 / counts),
            *_evidence(_onward(mean), _mean_square(_onward(steps)), both),
            present * counts.log1p()[..., None, None, None],
        ]
        openings = self._openings(evidence, detail / sigma[:, None], spots, changes)
        openings = openings * present
        weights = openings * counts[..., None, None, None]
        total = 1 + weights.sum(1)
        left = (1 + (weights * openings).sum(1)) / total**2
        fine, coarse = (weights / total[:, None]).chunk(2, 2)
        shift = (box_mean(mean) * (coarse - fine)).sum(1, keepdim=True).expand_as(cells).clone()
        for block, weight in zip(steps.unbind(1), fine.unbind(1), strict=True):
            shift.addcmul_(block, weight[:, None])
        return Averaged(shift, left, spots)
