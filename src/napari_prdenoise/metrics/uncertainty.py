"""What follows from a result's uncertainty map."""

import math
from collections.abc import Sequence

import numpy as np

from napari_prdenoise.arrays import ImageArray, ImagePair, Region, Sliceable
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.metrics.windows import Window, mask_in


def read_errors(errors: Sliceable, axes: str, region: Region) -> np.ndarray:
    """A map (Y, X) in one plane's region of its result. For RGB, the RMS over the colours.

    The map of an RGB layer is that already, and lacks the last axis.
    """
    count = len(errors.shape)
    return np.sqrt(np.square(ImageArray(errors, axes[:count]).read_planes(region[:count])).mean(0))


def estimate_gain(pair: ImagePair, errors: Sliceable, windows: Sequence[Window]) -> Job[float]:
    """In dB: the noise's variance in a pair's first image, over its second's squared `errors`.

    Pixels that came back exactly, such as padding, do not count.
    """
    from napari_prdenoise.metrics.local_noise import image_variances

    tiles = [(window, tile) for window in windows for tile in window.tiles()]
    before = after = 0.0
    for i, (window, tile) in enumerate(tiles):
        noisy, result = (image.read_planes(tile) for image in (pair.first, pair.second))
        variances = [image_variances(n, noisy[s], result[s]) for s, n in window.noise_at(tile)]
        expected = read_errors(errors, pair.axes, tile)
        counted = (expected > 0) & mask_in(pair, tile)
        before += np.concatenate(variances).mean(0)[counted].sum()
        after += np.square(expected[counted]).sum()
        yield Progress(i + 1, len(tiles))
    return 10 * math.log10(before / after) if before and after else math.nan
