"""The level and the kind of one channel's noise, from what a denoiser removes of it."""

from dataclasses import dataclass

import numpy as np

BINS = 16
# Where the model removes less than this share of a probe, it has found no noise to speak of.
LEAST_RESPONSE = 0.25
# Fitted on training photographs, so that textured ones read neither high nor low.
SPREAD_POWER = 1 / 3


@dataclass(frozen=True)
class Reading:
    """The variance is `variance` at the mean intensity `level`, and rises by `gain` for each unit.

    `low` and `high` bound nearly all of the signal.
    """

    sigma: float
    gain: float = 0.0
    variance: float = 0.0
    least_variance: float = 0.0
    correlation: float = 0.0
    level: float = 0.0
    low: float = 0.0
    high: float = 0.0


def _variance(sums: np.ndarray) -> np.ndarray:
    """The model leaves some noise in. By Stein's lemma, it leaves the same share of a probe.

    Being made from the residual, the probe is weakest where the model removes least. That
    overstates the share, and the more so the more the share varies.
    """
    count, residual, probe, overlap, response = sums
    probed = (overlap > 0) & (overlap >= LEAST_RESPONSE * probe)
    share = np.divide(overlap, probe, out=np.full_like(probe, LEAST_RESPONSE), where=probed)
    spread = np.divide(response, overlap * share, out=np.ones_like(probe), where=probed)
    return residual / count / np.minimum(share, 1) * np.minimum(spread, 2) ** SPREAD_POWER


def summarise(patches: np.ndarray, mask: np.ndarray | None) -> Reading:
    """From the signal, the residual, a probe and its residual, of shape (4, patches, Y, X)."""
    counted = np.isfinite(patches).all(0) if mask is None else np.isfinite(patches).all(0) & mask
    if not counted.any():
        return Reading(*[np.nan] * 8)
    # Padding and saturation come back unchanged, and say nothing about the noise elsewhere.
    counted &= patches[1] != 0
    if not counted.any():
        return Reading(0.0)
    signal, residual, probe, response = (values[counted] for values in patches)
    level, shares = signal.mean(), [0.001, *np.arange(1, BINS) / BINS, 0.999]
    low, *edges, high = np.quantile(signal[:: 1 + len(signal) // 50_000], shares)
    bins = np.searchsorted(edges, signal)
    terms = (None, residual**2, probe**2, probe * response, response**2, signal - level)
    sums = np.array([np.bincount(bins, weights, BINS) for weights in terms])
    sums = sums[:, sums[0] > 0]
    variance = _variance(sums[:5])
    total = np.average(variance, weights=sums[0])
    if total == 0:
        return Reading(0.0)

    weight = np.sqrt(sums[0]) / np.maximum(variance / total, 0.1)
    line = np.stack([sums[5] / sums[0] / total**0.5, np.ones_like(weight)], 1) * weight[:, None]
    slope, centre = np.linalg.lstsq(line, variance / total * weight)[0]

    r = np.where(counted, patches[1], 0)
    products = (r[:, 1:] * r[:, :-1]).sum(), (r[..., 1:] * r[..., :-1]).sum()
    correlation = max(products) / sums[1].sum()
    figures = total**0.5, slope * total**0.5, centre * total, variance.min(), correlation
    return Reading(*map(float, (*figures, level, low, high)))
