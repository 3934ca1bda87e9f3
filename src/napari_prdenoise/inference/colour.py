"""Whether three samples are the colours of one scene, or pictures that only share a file."""

import numpy as np

from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.arrays.axes import to_planes
from napari_prdenoise.arrays.binning import bin_sums

BIN = 8
# In a photograph, either the edges or the grain of neighbouring channels correlate this much.
RELATED = 0.4
# In a tinted gray image, under this share of either varies in any but one direction of colour.
ONE_HUE = 0.002


def _edges(patch: np.ndarray) -> np.ndarray:
    """Each channel's differences between bins, in which there is far less noise than in pixels."""
    binned = bin_sums(patch, BIN)
    steps = (np.diff(binned, axis=axis) for axis in (1, 2))
    return np.nan_to_num(np.hstack([step.reshape(3, step[0].size) for step in steps]))


def _grain(patch: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.diff(patch[:, ::BIN], axis=2).reshape(3, -1))


def _related(covariance: np.ndarray) -> bool:
    deviation = np.sqrt(covariance.diagonal())
    return bool((covariance.diagonal(1) > RELATED * deviation[:-1] * deviation[1:]).all())


def _one_hue(covariance: np.ndarray) -> bool:
    _, second, first = np.linalg.eigvalsh(np.nan_to_num(covariance))
    return bool(second < ONE_HUE * first)


def is_true_colour(image: ImageArray) -> bool:
    """False for gray that is tinted or stored as RGB, an empty channel, and unrelated stains.

    Those go through the gray network one channel at a time, so that nothing can leak.
    """
    if not image.is_rgb:
        return False
    covariances, equal = np.zeros((2, 3, 3)), np.ones(3, bool)
    for region in regions.sample(image.shape, image.axes, side=192, count=9):
        patch = to_planes(image.read(region), image.axes)[..., :3, :, :]
        patch = patch.reshape(patch.shape[-3:]).astype(np.float64, order="C")
        patch[np.isinf(patch)] = np.nan
        if equal.any():
            equal &= ~(np.abs(patch - np.roll(patch, 1, 0)) > 0).any((1, 2))
        covariances += [steps @ steps.T for steps in (_edges(patch), _grain(patch))]
    tinted = equal.any() or all(map(_one_hue, covariances))
    return not tinted and any(map(_related, covariances))
