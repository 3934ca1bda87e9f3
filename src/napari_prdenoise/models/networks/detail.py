"""Passes the local mean around a network that knows only a limited range of contrast."""

import torch
import torch.nn.functional as F
from torch import Tensor

GRID, REACH = 4, 24
# On the papers' scale of 0 to 1: detail beyond KNEE is flattened, and beyond LIMIT it is cut off.
KNEE, LIMIT = 0.7, 1.0
# Brings the detail of a typical image to the size that the layers are initialised for.
GAIN = 4


def _smooth(x: Tensor, size: int) -> Tensor:
    for _ in range(2):
        x = F.avg_pool2d(x, size, 1, size // 2)
    return x


def split_detail(image: Tensor) -> tuple[Tensor, Tensor]:
    """The detail, times GAIN, and the factor that takes noise in it back to the image's units.

    The factor is zero where a pixel is missing or was cut off, so such pixels are kept as they are.
    """
    present = ~image.isnan()
    values = image.nan_to_num(0)
    total, weight = (_smooth(F.avg_pool2d(x, GRID), 5) for x in (values, present.float()))
    mean = F.interpolate(total / weight.clamp_min(1e-6), scale_factor=GRID, mode="bilinear")
    detail = (values - mean) * present
    detail = detail - _smooth(F.softshrink(detail, KNEE), 3)
    # A missing pixel takes the value of those around it, so that it makes no edge.
    around = _smooth(detail * present, 3) / _smooth(present.float(), 3).clamp_min(1e-6)
    detail = torch.where(present, detail, around)
    return detail.clamp(-LIMIT, LIMIT) * GAIN, (present & (detail.abs() < LIMIT)) / GAIN
