"""Estimates noise from what the default model removes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_prdenoise.inference import regions
from napari_prdenoise.inference.engine import denoise_region
from napari_prdenoise.inference.plan import Plan, make_plan
from napari_prdenoise.inference.regions import Region
from napari_prdenoise.jobs import Job, Progress, drain
from napari_prdenoise.quality.planes import read_planes
from napari_prdenoise.settings import Settings

SIDE, PATCHES, BINS = 512, 4, 16
PROBE_SIZE = 0.25
# Where the model removes less than this share of a probe, it has found no noise to speak of.
LEAST_RESPONSE = 0.25


@dataclass(frozen=True)
class Noise:
    """Each field is a float, or an array with one value for each channel or colour.

    The variance at an intensity is about `gain * intensity + constant`. `correlation` is that of
    neighbouring pixels, in the direction where it is larger.
    """

    sigma: Any
    gain: Any
    constant: Any
    correlation: Any


def _statistics(plan: Plan, patch: np.ndarray) -> np.ndarray:
    """For planes (samples, Y, X), per pixel: the signal, the residual, a probe and its residual."""

    def denoised(planes: np.ndarray) -> np.ndarray:
        return drain(denoise_region(plan, planes))

    signal = denoised(patch)
    with np.errstate(invalid="ignore"):
        residual = patch - signal
        # Random signs over squares keep the noise's local strength and most of its spectrum.
        signs = (
            np.random.default_rng(0).choice([-1, 1], (SIDE // 8 + 1,) * 2).repeat(8, 0).repeat(8, 1)
        )
        shifted = np.roll(np.nan_to_num(residual), (2, 3), (1, 2))
        probe = PROBE_SIZE * signs[: patch.shape[1], : patch.shape[2]] * shifted * (residual != 0)
        response = probe - (denoised(patch + probe) - signal)
    return np.stack([signal, residual, probe, response])


def _variance(residual: np.ndarray, probe: np.ndarray, response: np.ndarray) -> float:
    """The model leaves some noise in. By Stein's lemma, it leaves the same share of a probe."""
    power = probe @ probe
    share = np.clip(probe @ response / power, LEAST_RESPONSE, 1) if power else 1
    return float(np.mean(residual**2) / share)


def _summarise(patches: np.ndarray, mask: np.ndarray | None) -> tuple[float, float, float, float]:
    """From one channel's statistics, of shape (4, patches, Y, X)."""
    counted = np.isfinite(patches).all(0) if mask is None else np.isfinite(patches).all(0) & mask
    if not counted.any():
        return np.nan, np.nan, np.nan, np.nan
    signal, *rest = values = patches[:, counted]
    total = _variance(*rest)
    if total == 0:
        return 0.0, 0.0, 0.0, 0.0

    bins = np.array_split(values[:, np.argsort(signal)], min(BINS, len(signal)), axis=1)
    level = np.array([b[0].mean() for b in bins]) - signal.mean()
    variance = np.array([_variance(*b[1:]) for b in bins])
    weight = 1 / np.maximum(variance, total / 10)
    line = np.stack([level, np.ones_like(level)], 1) * weight[:, None]
    gain, centre = np.linalg.lstsq(line, variance * weight)[0]

    r = np.where(counted, patches[1], 0)
    products = (r[:, 1:] * r[:, :-1]).sum(), (r[..., 1:] * r[..., :-1]).sum()
    return total**0.5, gain, centre - gain * signal.mean(), max(products) / np.square(r).sum()


def estimate(
    image: Any, axes: str | None, region: Region | None = None, mask: np.ndarray | None = None
) -> Job[Noise]:
    """From a bounded sample of `region`, counting only the pixels in its planes' `mask`."""
    plan = make_plan(image, Settings(axes=axes, dtype=np.float64))
    axes, region = plan.axes, region or regions.whole(image.shape)
    shape = regions.shape_of(region)
    steps = [1 if letter == "C" else size for size, letter in zip(shape, axes, strict=True)]
    channels, rows = list(regions.split(region, steps)), []
    for i, channel in enumerate(channels):
        patches, masks = [], []
        for part in regions.sample(steps, axes, SIDE, PATCHES):
            read = tuple(
                slice(c.start + s.start, c.start + s.stop)
                for c, s in zip(channel, part, strict=True)
            )
            patches.append(_statistics(replace(plan, axes="SYX"), read_planes(image, read, axes)))
            masks.append(mask is None or mask[part[axes.index("Y")], part[axes.index("X")]])
            yield Progress(i + len(patches) / PATCHES, len(channels))
        counted = None if mask is None else np.stack(masks)
        rows += [_summarise(sample, counted) for sample in np.stack(patches, 2).swapaxes(0, 1)]
    return Noise(*(np.array(rows).T if len(rows) > 1 else map(float, rows[0])))
