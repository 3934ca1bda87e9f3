"""Runs every check on one plane, and names what each found."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.metrics.boxes import box_means, contrast
from napari_prdenoise.metrics.checks.components import Component, components
from napari_prdenoise.metrics.checks.excess import find_excess, lost_counts
from napari_prdenoise.metrics.checks.leftovers import find_leftovers
from napari_prdenoise.metrics.checks.patterns import has_pattern, without_patterns
from napari_prdenoise.metrics.checks.verdict import Kind

# The contrast in boxes of these sides is compared, in a suspect place and this many pixels around.
SIDES, AROUND = (4, 8), 2
# A kind with under this share of a plane's suspect pixels is taken for the fringe of the other.
FRINGE = 0.1


def _named(part: Component, excess: np.ndarray) -> Iterator[tuple[Kind, np.ndarray]]:
    """Detail was removed where the source has more contrast than the result, and else added."""
    smooth = box_means(part.noisy - part.result, 16)[part.valid]
    if excess.sum() > smooth.size / 2 and abs(np.median(smooth)) > 0.7 * np.abs(smooth).mean():
        yield Kind.BRIGHTNESS_CHANGED, excess
        return
    gained = np.zeros(excess.shape, np.float32)
    for side in (side for side in SIDES if 2 * side <= min(excess.shape)):
        source = np.square(contrast(part.noisy, side))
        source -= np.square(part.sigma) * part.powers(2 * side).mean() * (source > 0)
        gained += (np.square(contrast(part.result, side)) - source) / side**2
    labels, _ = ndimage.label(ndimage.maximum_filter(excess, 2 * AROUND + 1))
    added = excess & (np.bincount(labels.ravel(), gained.ravel()) > 0)[labels]
    share = added.sum() / excess.sum()
    if not FRINGE < share < 1 - FRINGE:
        added = excess & (share > 0.5)
    yield Kind.STRUCTURE_ADDED, added
    yield Kind.DETAIL_REMOVED, excess & ~added


def check_plane(
    noisy: np.ndarray, result: np.ndarray, noise: PlaneNoise, step: float, limit: float
) -> Iterator[tuple[Kind, np.ndarray]]:
    """Masks (Y, X) of what is wrong, which may be empty, for float planes (1 or 3, Y, X).

    `step` is what the result was rounded to, or 0, and `limit` is from `excess.significance`.
    """
    if not noise.unit.any():  # Nothing varies, so there is no noise to explain any change.
        same = np.isclose(result, noisy, atol=0) | ~np.isfinite(noisy)
        yield Kind.STRUCTURE_ADDED, ~same.all(0)
        return
    parts, lacking = components(noisy, result, noise, step)
    yield Kind.DETAIL_REMOVED, lacking
    for part in parts:
        if find_excess(part, limit).any():
            plain = without_patterns(part)
            if (excess := find_excess(plain, limit)).any():
                yield from _named(plain, excess)
        elif part is parts[0] and lost_counts(part, limit):
            yield Kind.BRIGHTNESS_CHANGED, part.valid
        if has_pattern(part):
            yield Kind.PATTERN_LEFT, part.valid
    # Cameras smooth the colours' noise away, so only that of the brightness is sure to be there.
    yield Kind.NOISE_LEFT, find_leftovers(parts[0])
