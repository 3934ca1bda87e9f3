"""Measures how much the scene has changed in each block of neighbouring planes.

A slow change hides under the noise of any one pixel, but shows in sums over planes and areas.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.models.networks.cells import box_mean
from napari_prdenoise.models.networks.layers import box_sum

MEASURES = 6
WIDE = 5  # A radius, in squares of 4 x 4 pixels.
# The mean of log(1 + z^2) for standard normal z.
CHANCE = 0.533


@torch.no_grad()
def change(steps: Tensor, planes: Tensor, coarseness: Tensor) -> Tensor:
    """For each square of 4 x 4 pixels: (n, block, MEASURES, y / 2, x / 2), about 0 where still.

    `steps` (n, block, channel, y, x) is each cell's mean in a block less that in the plane, in
    units of the noise, and `planes` (n, block, 1, y, x) is how many planes the block has there.
    The noise of wide areas is `coarseness` (n,) times as strong as if it were white.

    Each block is compared with all that lies nearer, and so is its mean with the block opposite,
    in which a steady change cancels. With z as such a difference over its standard deviation,
    the measures are means of log(1 + z^2), which a few bright spots do not dominate.
    """
    steps, planes = (F.avg_pool3d(x, (1, 2, 2)).unflatten(1, (2, -1)) for x in (steps, planes))
    total, both = (steps * planes).sum(1, keepdim=True), planes.sum(1, keepdim=True)
    nearer = 1 + both.cumsum(2) - both
    inner = (total.cumsum(2) - total) / nearer

    def sizes(means: Tensor, count: Tensor) -> list[Tensor]:
        z = (means - inner) * 4 * (count * nearer / (count + nearer)).sqrt()
        z = z / coarseness.view(-1, 1, 1, 1, 1, 1)
        fine, coarse = (x.square().log1p_().mean(3) - CHANCE for x in (z, 3 * box_mean(z)))
        area = box_sum(torch.ones_like(fine[0, 0, 0]), WIDE)
        return [box_mean(fine), box_sum(fine, WIDE) / area, box_sum(coarse, WIDE) / area]

    measures = sizes(steps, planes) + sizes(total / both.clamp_min(1e-3), both)
    return torch.stack(torch.broadcast_tensors(*measures), 3).flatten(1, 2)
