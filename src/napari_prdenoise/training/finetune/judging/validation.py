"""Scores networks on what was held out."""

import numpy as np

from napari_prdenoise.inference.backends.devices import Device
from napari_prdenoise.inference.noise.metering import measure_planes, meter_for
from napari_prdenoise.inference.series.neighbours import BlockMeans
from napari_prdenoise.inference.tiles import replace_spikes
from napari_prdenoise.inference.treatment import find_noise
from napari_prdenoise.models.model import Variant
from napari_prdenoise.training.finetune.patches import Patch


def denoised(strip: Patch, variant: Variant, device: Device) -> np.ndarray:
    """As `denoise` would: the noise is measured, by the variant's own meter if it has one."""
    noise = measure_planes(strip.noisy[None], meter_for(variant))
    x, around = noise.to_units(strip.noisy[None]), None
    if len(strip.counts):
        around = BlockMeans(noise.to_units(strip.neighbours)[None], strip.counts[None])
    replace_spikes(x, noise, around)
    x = x - find_noise(variant, device, x, noise, around)
    return x[0] * noise.unit[0, :, None, None] + noise.centre[0, :, None, None]


def psnr(strips: list[Patch], variant: Variant | None, device: Device) -> float:
    """The mean over strips. Each was cut from a patch whose noisy half spans about 1."""
    results = (denoised(strip, variant, device) if variant else strip.noisy for strip in strips)
    errors = [np.nanmean(np.square(x - s.clean)) for x, s in zip(results, strips, strict=True)]
    return float(-10 * np.log10(np.maximum(errors, 1e-12)).mean())
