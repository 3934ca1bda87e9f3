"""The measured noise, summed up for people."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch.nn.functional as F

from napari_prdenoise.arrays import ImageArray, Region
from napari_prdenoise.arrays.axes import channel_axis
from napari_prdenoise.inference.colour import is_true_colour
from napari_prdenoise.inference.noise.metering import (
    measure_planes,
    meter_for,
    on_grid,
    to_own_units,
)
from napari_prdenoise.inference.noise.plane_noise import SHARES, PlaneNoise, fit_line
from napari_prdenoise.inference.noise.survey import ImageNoise, survey
from napari_prdenoise.jobs import Job
from napari_prdenoise.models.model import load_model
from napari_prdenoise.models.networks.non_blind.noise_model import NoiseModel

# Noise under this share of the range of nearly all the pixels is next to nothing.
FAINT = 0.008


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


def _channels(noise: ImageNoise, axis: int | None) -> list[PlaneNoise]:
    """For each sample of each channel, the planes in which anything varies. Fields are (n, ...)."""
    return [
        noise.planes[numbers[varies], sample]
        for numbers in noise.by_channel(axis)
        for sample, varies in enumerate(noise.planes.unit[numbers].T > 0)
    ]


def _figures(planes: PlaneNoise) -> tuple[float, float, float, float]:
    if not len(planes.unit):
        return 0.0, 0.0, 0.0, 0.0
    # In the largest plane's unit, so that squares neither overflow nor vanish.
    unit = planes.unit.max()
    scale, shares = (
        planes.unit[:, None] / unit,
        np.tile(SHARES, len(planes.unit)) / len(planes.unit),
    )
    knots = (planes.knots * scale + planes.centre[:, None] / unit).ravel()
    variances = (planes.variances * scale**2).ravel()
    line = fit_line(knots, variances, shares)
    # With r the correlation across, the finest bands across and diagonal add up to 2 - 2 r.
    across, down, diagonal = np.exp(2 * planes.traits[:, :3]).mean(0)
    with np.errstate(over="ignore"):
        constant = (line.variance - line.gain * line.level) * unit * unit
    sigma, correlation = np.sqrt(variances @ shares), 1 - (min(across, down) + diagonal) / 2
    return float(sigma * unit), float(line.gain * unit), float(constant), float(correlation)


def summarise(noise: ImageNoise, axis: int | None) -> Noise:
    """One set of figures for each sample of each channel along `axis`."""
    rows = [_figures(planes) for planes in _channels(noise, axis)]
    return Noise(*(np.array(rows).T if len(rows) > 1 else rows[0]))


def faint_channels(noise: ImageNoise, axis: int | None) -> list[bool]:
    """For each sample of each channel: whether it shows something, and next to no noise."""
    return [
        len(p.unit) > 0 and bool((p.sigma < FAINT * p.unit).all()) for p in _channels(noise, axis)
    ]


def _sharpened(noise: PlaneNoise, planes: np.ndarray) -> PlaneNoise:
    """The meter's curve is safe but a little flat, which would understate the gain.

    So where the finest detail holds the measured variance and no more, it is noise alone,
    and gives the curve's shape directly.
    """
    x = on_grid(to_own_units(planes)[1])
    # This keeps 8 / 9 of white noise. The padding centres it on the fit's local means.
    fine = (x[..., 1:-1, 1:-1] - F.avg_pool2d(x, 3, 1)) * (9 / 8) ** 0.5
    direct = NoiseModel.fit(x, x, F.pad(fine, (2, 0, 2, 0), value=float("nan"))).variances
    ratio = (direct.numpy() @ SHARES / (noise.variances @ SHARES))[..., None]
    variances = np.where(np.abs(ratio - 1) < 0.08, direct.numpy() / ratio, noise.variances)
    return replace(noise, variances=variances.astype(np.float32))


def estimate(
    image: ImageArray, region: Region | None = None, mask: np.ndarray | None = None
) -> Job[Noise]:
    """What the default model would measure. Of a `region`, only the pixels in `mask` count."""
    variant = load_model("fusion").variant(3 if is_true_colour(image) else 1)
    assert variant is not None

    def measure(planes: np.ndarray, places: list[Region]) -> PlaneNoise:
        if mask is not None:
            planes = np.stack([image.read_planes(place) for place in places])
            planes[..., ~mask] = np.nan
        groups = planes.reshape(-1, variant.channels, *planes.shape[2:])
        return _sharpened(measure_planes(groups, meter_for(variant)), groups).grouped(
            planes.shape[1]
        )

    noise = yield from survey(image, measure, region)
    return summarise(noise, channel_axis(image.shape, image.axes))
