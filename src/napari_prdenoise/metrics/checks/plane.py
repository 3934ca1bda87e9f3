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
# A place whose contrast changed by under this share of what was changed there is of both kinds.
AMBIGUOUS = 0.6
# Where a texture was wiped out, some pixels are right by chance. Gaps under this width are filled.
GAP = 7
# A kind with under this share of a plane's suspect pixels is taken for the fringe of the other.
FRINGE = 0.1


def _named(part: Component, excess: np.ndarray) -> Iterator[tuple[Kind, np.ndarray]]:
    """Detail was removed where the source has more contrast than the result, and else added."""
    smooth = box_means(part.noisy - part.result, 16)[part.valid]
    if excess.sum() > smooth.size / 2 and abs(np.median(smooth)) > 0.7 * np.abs(smooth).mean():
        yield Kind.BRIGHTNESS_CHANGED, excess
        return
    labels, _ = ndimage.label(ndimage.maximum_filter(excess, 2 * AROUND + 1))
    gained, changed = np.zeros((2, *excess.shape), np.float32)
    for side in (side for side in SIDES if 2 * side <= min(excess.shape)):
        before, after = contrast(part.noisy, side), contrast(part.result, side)
        noise = np.square(part.sigma) * part.powers(2 * side).mean() * (before != 0)
        gained += (np.square(after) - np.square(before) + noise) / side**2
        changed += (np.square(after - before) - noise) / side**2
    # The ratio of these is 1 where something new was added, and -1 where something was wiped out.
    gain, change = (np.bincount(labels.ravel(), x.ravel())[labels] for x in (gained, changed))
    either = np.abs(gain) < AMBIGUOUS * change
    for kind, mask in ((Kind.STRUCTURE_ADDED, gain > 0), (Kind.DETAIL_REMOVED, gain <= 0)):
        if (own := excess & (mask | either)).sum() > FRINGE * excess.sum():
            yield kind, own if (excess & ~own).sum() > FRINGE * excess.sum() else excess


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
                yield from _named(plain, ndimage.grey_closing(excess, GAP) & part.valid)
        elif part is parts[0] and lost_counts(part, limit):
            yield Kind.BRIGHTNESS_CHANGED, part.valid
        if has_pattern(part):
            yield Kind.PATTERN_LEFT, part.valid
    # Cameras smooth the colours' noise away, so only that of the brightness is sure to be there.
    yield Kind.NOISE_LEFT, find_leftovers(parts[0])
