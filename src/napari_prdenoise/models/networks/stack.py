"""The fusion network for stacks: a gate averages in the planes that agree, pixel by pixel."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.models.networks.fusion import (
    CONSERVING_RADIUS,
    FusionNetwork,
    FusionSizes,
    from_cells,
    to_cells,
    to_phases,
)
from napari_prdenoise.models.networks.layers import Conv, conserve, unfold

# The planes that follow the centre in a batch, by their distance from it.
OFFSETS = (-1, 1, -2, 2)
# Differences count for at most this many times the local grain, so that none can leave a ghost.
LARGEST = 16


@dataclass(frozen=True)
class StackSizes(FusionSizes):
    """The gate's widths on the trunk's grid, and at a half and a quarter of it.

    What the neighbours add to a plane sums to zero within `averaging_radius` cells.
    """

    gate_fine: int = 32
    gate_middle: int = 48
    gate_coarse: int = 64
    averaging_radius: int = CONSERVING_RADIUS


class Level(nn.Module):
    """Looks at a wider field, at half the resolution, and adds what it finds to its input."""

    def __init__(self, outer: int, width: int, inner: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Conv(outer, width, 2, stride=2, relu=True, bias=True),
            Conv(width, width, 3, relu=True, bias=True),
            inner,
            Conv(width, 4 * outer, 1, bias=True),
        )
        self.mix = Conv(outer, outer, 1, bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(x, unfold(self.layers(x), 2)).relu_()


class Gate(nn.Module):
    """How much each neighbour counts in each cell, for fine detail and for coarse.

    The result is (n, 2, neighbour, y, x), beside a weight of 1 for the centre.
    """

    GRID, REACH = 4, 12

    def __init__(self, sizes: StackSizes) -> None:
        super().__init__()
        fine, middle = sizes.gate_fine, sizes.gate_middle
        self.first = Conv(sizes.scale**2 * (1 + len(OFFSETS)), fine, 3, relu=True, bias=True)
        self.levels = Level(fine, middle, Level(middle, sizes.gate_coarse, nn.Identity()))
        self.last = Conv(fine, 2 * len(OFFSETS), 1, bias=True)
        self.first.weight.data *= 0.5
        self.last.weight.data *= 0.3

    def forward(self, x: Tensor) -> Tensor:
        x = self.last(self.levels(self.first(x)))
        x = x.to(torch.float32, memory_format=torch.contiguous_format)
        # Reaching past 0 and 1 lets a gate shut fully, and open fully.
        return (1.2 * x.sigmoid() - 0.02).clamp_min(0).unflatten(1, (2, -1))


def _box_mean(x: Tensor) -> Tensor:
    """Over 3 x 3 cells, repeating those at the border."""
    x = F.pad(x.flatten(1, -3), (1, 1, 1, 1), mode="replicate").unflatten(1, x.shape[1:-2])
    x = x[..., :-2] + x[..., 1:-1] + x[..., 2:]
    return (x[..., :-2, :] + x[..., 1:-1, :] + x[..., 2:, :]) / 9


class StackNetwork(FusionNetwork):
    """Takes each plane followed by any neighbours, and predicts that plane's noise."""

    architecture = "fusion-stack"
    neighbours = len(OFFSETS)

    def __init__(self, sizes: StackSizes) -> None:
        super().__init__(sizes)
        self.gate = Gate(sizes)
        self.report = Conv(sizes.scale**2, sizes.width, 3)
        self.report.weight.data *= 0.05

    @property
    def grid(self) -> int:
        return math.lcm(super().grid, self.sizes.scale * Gate.GRID)

    @property
    def reach(self) -> int:
        return super().reach + Gate.REACH

    def ends(self) -> list[nn.Module]:
        return [*super().ends(), self.gate.last, self.report]

    def _as_maps(self, cells: Tensor) -> Tensor:
        return cells.flatten(1, 2).to(self.report.weight.dtype, memory_format=torch.channels_last)

    def _shift(self, around: Tensor, centre: Tensor) -> Tensor:
        """What averaging with the neighbours adds to each pixel of the centre's cells."""
        detail = (centre - _box_mean(centre.mean(1, keepdim=True))).nan_to_num_(0)
        grain = _box_mean(_box_mean(detail.abs().mean(1, keepdim=True))) + 1e-20
        steps = to_cells(around, self.sizes.scale).sub_(centre).div_(grain)
        means = steps.clamp_(-LARGEST, LARGEST).mean(1, keepdim=True)
        usable = (means * 0 + 1).nan_to_num_(0)
        steps, coarse = steps.nan_to_num_(0), _box_mean(means.nan_to_num_(0))

        weights = self.gate(self._as_maps(torch.cat([detail / grain, steps], 2))) * usable
        weights = weights * (grain / (1 + weights.sum(2, keepdim=True)))
        fine_weights, coarse_weights = weights.chunk(2, 1)
        shift = (coarse * (coarse_weights - fine_weights)).sum(2)
        for step, weight in zip(steps.unbind(2), fine_weights.unbind(2), strict=True):
            shift = shift.addcmul(step, weight)
        return shift[:, :, None]

    def forward(self, image: Tensor) -> Tensor:
        centre, around = to_cells(image[:, :1], self.sizes.scale), image[:, 1:]
        shift = self._shift(around, centre) if around.numel() else torch.zeros_like(centre)
        phases = to_phases(centre + shift)
        noise = self.trunk(self.stem(phases), self.report(self._as_maps(shift))).view(shift.shape)
        noise = conserve(noise * phases[1], phases[1], CONSERVING_RADIUS)
        return from_cells(
            noise - conserve(shift * phases[1], phases[1], self.sizes.averaging_radius)
        )
