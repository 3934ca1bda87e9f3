"""Estimates noise from what a blind model removes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.arrays.axes import channel_axis
from napari_prdenoise.inference.backends.devices import Device, choose_device
from napari_prdenoise.inference.colour import is_true_colour
from napari_prdenoise.inference.engine import denoise_region
from napari_prdenoise.inference.noise.readings import Reading, summarise
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.treatment import Treatment
from napari_prdenoise.jobs import Job, Progress, drain
from napari_prdenoise.models.model import load_model

MODEL = "fusion-fast"
SIDE, PIXELS, MOST_PATCHES, TRIES = 512, 2**20, 16, 8
PROBE_SIZE = 0.25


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
        return drain(denoise_region(plan, ImageArray(planes, plan.axes)))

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


def _sample(image: ImageArray, region: Region) -> Iterator[tuple[Region, np.ndarray]]:
    """Patches, and where they lie in the region. Flat ones are passed over, if there are others."""
    shape, axes = regions.shape_of(region), image.axes
    area = math.prod(min(SIDE, shape[axes.index(letter)]) for letter in "YX")
    pixels = math.prod(n for n, letter in zip(shape, axes, strict=True) if letter != "S")
    count, found = min(-(-pixels // area), PIXELS // area, MOST_PATCHES), 0
    first, spare = (regions.sample(shape, axes, SIDE, n * count) for n in (1, TRIES))
    for part in first + [other for other in spare if other not in first]:
        read = tuple(
            slice(r.start + s.start, r.start + s.stop) for r, s in zip(region, part, strict=True)
        )
        planes = image.read_planes(read)
        if np.fmax.reduce(planes, axis=None) > np.fmin.reduce(planes, axis=None):
            yield part, planes
            if (found := found + 1) == count:
                return
    if not found:
        yield part, planes


def survey(
    image: ImageArray,
    axis: int | None,
    device: Device,
    region: Region | None = None,
    mask: np.ndarray | None = None,
) -> Job[list[list[Reading]]]:
    """A reading for each sample of each channel along `axis`, from a bounded sample of `region`.

    Only the pixels in the planes' `mask` count.
    """
    variant = load_model(MODEL).variant(3 if is_true_colour(image) else 1)
    assert variant is not None
    plan = Plan("SYX", MODEL, ((Treatment(variant),),), np.dtype(np.float64), device, SIDE)
    region = region or regions.whole(image.shape)
    steps = [1 if i == axis else n for i, n in enumerate(regions.shape_of(region))]
    channels, rows = list(regions.split(region, steps)), []
    for i, channel in enumerate(channels):
        patches, masks = [], []
        for part, planes in _sample(image, channel):
            patches.append(_statistics(plan, planes))
            masks.append(mask is None or mask[tuple(part[image.axes.index(a)] for a in "YX")])
            yield Progress(i, len(channels))
        counted = None if mask is None else np.stack(masks)
        rows.append([summarise(sample, counted) for sample in np.stack(patches, 2).swapaxes(0, 1)])
    return rows


def estimate(
    image: ImageArray, region: Region | None = None, mask: np.ndarray | None = None
) -> Job[Noise]:
    axis = channel_axis(image.shape, image.axes)
    channels = yield from survey(image, axis, choose_device(), region, mask)
    rows = [
        (r.sigma, r.gain, r.variance - r.gain * r.level, r.correlation)
        for channel in channels
        for r in channel
    ]
    return Noise(*(np.array(rows).T if len(rows) > 1 else rows[0]))
