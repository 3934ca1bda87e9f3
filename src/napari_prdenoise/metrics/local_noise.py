"""What a measured noise model says of each pixel, and of sums over many pixels."""

import numpy as np
import torch

from napari_prdenoise.arrays.binning import bin_sums
from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.metrics.boxes import box_means, to_pixels


def _cell_means(planes: np.ndarray, side: int) -> np.ndarray:
    """For each 2 x 2 cell, the mean over `side` x `side` cells, leaving out NaN."""
    present = np.isfinite(planes)
    sums, counts = (
        box_means(bin_sums(x, 2, np.float32, "edge"), side)
        for x in (np.where(present, planes, 0), present)
    )
    return sums / np.maximum(counts, 1e-3)


def pixel_variances(noise: PlaneNoise, noisy: np.ndarray, result: np.ndarray) -> np.ndarray:
    """The noise's variance at each pixel of one plane (sample, Y, X). All are in `noise`'s units.

    The model goes by means of 6 x 6 pixels, which understate a narrow spot and its shot noise. So
    where both images are brighter than that mean, the dimmer of the two counts.
    """
    intensity = np.maximum(_cell_means(noisy, 3), _cell_means(np.minimum(noisy, result), 1))
    cells = noise.model.variance_at(torch.from_numpy(intensity[None]))[0].numpy()
    return to_pixels(cells, 2, noisy.shape)


def band_powers(traits: np.ndarray, scales: int) -> np.ndarray:
    """The noise's power in the Haar bands, as (scale, 3), which is 1 throughout for white noise.

    Three scales are measured. Where noise is correlated over a few pixels, the power in boxes of
    side s nears its limit as 1 / s, so each further scale adds half as much as the one before.
    """
    powers = list(np.exp(2 * traits[:9].astype(float)).reshape(3, 3))
    while len(powers) < scales:
        powers.append(powers[-1] + np.maximum(powers[-1] - powers[-2], 0) / 2)
    return np.array(powers[:scales])


def sum_power(traits: np.ndarray, side: float | np.ndarray) -> np.ndarray:
    """The variance of a sum over `side` squared pixels, over what it would be for white noise.

    A box's sum is one of four in the next scale's box, so its power is the mean of that scale's
    three bands and of its sum.
    """
    bands = band_powers(traits, 8)
    sums = [bands[-1].mean()]
    for scale in bands[:0:-1]:
        sums.insert(0, (scale.sum() + sums[0]) / 4)
    return np.interp(np.log2(np.maximum(side, 1)), np.arange(len(sums) + 1), [1, *sums])


def image_variances(noise: PlaneNoise, noisy: np.ndarray, result: np.ndarray) -> np.ndarray:
    """As `pixel_variances`, with the planes and the variances in the image's own units."""
    planes = (noise.to_units(x[None])[0] for x in (noisy, result))
    return pixel_variances(noise, *planes) * np.square(noise.unit[0, :, None, None])
