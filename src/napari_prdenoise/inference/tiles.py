"""Denoises one tile on a device: from the pixels as they are stored to the result's dtype."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_prdenoise.arrays import Region, regions
from napari_prdenoise.inference import invalid
from napari_prdenoise.inference.adapters import find_noise
from napari_prdenoise.inference.backends.base import Device
from napari_prdenoise.inference.buffer import PlaneBuffer
from napari_prdenoise.inference.casting import cast
from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.inference.noise.spikes import find_spikes
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.series.neighbours import BlockMeans, block_means, comb_rows
from napari_prdenoise.inference.series.warm_pixels import replace_warm_pixels


def _window(inner: Region, outer: Region, axes: str) -> tuple[Any, ...]:
    slices = regions.within(inner, outer)
    return ..., slices[axes.index("Y")], slices[axes.index("X")]


def hide_invalid(planes: Tensor, noise: PlaneNoise, pattern: Tensor | None = None) -> Tensor:
    """Float planes (n, sample, Y, X) in the units of their `noise`, with NaN for invalid pixels."""
    hidden = invalid.find_invalid(planes.flatten(0, 1), noise.ground.ravel(), noise.area.ravel())
    x = noise.to_units(planes if pattern is None else planes - pattern)
    return x.masked_fill_(hidden.view(x.shape), torch.nan)


def replace_spikes(x: Tensor, noise: PlaneNoise, around: BlockMeans | None) -> Tensor:
    """Replace the spikes in planes (n, sample, Y, X) and in their neighbours, and give a mask."""
    samples, mask = x.shape[1], torch.zeros_like(x, dtype=torch.bool)
    model, sparse = noise.grouped(1).model_on(x.device), noise.sparse_on(x.device)
    (each, rows, columns), values = find_spikes(x.flatten(0, 1), model, sparse)
    places = each // samples, each % samples, rows, columns
    x[places], mask[places] = values, True
    if around is not None:
        replace_warm_pixels(x, mask, noise, around)
    return mask


def find_in_planes(
    plan: Plan,
    device: Device,
    numbers: np.ndarray,
    x: Tensor,
    spikes: Tensor,
    around: BlockMeans | None,
) -> Tensor:
    """The noise in `x`, and then any expected error: (1 or 2, n, sample, Y, X)."""
    # Hidden pixels come back as they are, and take no intensity.
    x = x.masked_fill(spikes, torch.nan) if plan.spikes == "keep" else x
    channels, chosen = plan.variants[0].channels, plan.chosen[numbers].ravel()
    groups, noise = x.view(-1, channels, *x.shape[2:]), plan.noise.planes[numbers].grouped(channels)
    found = x.new_empty(len(plan.dtypes), *groups.shape)
    for number in set(chosen.tolist()):
        rows = np.s_[:] if (chosen == number).all() else np.flatnonzero(chosen == number).tolist()
        inputs = groups[rows], noise[rows], around and around.grouped(channels)
        answer = find_noise(plan.variants[number], device, *inputs, plan.uncertainty)
        found[:, rows] = answer.unflatten(1, (-1, channels)).transpose(0, 1)
    return found.view(-1, *x.shape)


def blend(plan: Plan, planes: Tensor, removed: Tensor, scene: Tensor, spikes: Tensor) -> Tensor:
    """The planes less the plan's share of what is `removed`. All are in the image's units.

    A spike takes the denoised `scene`, which the rounding of a subtraction could lose.
    """
    share = plan.strength
    result = planes.sub(removed, alpha=share)
    if plan.spikes == "keep":
        return result
    return torch.where(spikes, (1 - share) * planes + share * scene, result)


def denoise_tile(plan: Plan, device: Device, buffer: PlaneBuffer, tile: Region) -> list[Tensor]:
    """Planes (n, sample, Y, X) for each of the plan's `dtypes`, and last four sums.

    Those are of the spikes, of what the network gave, and the two of `cast`. `buffer` covers what
    `plan.needed` names.
    """
    axes, (grid, halo) = plan.axes, (plan.footprint.grid, plan.footprint.halo)
    seen = regions.grow(tile, axes, buffer.shape, halo, grid)
    read = regions.grow(seen, axes, buffer.shape, invalid.REACH, 1)
    numbers, series = plan.noise.numbers_in(tile, axes), plan.series
    noise, planes, comb = (
        plan.noise.planes[numbers],
        buffer.floats(read),
        series.comb if series else 0,
    )

    x = hide_invalid(planes, noise, buffer.pattern_in(read))
    x = comb_rows(x, read[axes.index("Y")].start, -comb)[_window(seen, read, axes)].contiguous()
    around = block_means(buffer, seen, series, noise) if series else None
    spikes = replace_spikes(x, noise, around)
    found = find_in_planes(plan, device, numbers, x, spikes, around)

    def own(maps: Tensor, fill: float = 0) -> Tensor:
        return comb_rows(maps, seen[axes.index("Y")].start, comb, fill)[_window(tile, seen, axes)]

    planes, spikes, x = planes[_window(tile, read, axes)], own(spikes), own(x, torch.nan)
    centre, unit = noise.units_like(planes)
    estimate = own(found[0])
    removed = estimate * unit
    if (pattern := buffer.pattern_in(tile)) is not None:
        removed += pattern * ~(x.isnan() | spikes)
    scene = (x - estimate) * unit + centre
    result = blend(plan, planes, removed, scene, spikes)

    parts = [result]
    if plan.uncertainty:
        # What is left in on purpose adds to the error. Pixels that come back exactly have none.
        error = torch.hypot(own(found[1]) * unit, result - scene).masked_fill_(x.isnan(), 0)
        parts.append(error.masked_fill_(invalid.find_missing(planes), torch.nan))
    parts, losses = map(list, zip(*map(cast, parts, plan.dtypes), strict=True))
    if buffer.has_alpha:
        alpha = buffer.floats(tile, alpha=True)
        extras = map(cast, (alpha, torch.zeros_like(alpha))[: len(parts)], plan.dtypes)
        parts = [torch.cat([a, b], 1) for a, (b, _) in zip(parts, extras, strict=True)]
    return [*parts, torch.stack([x.double() for x in (spikes.sum(), found.sum(), *losses[0])])]
