"""Scores networks on what was held out."""

import copy
from dataclasses import replace

import numpy as np
from torch import Tensor

from napari_prdenoise.inference.adapters import find_noise
from napari_prdenoise.inference.backends.base import Device
from napari_prdenoise.inference.backends.transfers import start, upload
from napari_prdenoise.inference.noise.metering import measure_planes, meter_for
from napari_prdenoise.inference.series.neighbours import BlockMeans
from napari_prdenoise.inference.tiles import replace_spikes
from napari_prdenoise.models.model import Variant
from napari_prdenoise.training.finetune.patches import Patch

# So many of the errors are to lie within twice the uncertainty map, on scenes that are made up and
# so a little easier than real ones.
COVERED = 0.965


def denoised(strip: Patch, variant: Variant, device: Device, errors: bool = False) -> np.ndarray:
    """As `denoise` would: the noise is measured, by the variant's own meter if it has one.

    With `errors`, as many channels again hold the uncertainty map.
    """
    noise = measure_planes(strip.noisy[None], meter_for(variant))

    def work() -> list[Tensor]:
        x, around = noise.to_units(upload(strip.noisy[None]).to(device.home)), None
        if len(strip.counts):
            means = noise.to_units(upload(strip.neighbours).to(device.home))
            around = BlockMeans(means[None], upload(strip.counts[None]).to(device.home))
        replace_spikes(x := x.contiguous(), noise, around)
        return [x[0], *find_noise(variant, device, x, noise, around, errors)[0].chunk(1 + errors)]

    x, found, *sigma = start(device.home, work)()
    unit, centre = noise.unit[0, :, None, None], noise.centre[0, :, None, None]
    return np.concatenate([(x - found) * unit + centre, *(each * unit for each in sigma)])


def calibrated(variant: Variant, pairs: list[Patch], device: Device) -> Variant:
    """A copy whose uncertainty map is scaled to fit the errors on pairs whose truth is known.

    Half a minute teaches the map where the errors lie, but leaves its level off.
    """
    if not variant.spec.uncertainty:
        return variant
    factors = []
    for pair in pairs:
        result, sigma = np.split(denoised(pair, variant, device, errors=True), 2)
        ratios = np.abs(result - pair.clean) / (2 * sigma + 1e-12)
        factors += [np.nanquantile(ratios, COVERED)] if np.isfinite(ratios).any() else []
    network = copy.deepcopy(variant.network)
    # The head's last layer gives the map's logarithm.
    shift = float(np.log(np.clip(np.median(factors or [1]), 0.25, 4)))
    network.get_parameter("uncertainty.last.bias").data += shift
    return replace(variant, network=network)


def psnr(strips: list[Patch], variant: Variant | None, device: Device) -> float:
    """The mean over strips. Each was cut from a patch whose noisy half spans about 1."""
    results = (denoised(strip, variant, device) if variant else strip.noisy for strip in strips)
    errors = [np.nanmean(np.square(x - s.clean)) for x, s in zip(results, strips, strict=True)]
    return float(-10 * np.log10(np.maximum(errors, 1e-12)).mean())
