"""Shows the trunk the nearest planes, which the gate cannot average in where something moves.

They still tell how bright and how wide a moving spot is, and when a transient began.
"""

import torch
from torch import Tensor, nn

from napari_prdenoise.models.networks.layers import Conv, as_input
from napari_prdenoise.models.networks.non_blind.gate import Averaged

# On each side, this many blocks are single planes. The rest give the ground.
SINGLE = 2


class NearbyPlanes(nn.Module):
    """Two convolutions over the plane and its four nearest, each less the mean of the far ones."""

    def __init__(self, channels: int, width: int, trunk: int) -> None:
        super().__init__()
        self.first = Conv(4 * channels * (2 * SINGLE + 1), width, 3, relu=True, bias=True)
        self.second = Conv(width, trunk, 3)
        self.second.weight.data *= 0.03

    def forward(self, averaged: Averaged, extra: Tensor) -> Tensor:
        """Adds what it finds to `extra`, which has the trunk's maps."""
        steps, planes = (x.unflatten(1, (2, -1)) for x in (averaged.steps, averaged.planes))
        far = planes[:, :, SINGLE:, None]
        ground = (steps[:, :, SINGLE:] * far).sum((1, 2)) / far.sum((1, 2)).clamp_min(1)
        near = (steps[:, :, :SINGLE] - ground[:, None, None]) * planes[:, :, :SINGLE, None]
        x = torch.cat([near.flatten(1, 4), -ground.flatten(1, 2)], 1).clamp_(-24, 24) / 2
        return self.second(self.first(as_input(x, self.first)), extra)
