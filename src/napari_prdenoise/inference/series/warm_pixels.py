"""Warm pixels that one plane's noise hides, and that a mean of planes would turn into spots."""

import numpy as np
import torch

from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.inference.noise.spikes import SIDES, find_spikes, row_quantile
from napari_prdenoise.inference.series.neighbours import BlockMeans


def replace_warm_pixels(
    x: np.ndarray, mended: np.ndarray, noise: PlaneNoise, around: BlockMeans
) -> None:
    """Take their excess off planes (n, sample, Y, X) and their neighbours, in place.

    `mended` marks the planes' pixels that were replaced already, and then these too.
    """
    (means, counts), (height, width) = around, x.shape[2:]
    mean = 0 * x
    for n, block in zip(*np.nonzero(counts), strict=True):
        mean[n] += means[n, block] * (counts[n, block] / counts[n].sum())
    mean = mean.reshape(-1, height, width)
    totals = torch.from_numpy(np.maximum(counts.sum(1), 1).repeat(x.shape[1]))
    model = noise.grouped(1).model.of_mean(totals[:, None, None])
    places, values = find_spikes(mean, model, noise.area.ravel() > 0)
    excess, found = (
        mean[places] - values,
        np.stack([*np.divmod(places[0], x.shape[1]), *places[1:]]),
    )

    # A cosmic ray in one neighbour shows in the mean too. A warm pixel shows in most of the planes.
    n, sample, row, column = found[..., None]
    rows = (row + np.append(0, SIDES[0])).clip(0, height - 1)
    columns = (column + np.append(0, SIDES[1])).clip(0, width - 1)
    own = np.where(mended[n, sample, row, column], np.nan, x[n, sample, rows, columns])
    crosses = np.dstack([own, means[n, :, sample, rows, columns]])  # (place, pixel, plane)
    shown = (crosses[:, 0] - np.median(crosses[:, 1:], 1)) / excess[:, None]
    steady = row_quantile(shown, 0.3) > 0.5
    (n, sample, row, column), excess = found[:, steady], excess[steady]

    means[n, :, sample, row, column] -= excess[:, None]
    x[n, sample, row, column] -= excess * ~mended[n, sample, row, column]
    mended[n, sample, row, column] = True
