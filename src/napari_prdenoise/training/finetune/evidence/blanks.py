"""Samples of noise alone: from the user's blank, or from the emptiest part of an image."""

import numpy as np
import torch

from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.inference.noise.metering import on_grid, to_own_units
from napari_prdenoise.inference.noise.survey import read_floats
from napari_prdenoise.inference.tuned.block_offsets import filled
from napari_prdenoise.models.networks.non_blind.noise_model import haar_powers
from napari_prdenoise.training.finetune.evidence.emptiness import (
    find_empty,
    flattened,
    shows_specimen,
)
from napari_prdenoise.training.finetune.matching import hide_spikes
from napari_prdenoise.training.finetune.patches import Sample, evenly_spaced
from napari_prdenoise.training.finetune.results import EmptyPart

SIDE, SEARCHED_SIDE, SMALLEST_SIDE = 256, 768, 32
# The image holds the blank's noise, so no band of the blank has this many times the image's power.
NOISIER = 3
NOT_BLANK = "The blank shows a specimen. Use a dark frame, or a part of the field that is empty."


def _powers(planes: np.ndarray) -> torch.Tensor:
    return haar_powers(on_grid(planes[None]))[..., :6].nan_to_num().sum(1)


def without_spikes(planes: np.ndarray) -> np.ndarray:
    """Planes (sample, Y, X) with their hot pixels filled in, as they are before a network runs."""
    hidden = planes.copy()
    hide_spikes(hidden)
    return np.stack([*map(filled, hidden)]) + 0 * planes


def check_blank(blank: ImageArray) -> None:
    """Refuse a blank that is too small to learn from."""
    if min(blank.shape[blank.axes.index(letter)] for letter in "YX") < SMALLEST_SIDE:
        raise ValueError(
            f"The blank is too small. Use at least {SMALLEST_SIDE} x {SMALLEST_SIDE} pixels."
        )


def blank_samples(image: ImageArray, blank: ImageArray, count: int) -> list[Sample]:
    """Up to `count` patches of the blank, each with one of the image, of its channel if it can."""
    places = regions.sample(image.shape, image.axes, SIDE, 4 * count)
    samples, excess = [], []
    for i, part in enumerate(regions.sample(blank.shape, blank.axes, SIDE, count)):
        fitting = [p for p in places if image.channel_of(p) == blank.channel_of(part)] or places
        fitting = evenly_spaced(fitting, count)
        units, [planes] = to_own_units(read_floats(image, fitting[i % len(fitting)]))
        own, [noise] = to_own_units(read_floats(blank, part))
        if not (units.unit.any() and own.unit.any()):
            continue
        planes, noise = without_spikes(planes), without_spikes(noise)
        if any(map(shows_specimen, noise)):
            raise ValueError(NOT_BLANK)
        noise = np.stack([*map(flattened, noise)]) * np.float32(own.unit.max() / units.unit.max())
        samples.append(Sample(noise, planes, float(units.unit.max())))
        excess.append(
            float((_powers(noise) / (_powers(planes) + 1e-3 * _powers(noise).max())).max())
        )
    if not samples:
        raise ValueError("The blank or the image is constant, and shows no noise. Use raw frames.")
    if np.median(excess) > NOISIER:
        raise ValueError(
            "The blank has noise that the image lacks. Take it with the same settings and units."
        )
    return samples


def empty_samples(image: ImageArray, name: str, count: int) -> list[tuple[Sample, EmptyPart]]:
    """The emptiest part of each of up to `count` patches of an image, where they have one."""
    found = []
    for place in regions.sample(image.shape, image.axes, SEARCHED_SIDE, count):
        units, [planes] = to_own_units(read_floats(image, place))
        planes = without_spikes(planes)
        if window := find_empty(planes):
            noise = np.stack([*map(flattened, planes[:, *window])])
            part = EmptyPart(name, *(range(side.start, side.stop) for side in window))
            part = part.moved(*(place[image.axes.index(letter)].start for letter in "YX"))
            found.append((Sample(noise, planes, float(units.unit.max())), part))
    return found
