"""Scores against a reference."""

import math
from dataclasses import dataclass

import numpy as np
from skimage.metrics import structural_similarity

from napari_prdenoise.arrays import ImagePair
from napari_prdenoise.arrays.binning import bin_sums
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.metrics.fsim import fsim
from napari_prdenoise.metrics.moments import Moments

SSIM_RADIUS, SSIM_ROWS = 5, 512
EXPOSURE_BIN = 8
# Exposures differ when a gain and offset move the reference by this much of its contrast.
EXPOSURE_TOLERANCE = 0.1


@dataclass(frozen=True)
class Scores:
    """SSIM and FSIM are means over planes; both PSNRs are taken over all pixels at once.

    `gain * image + offset` is the least-squares match to the reference. `si_psnr`, `matched_ssim`
    and `matched_fsim` score that match; the last two are None unless `exposure_differs`.
    """

    psnr: float
    si_psnr: float
    ssim: float
    fsim: float
    data_range: float
    gain: float
    offset: float
    exposure_differs: bool
    matched_ssim: float | None
    matched_fsim: float | None
    plane_psnr: tuple[float, ...]
    plane_si_psnr: tuple[float, ...]


def _decibels(error: float, data_range: float) -> float:
    return math.inf if error == 0 else 20 * math.log10(data_range) - 10 * math.log10(error)


def _ssim(
    image: np.ndarray, reference: np.ndarray, counted: np.ndarray, data_range: float
) -> float:
    """Wang et al. 2004, with their Gaussian window. Taken in bands, to bound the memory."""
    total, count, inner = 0.0, 0, np.s_[..., SSIM_RADIUS:-SSIM_RADIUS, SSIM_RADIUS:-SSIM_RADIUS]
    for top in range(0, len(counted) - 2 * SSIM_RADIUS, SSIM_ROWS):
        rows = slice(top, top + SSIM_ROWS + 2 * SSIM_RADIUS)
        if (where := counted[rows][inner]).any():
            _, similarity = structural_similarity(
                image[:, rows],
                reference[:, rows],
                data_range=data_range,
                channel_axis=0,
                gaussian_weights=True,
                use_sample_covariance=False,
                full=True,
            )
            total, count = total + similarity[inner].mean(0)[where].sum(), count + where.sum()
    return total / count if count else math.nan


def _plane_scores(
    image: np.ndarray, reference: np.ndarray, counted: np.ndarray, data_range: float
) -> tuple[float, float, float]:
    """The squared error, SSIM and FSIM."""
    if not counted.any():
        return math.nan, math.nan, math.nan
    error = float(np.square(image - reference).mean(where=counted))
    if min(counted.shape) <= 2 * SSIM_RADIUS:
        return error, math.nan, math.nan
    return (
        error,
        _ssim(image, reference, counted, data_range),
        fsim(image, reference, data_range, counted),
    )


def _binned(planes: np.ndarray, counted: np.ndarray) -> np.ndarray:
    sums, counts = (bin_sums(x, EXPOSURE_BIN, pad="constant") for x in (planes * counted, counted))
    return sums[:, counts > 0] / counts[counts > 0]


def _exposure_differs(coarse: Moments) -> bool:
    """From bins of the reference and the image, so that neither noise nor blur looks like gain."""
    gain, _ = coarse.fit()
    contrast = coarse.covariance[0, 0]
    systematic = (gain - 1) ** 2 * contrast + (coarse.mean[1] - coarse.mean[0]) ** 2
    scatter = coarse.covariance[1, 1] - gain**2 * contrast
    return bool(systematic > max(EXPOSURE_TOLERANCE**2 * contrast, scatter))


def _mean(values: np.ndarray, weights: list[int]) -> float:
    known = ~np.isnan(values)
    return (
        float(np.average(values[known], weights=np.array(weights)[known]))
        if known.any()
        else math.nan
    )


def score(
    pair: ImagePair, data_range: float | None = None, match: bool | None = None
) -> Job[Scores]:
    """Score a pair's first image against its second. `match` overrules the test of exposure."""
    if data_range is not None and not 0 < data_range < math.inf:
        raise ValueError(f"The data range must be a positive number, not {data_range}.")
    fine, coarse, low, high, counts = Moments(), Moments(), math.inf, -math.inf, []
    for i, (image, reference, counted) in enumerate(pair):
        values = reference[:, counted]
        fine.add(image[:, counted], values)
        coarse.add(_binned(reference, counted), _binned(image, counted))
        low, high = values.min(initial=low), values.max(initial=high)
        counts.append(values.size)
        yield Progress(i + 1, 5 * len(pair))
    if not fine.count:
        raise ValueError("The images have no finite pixel in common, so there is nothing to score.")
    data_range = float(data_range or (255 if pair.second.dtype == np.uint8 else high - low))
    if not data_range:
        raise ValueError("The reference is constant, so it has no range. Give a data range.")

    gain, offset = fine.fit()
    differs = _exposure_differs(coarse) if match is None else match
    # SSIM and FSIM count from black. That is 0, unless the reference then lies outside the range.
    black, rows = min(max(0, high - data_range), low), []
    for i, (image, reference, counted) in enumerate(pair):
        image, reference, fitted = image - black, reference - black, gain * image + (offset - black)
        plain = _plane_scores(image, reference, counted, data_range)
        if differs or not counted.any():
            matched = _plane_scores(fitted, reference, counted, data_range)
        else:
            matched = float(np.square(fitted - reference).mean(where=counted)), math.nan, math.nan
        rows.append(plain + matched)
        yield Progress(len(pair) + 4 * (i + 1), 5 * len(pair))

    columns = np.array(rows).T
    error, ssim, similarity, fit_error, fit_ssim, fit_fsim = (_mean(c, counts) for c in columns)
    return Scores(
        psnr=_decibels(error, data_range),
        si_psnr=_decibels(fit_error, data_range),
        ssim=ssim,
        fsim=similarity,
        data_range=data_range,
        gain=gain,
        offset=offset,
        exposure_differs=differs,
        matched_ssim=fit_ssim if differs else None,
        matched_fsim=fit_fsim if differs else None,
        plane_psnr=tuple(_decibels(e, data_range) for e in columns[0]),
        plane_si_psnr=tuple(_decibels(e, data_range) for e in columns[3]),
    )
