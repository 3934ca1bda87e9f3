"""What a denoiser removed, for judging it without a reference."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_prdenoise.arrays import ImagePair
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.metrics.moments import Moments

# The band of detail that is compared: coarser than most noise, and finer than most shading.
FINE, COARSE = 1.5, 3.0


@dataclass(frozen=True)
class Residual:
    """`mean_change` is in the image's units. `structure` is the correlation between the detail in
    what was removed and the detail in the result: near 0 for pure noise, near 1 for a blur.
    """

    mean: float
    mean_change: float
    structure: float
    plane_rms: tuple[float, ...]


def _detail(planes: np.ndarray) -> np.ndarray:
    planes = (planes - planes.mean()).astype(np.float32)
    return gaussian_filter(planes, FINE, axes=(1, 2)) - gaussian_filter(planes, COARSE, axes=(1, 2))


def check_residual(pair: ImagePair) -> Job[Residual]:
    """Compare a pair's first image, the result, with its second, the noisy one."""
    levels, details, sizes = Moments(), Moments(), []
    for i, (result, noisy, counted) in enumerate(pair):
        removed = noisy - result
        levels.add(noisy[:, counted], removed[:, counted])
        details.add(_detail(removed)[:, counted], _detail(result)[:, counted])
        sizes.append(
            math.sqrt(np.square(removed).mean(where=counted)) if counted.any() else math.nan
        )
        yield Progress(i + 1, len(pair))
    mean, lost = levels.mean.tolist()
    return Residual(mean, -lost, details.correlation(), tuple(sizes))
