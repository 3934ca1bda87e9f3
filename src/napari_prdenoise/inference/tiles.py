"""Denoises one tile: from the pixels as they are stored to the result as floats."""

from typing import Any, NamedTuple

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region, invalid, regions
from napari_prdenoise.arrays.pieces import Pieces
from napari_prdenoise.inference.noise.fixed_pattern import without_pattern
from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.inference.noise.spikes import find_spikes
from napari_prdenoise.inference.noise.survey import read_floats
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.series.neighbours import BlockMeans, block_means, comb_rows
from napari_prdenoise.inference.series.warm_pixels import replace_warm_pixels
from napari_prdenoise.inference.treatment import find_noise


class Denoised(NamedTuple):
    """The result, then any uncertainty map, and how many of the pixels were spikes."""

    arrays: tuple[np.ndarray, ...]
    spikes: int

    @property
    def pixels(self) -> np.ndarray:
        """The result."""
        return self.arrays[0]


def _window(inner: Region, outer: Region, axes: str) -> tuple[Any, ...]:
    slices = regions.within(inner, outer)
    return ..., slices[axes.index("Y")], slices[axes.index("X")]


def hide_invalid(planes: np.ndarray, noise: PlaneNoise) -> np.ndarray:
    """Float planes (n, sample, Y, X) in the units of their `noise`, with NaN for invalid pixels."""
    each = planes.reshape(-1, *planes.shape[2:])
    hidden = invalid.find_invalid(each, noise.ground.ravel(), noise.area.ravel())
    x = noise.to_units(planes)
    x[hidden.reshape(x.shape)] = np.nan
    return x


def replace_spikes(x: np.ndarray, noise: PlaneNoise, around: BlockMeans | None) -> np.ndarray:
    """Replace the spikes in planes (n, sample, Y, X) and in their neighbours, and give a mask."""
    each, mask = x.reshape(-1, *x.shape[2:]), np.zeros(x.shape, bool)
    places, values = find_spikes(each, noise.grouped(1).model, noise.area.ravel() > 0)
    each[places], mask.reshape(each.shape)[places] = values, True
    if around is not None:
        replace_warm_pixels(x, mask, noise, around)
    return mask


def denoise_tile(plan: Plan, held: Pieces, tile: Region) -> Denoised:
    """Float planes (n, sample, Y, X) without alpha. `held` covers what `plan.needed` names."""
    axes, (grid, halo) = plan.axes, (plan.footprint.grid, plan.footprint.halo)
    seen = regions.grow(tile, axes, held.shape, halo, grid)
    read = regions.grow(seen, axes, held.shape, invalid.REACH, 1)
    numbers = plan.noise.numbers_in(tile, axes)
    noise, planes = plan.noise.planes[numbers], read_floats(ImageArray(held, axes), read)
    if plan.pattern is not None:
        needed = plan.needed(tile, held.shape)
        held = Pieces.read(without_pattern(ImageArray(held, axes), plan.pattern), needed)
        planes = read_floats(ImageArray(held, axes), read)

    series, top = plan.series, read[axes.index("Y")].start
    comb = series.comb if series else 0
    x = comb_rows(hide_invalid(planes, noise), top, -comb)
    x = np.ascontiguousarray(x[_window(seen, read, axes)])
    around = block_means(held, axes, seen, series, noise) if series else None
    spikes = replace_spikes(x, noise, around)
    if plan.spikes == "keep":
        replaced = x.copy()
        x[spikes] = np.nan  # Hidden pixels come back as they are, and take no intensity.

    channels, chosen = plan.variants[0].channels, plan.chosen[numbers].ravel()
    groups, found = (
        x.reshape(-1, channels, *x.shape[2:]),
        np.empty((len(plan.dtypes), *x.shape), "f4"),
    )
    for number in set(chosen.tolist()):
        rows = np.s_[:] if (chosen == number).all() else chosen == number
        inputs = groups[rows], noise.grouped(channels)[rows], around and around.grouped(channels)
        answer = find_noise(plan.variants[number], plan.device, *inputs, plan.uncertainty)
        for target, part in zip(found, np.split(answer, len(found), 1), strict=True):
            target.reshape(groups.shape)[rows] = part
    removed = found[0]

    top, own = seen[axes.index("Y")].start, _window(tile, seen, axes)
    planes, unit = planes[_window(tile, read, axes)], noise.unit[..., None, None]
    result = planes - comb_rows(removed, top, comb, 0)[own] * (plan.strength * unit).astype(
        planes.dtype
    )
    where = np.nonzero(comb_rows(spikes, top, comb, False)[own]) if spikes.any() else ((),)
    if len(where[0]) and plan.spikes == "remove":
        # Not by subtraction, since a spike can be so high that the scene is lost in its rounding.
        mended = comb_rows(x - removed, top, comb)[own][where] * noise.unit[where[:2]]
        share = plan.strength
        result[where] = (1 - share) * planes[where] + share * (mended + noise.centre[where[:2]])
    if not plan.uncertainty:
        return Denoised((result,), len(where[0]))
    # Noise that is left in on purpose adds to the error. Pixels that come back exactly have none.
    error = np.hypot(found[1], (1 - plan.strength) * removed) * ~np.isnan(x)
    error = comb_rows(error, top, comb, 0)[own] * unit
    if len(where[0]) and plan.spikes == "keep":
        scene = comb_rows(replaced, top, comb)[own][where] * noise.unit[where[:2]]
        error[where] = np.abs(planes[where] - scene - noise.centre[where[:2]])
    return Denoised((result, np.where(invalid.find_missing(planes), np.nan, error)), len(where[0]))
