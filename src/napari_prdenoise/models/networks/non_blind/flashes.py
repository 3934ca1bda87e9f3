"""Finds narrow spots that a plane has and its neighbours lack.

Few planes have any, so a network that had to find the faint ones itself would average them away.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.models.networks.cells import from_cells, to_cells
from napari_prdenoise.models.networks.layers import box_sum

# A spot of sigma 0.75 is this high beside its peak.
SIDE = 0.41
# Gaussian noise reaches this many standard deviations in one of 1,500 pixels.
FAINTEST = 3.2
GROUND_RADIUS, SKEW_RADIUS = 3, 12  # In cells.


def _window_mean(cells: Tensor, present: Tensor, radius: int) -> Tensor:
    total, pixels = box_sum(torch.stack([cells.sum(1), present.sum(1)]), radius)
    return (total / pixels.clamp_min(1))[:, None]


@torch.no_grad()
def flashes(excess: Tensor, present: Tensor, sigma: Tensor) -> Tensor:
    """From 0 to 8 for each pixel: how clearly a spot is centred on it.

    `excess` is the plane less the mean of its neighbours, over the deviation of that difference. It
    and the mask `present` are (n, phase, channel, y, x), and the noise's `sigma` has one phase.
    """
    excess = (excess - _window_mean(excess, present, GROUND_RADIUS)) * present
    x = F.pad(from_cells(excess), (1, 1, 1, 1))
    x = x[..., 1:-1].add(x[..., :-2] + x[..., 2:], alpha=SIDE)
    x = x[..., 1:-1, :].add(x[..., :-2, :] + x[..., 2:, :], alpha=SIDE)
    # Skewed noise reaches further: by the Cornish-Fisher expansion, 2.3 times its skew. Shot noise
    # has the skew gain / sigma. Clipping shuts out the spots, and leaves 0.7 of it.
    gain = _window_mean(excess.clamp(-2.5, 2.5).pow(3) * sigma, present, SKEW_RADIUS) / 0.7
    x, spread = to_cells(x), 1 + 2 * SIDE**2
    # A pixel that flickers is no spot, so the eight around it must stand out too.
    sides = (x - excess) / (spread**2 - 1) ** 0.5
    deviations = (x / spread - FAINTEST).minimum(sides) - 2.3 * gain.relu() / sigma
    return deviations.clamp_(0, 4) ** 2 / 2
