"""Measures a series' noise from the differences of its planes.

One plane cannot show whether coarse blotches are noise, or whether a fine texture is the specimen.
A series can: noise is drawn anew for each plane, and the specimen stays.
"""

from dataclasses import replace

import numpy as np
import torch

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.inference.buffer import PlaneBuffer
from napari_prdenoise.inference.noise.metering import on_grid
from napari_prdenoise.inference.noise.plane_noise import SHARES, PlaneNoise
from napari_prdenoise.inference.noise.survey import ImageNoise
from napari_prdenoise.inference.series.neighbours import Series, block_means, comb_rows
from napari_prdenoise.inference.series.runs import middle_patch
from napari_prdenoise.inference.tiles import hide_invalid
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.models.networks.non_blind.noise_model import NoiseModel

# The meter's reading stands while the differences' variance is within this factor of it.
AGREEMENT = 1.3
# Noise makes distant planes differ no more than adjacent ones. A change of scene, or planes that
# were smoothed or interpolated, would make them differ by over this factor more.
GROWTH = 1.12
# Molecules that blink from plane to plane are new in each too, but they are skewed and sparse.
MOST_SKEW, MOST_KURTOSIS = 0.3, 4.5
TRIALS = 4


@torch.inference_mode()
def _from_differences(
    image: ImageArray, place: Region, series: Series, noise: PlaneNoise, channels: int
) -> tuple[PlaneNoise, bool]:
    """The noise of one plane from its differences, and whether they clearly know better."""
    axis, length = series.axis, image.shape[series.axis]
    side = 1 if 2 * place[axis].start < length else -1
    offsets = tuple(range(side * n, side * n + 1) for n in (1, 2, 3))
    near = replace(series, neighbourhood=replace(series.neighbourhood, blocks=offsets))
    wide = regions.grow(place, image.axes, image.shape, series.margin, 1)
    buffer = PlaneBuffer.read(image, regions.along(wide, axis, near.needed(place[axis], length)))
    own = comb_rows(hide_invalid(buffer.floats(place), noise), 0, -series.comb)
    others = block_means(buffer, place, near, noise).grouped(channels).means
    x, (first, second, third) = (
        on_grid(own.reshape(-1, channels, *own.shape[2:])),
        on_grid(others).unbind(1),
    )

    # A steady change cancels in this second difference, which has the noise's own variance.
    curvature = (x - 2 * first + second) / 6**0.5
    model = NoiseModel.fit(x, (x + first + second) / 3, curvature)
    metered = noise.grouped(channels).model
    shares = torch.from_numpy(SHARES).float()
    ratio = (model.variances @ shares / (metered.variances @ shares)).log().mean(1).exp()
    variance = curvature.square().nanmean((1, 2, 3))
    growth = (x - third).square().nanmean((1, 2, 3)) / 2 / variance
    skew = curvature.pow(3).nanmean((1, 2, 3)) / variance**1.5
    gaussian = (skew.abs() < MOST_SKEW) & (model.kurtosis.amax(1) < MOST_KURTOSIS)
    better = (growth < GROWTH) & ((ratio < 1 / AGREEMENT) | ((ratio > AGREEMENT) & gaussian))
    # Where the scene is cut, or planes are missing or copied, the meter's reading has to do.
    usable = ((growth - 1).abs() < 0.4)[:, None, None]
    fields = (torch.where(usable, new, old) for new, old in zip(model, metered, strict=True))
    found = noise.grouped(channels).with_model(NoiseModel(*fields))
    return found.grouped(noise.unit.shape[1]), bool(better.all())


def noise_from_differences(
    image: ImageArray, series: Series, noise: ImageNoise, channels: int
) -> Job[ImageNoise]:
    """The noise, put right wherever the differences of planes clearly know better than the meter.

    A few planes of each channel are tried first, and the rest only if most of those disagree.
    """
    parts = [noise.planes[[number]] for number in range(noise.numbers.size)]
    field, axes = middle_patch(regions.whole(image.shape), image.axes), image.axes
    groups: dict[int, list[tuple[int, Region]]] = {}
    for index, number in np.ndenumerate(noise.numbers):
        at = [int(known[i]) for known, i in zip(noise.positions, index, strict=True)]
        place = tuple(
            s if a in "YXS" else slice(i, i + 1) for a, s, i in zip(axes, field, at, strict=True)
        )
        groups.setdefault(at[axes.index("C")] if "C" in axes else 0, []).append((number, place))
    changed = False
    for group in groups.values():
        trials = group[len(group) // (2 * TRIALS) :: max(len(group) // TRIALS, 1) | 1]
        votes = [_from_differences(image, at, series, parts[n], channels)[1] for n, at in trials]
        if np.mean(votes) > 0.5:
            changed = True
            for number, place in group:
                parts[number] = _from_differences(image, place, series, parts[number], channels)[0]
                yield Progress(0, 1)
    return replace(noise, planes=PlaneNoise.joined(parts)) if changed else noise
