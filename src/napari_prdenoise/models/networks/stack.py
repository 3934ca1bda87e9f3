"""The blind network for five planes, which model files of format versions 2 and 3 can hold."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from napari_prdenoise.models.networks.cells import box_mean, from_cells, to_cells, with_presence
from napari_prdenoise.models.networks.fusion import CONSERVING_RADIUS, FusionNetwork, FusionSizes
from napari_prdenoise.models.networks.layers import Conv, Level, as_input, conserve
from napari_prdenoise.models.spec import Needs, Neighbourhood, Spec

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


class StackNetwork(FusionNetwork):
    """Takes each plane followed by any neighbours, and predicts that plane's noise."""

    architecture = "fusion-stack"

    def __init__(self, sizes: StackSizes) -> None:
        super().__init__(sizes)
        self.gate = Gate(sizes)
        self.report = Conv(sizes.scale**2, sizes.width, 3)
        self.report.weight.data *= 0.05

    @property
    def spec(self) -> Spec:
        footprint = self._footprint(CONSERVING_RADIUS + Gate.REACH, self.sizes.scale * Gate.GRID)
        blocks = tuple(range(offset, offset + 1) for offset in OFFSETS)
        return Spec(1, Needs.NOTHING, footprint, Neighbourhood(blocks, footprint, wraps=True))

    def adam_layers(self) -> list[nn.Module]:
        return [*super().adam_layers(), self.gate.last, self.report]

    def _as_maps(self, cells: Tensor) -> Tensor:
        return as_input(cells.flatten(1, 2), self.report)

    def _shift(self, around: Tensor, centre: Tensor) -> Tensor:
        """What averaging with the neighbours adds to each pixel of the centre's cells."""
        detail = (centre - box_mean(centre.mean(1, keepdim=True))).nan_to_num_(0)
        grain = box_mean(box_mean(detail.abs().mean(1, keepdim=True))) + 1e-20
        steps = to_cells(around, self.sizes.scale).sub_(centre).div_(grain)
        means = steps.clamp_(-LARGEST, LARGEST).mean(1, keepdim=True)
        usable = (means * 0 + 1).nan_to_num_(0)
        steps, coarse = steps.nan_to_num_(0), box_mean(means.nan_to_num_(0))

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
        phases = with_presence(centre + shift)
        noise = self.trunk(self.stem(phases), self.report(self._as_maps(shift))).view(shift.shape)
        noise = conserve(noise * phases[1], phases[1], CONSERVING_RADIUS)
        return from_cells(
            noise - conserve(shift * phases[1], phases[1], self.sizes.averaging_radius)
        )
