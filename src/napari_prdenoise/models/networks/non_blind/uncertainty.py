"""Predicts how far each pixel of the result may be from the truth."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.models.networks.cells import box_mean
from napari_prdenoise.models.networks.layers import Conv, as_input

# The error lies between exp(-LIMIT) and exp(LIMIT) times the noise.
LIMIT = 6


def _log_power(x: Tensor) -> Tensor:
    """Half the log of the mean square over 3 x 3 cells: (n, channel, y, x)."""
    return (box_mean(x.square().mean(1)) + 1e-3).log() / 2


class UncertaintyHead(nn.Module):
    """Reads the trunk's last maps. No gradient goes back, so it cannot change the result."""

    def __init__(self, channels: int, trunk: int, width: int) -> None:
        super().__init__()
        self.first = Conv(trunk + 2 * channels + 3, width, 1, relu=True, bias=True)
        self.second = Conv(width, width, 3, relu=True, bias=True)
        self.last = Conv(width, 4 * channels, 3, bias=True)
        self.last.weight.data *= 0.1

    def forward(
        self, maps: Tensor, kept: Tensor, removed: Tensor, contrast: Tensor, left: Tensor
    ) -> Tensor:
        """The RMS error in units of the plane's noise, like the detail `kept` and `removed`.

        Those are (n, phase, channel, y, x). `contrast` (n, 1, y, x) is what the trunk's input was
        divided by, over the noise that it saw. `left` (n, 2, y, x) is the gate's.
        """
        kept = kept.clamp(-1e4, 1e4)
        hints = [_log_power(kept), _log_power(removed), contrast.log(), left.log() / 2]
        x = torch.cat([F.normalize(maps, dim=1, eps=4) * 4, as_input(torch.cat(hints, 1), self)], 1)
        logs = self.last(self.second(self.first(x.detach()))).float().reshape(removed.shape)
        return (logs - 1).clamp(-LIMIT, LIMIT).exp() * left.detach()[:, :1, None] ** 0.25
