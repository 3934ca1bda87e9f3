"""Measures the noise in sample planes, or takes the user's word for its level."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.inference.backends.base import TURN
from napari_prdenoise.inference.backends.transfers import upload
from napari_prdenoise.inference.invalid import find_invalid, find_missing
from napari_prdenoise.inference.noise.enlarged import find_enlarged
from napari_prdenoise.inference.noise.ground import find_ground
from napari_prdenoise.inference.noise.plane_noise import SHARES, PlaneNoise
from napari_prdenoise.models.model import Variant, load_model
from napari_prdenoise.models.networks.cells import padded
from napari_prdenoise.models.networks.non_blind import meter
from napari_prdenoise.models.networks.non_blind.network import NonBlindNetwork
from napari_prdenoise.models.networks.non_blind.noise_model import (
    SCALES,
    TINY,
    NoiseModel,
    haar_powers,
    opponent,
)

# A level of over this many times the measured one is of noise that the meter did not recognise.
UNRECOGNISED = 1.4
# The meter is not shown pixels this many units from the rest, which would drown its statistics.
WILDEST = 3000
# A developed photograph has about this many times the noise that the meter reads.
DEVELOPED = 1.25


def meter_for(variant: Variant) -> meter.NoiseMeter:
    """The variant's own meter, which fine-tuning adapts, or else the default model's."""
    if isinstance(variant.network, NonBlindNetwork):
        return variant.network.meter
    return meter_for(
        next(v for v in load_model("fusion").variants if v.channels == variant.channels)
    )


def _centre_and_span(plane: np.ndarray) -> tuple[float, float]:
    """A median, and a range that hot pixels do not set. Both come from a few thousand pixels."""
    values = plane[np.isfinite(plane)]
    if not values.size:
        return 0, 0
    few = np.sort(values[:: values.size // 8000 * 2 + 1])
    low, centre, high = (few[round(share * (len(few) - 1))] for share in (0.02, 0.5, 0.98))
    return centre, high - low or np.ptp(values)


def on_grid(planes: np.ndarray | Tensor) -> Tensor:
    """Float32 planes, padded with missing pixels to the size that a noise model is fitted on."""
    return padded(torch.as_tensor(planes), meter.GRID)


def to_own_units(planes: np.ndarray, hide_flat: bool = True) -> tuple[PlaneNoise, np.ndarray]:
    """Choose units for float planes (n, channel, Y, X), and give their valid pixels in them.

    The `PlaneNoise` has no model yet.
    """
    each = planes.reshape(-1, *planes.shape[2:])
    each = np.where(find_missing(upload(each)).numpy(), np.nan, each)
    grounds, areas = np.array([find_ground(plane) for plane in each]).T
    if hide_flat:
        each[find_invalid(upload(each), grounds, areas).numpy()] = np.nan
    centres, spans = np.array([_centre_and_span(plane) for plane in each], float).T
    centres, spans, grounds, areas = (
        x.reshape(planes.shape[:2]) for x in (centres, spans, grounds, areas)
    )
    units = np.broadcast_to(spans.max(1, keepdims=True), spans.shape)
    noise = PlaneNoise(centres, units, grounds, areas, *[np.empty((*spans.shape, 0))] * 3)
    return noise, noise.to_units(each.reshape(planes.shape))


def _with_hidden_noise(model: NoiseModel) -> NoiseModel:
    """A camera smooths the flat parts of a picture most, and those are what the meter reads.

    Its mark is that colour noise has next to no fine grain: under exp(-1) of what white noise has.
    """
    if model.traits.shape[1] != 3:
        return model
    smoothed = (-2 * model.traits[:, 1:, :3].mean((1, 2), keepdim=True) - 1.2).clamp(0, 1)
    return model._replace(variances=model.variances * DEVELOPED ** (2 * smoothed))


@torch.inference_mode()
def measure_planes(
    planes: np.ndarray, network: meter.NoiseMeter, sigma: np.ndarray | None = None
) -> PlaneNoise:
    """The noise in float planes (n, channel, Y, X). `sigma` (n, channel) overrides its RMS.

    This runs on the CPU, so that every device obeys the same measurement.
    """
    noise, x = to_own_units(planes)
    image = on_grid(np.where(np.abs(x) < WILDEST, x, np.nan))
    with TURN:  # This also brings the meter under the guard on forks.
        model = network(image)
    enlarged = find_enlarged(x) & (noise.area == 0)
    variances = model.variances.nan_to_num(0) * torch.from_numpy(~enlarged)[..., None]
    model = _with_hidden_noise(
        NoiseModel(model.knots, variances + TINY, model.traits.nan_to_num(0))
    )
    if sigma is not None:
        wanted = np.square(sigma / np.where(noise.unit > 0, noise.unit, np.inf)).clip(TINY, 1e12)
        model = _overridden(model, image, torch.from_numpy(wanted).float()[..., None])
    return noise.with_model(model)


def _overridden(model: NoiseModel, image: Tensor, variance: Tensor) -> NoiseModel:
    """The model with another mean `variance`, of shape (n, channel, 1).

    The measured curve and spectrum are kept, unless the user knows of far more noise. That is then
    taken to be even, and as white as the image allows: each band holds min(its power, L), with L
    such that they add up to the variance.
    """
    ratio = variance / (model.variances @ torch.from_numpy(SHARES).float())[..., None]
    powers = haar_powers(opponent(image / variance[..., None].sqrt())).nan_to_num(1)
    shares = 0.25 ** torch.arange(1.0, SCALES + 1).repeat_interleave(3)
    levels = torch.logspace(0, 1.5, 64)[:, None]
    bands = powers[:, :, None].minimum(levels)
    totals = bands @ shares + levels[:, 0] * shares[-1]
    level = levels[(totals < 1).sum(2).clamp_max(len(levels) - 1)]
    traits = F.pad((powers.minimum(level) + 0.03**2).log() / 2, (0, 1))
    unknown = ratio > UNRECOGNISED**2
    variances = torch.where(unknown, variance, model.variances * ratio)
    return NoiseModel(model.knots, variances, torch.where(unknown, traits, model.traits))
