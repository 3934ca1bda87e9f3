"""How planes reach each kind of network, and how its answer comes back in their units."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from napari_prdenoise.inference.backends.base import Device
from napari_prdenoise.inference.backends.runner import predict_noise
from napari_prdenoise.inference.noise import anscombe
from napari_prdenoise.inference.noise.anscombe import Stabiliser, natural_sigma
from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.inference.series.neighbours import BlockMeans
from napari_prdenoise.models.model import Variant
from napari_prdenoise.models.spec import Footprint, Needs

# A blind network's planes are scaled to about this range: far from both ends of what float16 holds.
RANGE_BITS = 5
# The noise is put this far inside the trained range, since its measurement can be off.
LEEWAY = 1.1


def footprint(variant: Variant, neighbours: bool) -> Footprint:
    """That of the network, together with what is done before and after it."""
    own = variant.spec.footprint_with(neighbours)
    stabilised = variant.spec.needs is Needs.EVEN_NOISE
    return Footprint(own.grid, own.halo + anscombe.REACH * stabilised)


def variant_for_noise(variants: Sequence[Variant], noise: PlaneNoise) -> int:
    """Which variant is for the heaviest noise that most of these planes reach, or else the least.

    A network copes better with a scene that has too little contrast than with too much.
    """
    if len(variants) == 1:
        return 0
    sigma = np.median(natural_sigma(noise.line))
    lows = LEEWAY * np.array([variant.sigmas for variant in variants])[:, 0]
    return int(np.where(lows <= sigma, lows, -lows).argmax())


def stabiliser_for(variant: Variant, noise: PlaneNoise) -> Stabiliser:
    """Brings each plane's noise into the variant's range, at a photograph's contrast if it can."""
    assert variant.sigmas is not None
    line, (low, high) = noise.line, variant.sigmas
    return Stabiliser.of(line, natural_sigma(line).clip(low * LEEWAY, high / LEEWAY) / 255)


def _non_blind(
    variant: Variant,
    device: Device,
    x: Tensor,
    noise: PlaneNoise,
    around: BlockMeans | None,
    errors: bool = False,
) -> Tensor:
    grid, told = footprint(variant, around is not None).grid, noise.model_on(x.device)
    return predict_noise(variant, device, grid, x, *told, *(around or ()), errors=errors)


def _stabilised(
    variant: Variant, device: Device, x: Tensor, noise: PlaneNoise, _: BlockMeans | None
) -> Tensor:
    stabiliser = stabiliser_for(variant, noise).to(x.device)
    even = stabiliser.apply(x)
    found = predict_noise(variant, device, variant.spec.footprint.grid, even)
    # Tuning can teach a network to remove noise that the default's meter does not see.
    return stabiliser.undo(even, found, guarded=not variant.tuned)


def _blind(
    variant: Variant, device: Device, x: Tensor, _: PlaneNoise, around: BlockMeans | None
) -> Tensor:
    low = x.nan_to_num(torch.inf).amin((2, 3), keepdim=True)
    span = (x - low).nan_to_num(0).amax((1, 2, 3), keepdim=True)
    # Scaling by a power of two is exact, so it cannot make one tile differ from the next.
    scale = (RANGE_BITS - span.frexp().exponent).clamp(-99, 99).float().exp2()
    if around is not None:
        x = torch.cat([x, around.means[:, :, 0]], 1)
    return predict_noise(variant, device, variant.spec.footprint.grid, (x - low) * scale) / scale


ADAPTERS: dict[Needs, Callable[..., Tensor]] = {
    Needs.NOISE_MODEL: _non_blind,
    Needs.EVEN_NOISE: _stabilised,
    Needs.NOTHING: _blind,
}


def find_noise(
    variant: Variant,
    device: Device,
    x: Tensor,
    noise: PlaneNoise,
    around: BlockMeans | None,
    errors: bool = False,
) -> Tensor:
    """What to remove from planes `x` (n, channel, Y, X), given their noise and any neighbours.

    All are in the units of `noise`, and NaN is a missing pixel. With `errors`, as many channels
    again hold the expected error.
    """
    if errors:
        return _non_blind(variant, device, x, noise, around, errors)
    return ADAPTERS[variant.spec.needs](variant, device, x, noise, around)
