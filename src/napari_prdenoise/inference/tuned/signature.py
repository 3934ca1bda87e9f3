"""The shape of the noise's spectrum, from plain statistics.

A meter cannot give it for noise that it does not know, which is just what models are tuned on.
"""

import numpy as np
import torch
import torch.nn.functional as F

from napari_prdenoise.models.networks.non_blind.meter import LAWS

BLOCK, QUIETEST = 16, 0.2


def signature(planes: np.ndarray) -> np.ndarray:
    """Of float32 planes (channel, Y, X): eight numbers for each channel, whose squares add up to 1.

    They are the RMS in the bands that Laws' level, spot and ripple masks make, all but the mean.
    Noise is everywhere and a specimen is not, so each is taken from the quietest blocks. All are 0
    if nothing varies.
    """
    taps = F.normalize(torch.tensor(LAWS[::2], dtype=torch.float32), dim=1)
    masks = (taps[:, None, :, None] * taps[None, :, None, :]).reshape(-1, 1, 5, 5)[1:]
    x = F.pad(torch.from_numpy(planes)[:, None], (2, 2, 2, 2), value=torch.nan)
    whole = F.max_pool2d(x.isnan().float(), 5, 1) == 0
    powers = F.conv2d(x.nan_to_num(), masks).square() * whole
    powers, shares = (F.avg_pool2d(y, BLOCK, ceil_mode=True) for y in (powers, whole.float()))
    powers = torch.where((shares > 0.5) & (powers > 0), powers / shares, torch.nan)
    bands = powers.flatten(2).nanquantile(QUIETEST, 2).nan_to_num().sqrt()
    return F.normalize(bands.flatten(), dim=0).numpy()
