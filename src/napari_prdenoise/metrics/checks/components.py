"""Brings a plane and its result into the units of their noise, in which they are checked."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from napari_prdenoise.inference.noise.estimate import FAINT
from napari_prdenoise.inference.noise.plane_noise import LARGEST, PlaneNoise
from napari_prdenoise.metrics.boxes import robust_deviation
from napari_prdenoise.metrics.local_noise import band_powers, pixel_variances
from napari_prdenoise.models.networks.non_blind.noise_model import opponent

# As shares of a plane's range: the least noise that it is taken to have, and the faintest pattern
# that anyone would notice.
NEGLIGIBLE, VISIBLE = 0.002, 0.01
# A hot pixel is this many times the noise, and lights its neighbours by under this share. Up to
# this many lie together.
SPIKE_HEIGHT, SPIKE_GLOW, LARGEST_SPIKE = 4, 0.15, 8


@dataclass(frozen=True)
class Component:
    """A gray plane, or one of the opponent colours of an RGB one. The arrays are (Y, X).

    Attributes
    ----------
    noisy, result, sigma
        The two images and the noise at each pixel, in units of the plane's RMS noise.
    removed
        Noisy minus result, over the noise at each pixel.
    valid
        The pixels that are in both images. Elsewhere both hold the plane's median.
    traits, tail
        Those of the `NoiseModel`, and its excess kurtosis: 0 for Gaussian noise, and one over the
        mean for Poisson counts.
    visible
        VISIBLE, in the units of `noisy`.
    is_noisy
        Whether there is enough noise for anyone to expect it to go.
    """

    noisy: np.ndarray
    result: np.ndarray
    sigma: np.ndarray
    removed: np.ndarray
    valid: np.ndarray
    traits: np.ndarray
    tail: float
    visible: float
    is_noisy: bool

    def powers(self, side: int) -> np.ndarray:
        """The noise's power in the three Haar bands of boxes with this side."""
        return band_powers(self.traits, side.bit_length() - 1)[-1]

    def doubt(self, side: int) -> float:
        """How many times the modelled power the noise may have in boxes of this side: 1 to 4.

        White noise is a detector's, and the same everywhere. Noise that grows with the scale has
        been through a camera's processing, which treats each place differently, and it may go on
        growing beyond the scales that were measured.
        """
        growth = math.sqrt(self.powers(8).sum() / self.powers(2).sum())
        return float(np.clip(growth, 1, 2) ** np.clip(math.log2(side) / 2, 1, 2))


def _spikes(noisy: np.ndarray, result: np.ndarray, sigma: np.ndarray, tail: float) -> np.ndarray:
    """The hot and dead pixels of a plane that its result lacks. Removing those is no fault.

    `tail` is the noise's excess kurtosis. One of its sparse counts is about the root of that high.
    """
    removed, found = noisy - result, np.zeros(noisy.shape, bool)
    # A spike also stands out from the rest of what was removed, as the crest of a wave does not.
    usual = max(robust_deviation(removed[::3, ::3] / sigma[::3, ::3]), 1)
    y, x = np.nonzero(np.abs(removed) > (SPIKE_HEIGHT * usual + 2.5 * tail**0.5) * sigma)
    if not len(y):
        return found
    sign, height = np.sign(removed[y, x]), np.abs(removed[y, x])
    # Beyond an edge, the pixel on the other side stands in.
    rows, columns = (
        np.abs(n - 1 - np.abs(n - 1 - (i[:, None] + steps))) % n
        for i, n, steps in zip((y, x), noisy.shape, ([-1, 1, 0, 0], [0, 0, -1, 1]), strict=True)
    )
    glow = np.sort(sign[:, None] * removed[rows, columns])[:, 1]
    # It must stand out in the noisy image, or else it is the result that has the spike.
    stands_out = sign * (noisy[y, x] - np.median(result[rows, columns], 1)) > height / 2
    found[y, x] = stands_out & (glow < SPIKE_GLOW * height + sigma[y, x])
    labels = ndimage.label(found, np.ones((3, 3)))[0][y, x]
    found[y, x] &= np.bincount(labels)[labels] <= LARGEST_SPIKE
    return found


def components(
    noisy: np.ndarray, result: np.ndarray, noise: PlaneNoise, step: float
) -> tuple[list[Component], np.ndarray]:
    """From float planes (1 or 3, Y, X) whose noise was measured together.

    `step` is what the result was rounded to, or 0. With the components comes a mask of the pixels
    that only the result lacks.
    """
    noisy, result = (noise.to_units(x[None])[0] for x in (noisy, result))
    present, kept = ((np.abs(x) < LARGEST).all(0) for x in (noisy, result))
    valid = present & kept
    noisy, result = (np.where(valid, x, np.nan) for x in (noisy, result))
    least = NEGLIGIBLE**2 + (step / noise.unit.max()) ** 2 / 12
    sigma = np.sqrt(pixel_variances(noise, noisy, result) + np.float32(least))
    noisy, result = (np.where(valid, x, 0) for x in (noisy, result))
    tails = np.maximum(3 * np.expm1(noise.traits[0, :, -1]), 0).tolist()
    for own, other, level, tail in zip(noisy, result, sigma, tails, strict=True):
        np.copyto(own, other, where=_spikes(own, other, level, tail))

    rms = np.sqrt(np.square(sigma).mean((1, 2), keepdims=True))
    arrays = [noisy / rms, result / rms, (noisy - result) / sigma]
    arrays = list(opponent(torch.from_numpy(np.stack(arrays))).numpy())
    sigma, visible = (sigma / rms).mean(0), VISIBLE / float(rms.mean())
    is_noisy = bool(noise.sigma.mean() > max(FAINT * noise.unit.max(), step / 2))
    found = [
        Component(a, b, sigma, removed, valid, traits, tail, visible, is_noisy)
        for a, b, removed, traits, tail in zip(*arrays, noise.traits[0], tails, strict=True)
    ]
    return found, present & ~kept
