"""Warm pixels that one plane's noise hides, and that a mean of planes would turn into spots."""

import numpy as np
import torch
from torch import Tensor

from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.inference.noise.spikes import SIDES, find_spikes, row_quantile
from napari_prdenoise.inference.series.neighbours import BlockMeans


def replace_warm_pixels(x: Tensor, mended: Tensor, noise: PlaneNoise, around: BlockMeans) -> None:
    """Take their excess off planes (n, sample, Y, X) and their neighbours, in place.

    `mended` marks the planes' pixels that were replaced already, and then these too.
    """
    (means, counts), (height, width) = around, x.shape[2:]
    totals = counts.sum(1).clamp_min(1)[:, None, None]
    mean = 0 * x
    for block, share in zip(means.unbind(1), counts.T[..., None, None] / totals, strict=True):
        mean += (block * share[..., None]).masked_fill_(share[..., None] == 0, 0)
    mean, each = mean.flatten(0, 1), noise.grouped(1)
    model = each.model_on(x.device).of_mean(totals.repeat_interleave(x.shape[1], 0))
    places, values = find_spikes(mean, model, each.sparse_on(x.device))
    if not len(values):
        return
    excess = mean[tuple(places)] - values
    found = torch.stack([places[0] // x.shape[1], places[0] % x.shape[1], *places[1:]])

    # A cosmic ray in one neighbour shows in the mean too. A warm pixel shows in most of the planes.
    n, sample, row, column = found[..., None]
    down, across = torch.from_numpy(np.pad(SIDES, ((0, 0), (1, 0)))).to(x.device)
    rows, columns = (row + down).clamp(0, height - 1), (column + across).clamp(0, width - 1)
    own = x[n, sample, rows, columns].masked_fill(mended[n, sample, row, column], torch.nan)
    # These are (place, pixel, plane).
    crosses = torch.cat([own[..., None], means[n, :, sample, rows, columns]], 2)
    beside = crosses[:, 1:].sum(1) - crosses[:, 1:].amax(1) - crosses[:, 1:].amin(1)
    shown = (crosses[:, 0] - beside / 2) / excess[:, None]
    steady = row_quantile(shown, 0.3) > 0.5
    (n, sample, row, column), excess = found[:, steady], excess[steady]

    means[n, :, sample, row, column] -= excess[:, None]
    x[n, sample, row, column] -= excess * ~mended[n, sample, row, column]
    mended[n, sample, row, column] = True
