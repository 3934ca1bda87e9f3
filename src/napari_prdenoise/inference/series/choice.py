"""Finds the axis along which planes show one scene, and how that scene moves."""

import itertools
from dataclasses import replace

import numpy as np

from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.arrays.axes import context_axis, describe_axis, stack_axes
from napari_prdenoise.inference.noise.survey import ImageNoise
from napari_prdenoise.inference.series.differences import noise_from_differences
from napari_prdenoise.inference.series.motion import find_comb, follow
from napari_prdenoise.inference.series.neighbours import Series
from napari_prdenoise.inference.series.runs import RUN_LENGTH, Run, middle_patch, read_run
from napari_prdenoise.inference.series.verdict import judge_axis
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.models.spec import Spec
from napari_prdenoise.settings import Settings

ALONE = "each plane on its own"
# A shorter axis with no label is as likely to hold channels, and smaller planes tell too little.
SHORTEST_UNLABELLED, SMALLEST_SIDE = 5, 24
# A long series is followed in runs, which share this many planes with the next.
OVERLAP = 6


def _track(image: ImageArray, series: Series, noise: ImageNoise) -> Job[np.ndarray]:
    """`Series.track`. Each channel, slice or interleaved series is followed on its own."""
    axes, axis, stride = image.axes, series.axis, series.stride
    shape = [1 if letter in "YXS" else n for letter, n in zip(axes, image.shape, strict=True)]
    track = np.zeros((*shape, 2), np.float32)
    steps = [n if i == axis or axes[i] in "YXS" else 1 for i, n in enumerate(image.shape)]
    lines = regions.split(middle_patch(regions.whole(image.shape), axes), steps)
    length, shared, advance = shape[axis], OVERLAP * stride, RUN_LENGTH * stride
    # The last run is the longer one, since a short one would be followed badly.
    starts = range(0, max(length - shared - advance // 2, 1), advance)
    for line, start in itertools.product(lines, starts):
        part = slice(start, length if start == starts[-1] else start + advance + shared)
        run = read_run(image, regions.along(line, axis, part), noise, series.comb)
        index = [0 if letter in "YXS" else s.start for letter, s in zip(axes, line, strict=True)]
        for first in range(stride):
            known = track[(*index[:axis], part, *index[axis + 1 :])][first::stride]
            places = follow(run.values[first::stride], run.spectra)
            places = np.zeros_like(known) if places is None else places
            known[:] = places + (known - places)[:OVERLAP].mean(0)
        yield Progress(0, 1)
    return track


def _followed(image: ImageArray, series: Series, runs: list[Run], noise: ImageNoise) -> Job[Series]:
    """The series with its comb, and with its track if any of the sample `runs` moves."""
    series = replace(series, comb=find_comb(np.concatenate([run.planes for run in runs])))
    if all(follow(run.values[:: series.stride], run.spectra) is None for run in runs):
        return series
    track = yield from _track(image, series, noise)
    return replace(series, track=track if track.any() else None)


def _describe(series: Series, image: ImageArray) -> str:
    phrase = f"planes along {describe_axis(image.shape, image.axes, series.axis)}"
    phrase += f", as {series.stride} interleaved series" * (series.stride > 1)
    phrase += ", following their motion" * (series.track is not None)
    return phrase + f", with alternate lines {abs(series.comb)} pixels apart" * bool(series.comb)


def choose_series(
    image: ImageArray, settings: Settings, spec: Spec, noise: ImageNoise
) -> Job[tuple[Series | None, str, ImageNoise]]:
    """The series that the settings ask for, and a phrase for it or for why there is none.

    Last comes the `noise` again, put right by what the series shows of it.
    """
    shape, axes, neighbourhood = image.shape, image.axes, spec.neighbourhood
    named, auto = context_axis(shape, axes, settings.context), settings.context == "auto"
    if neighbourhood is None or not (stack_axes(shape, axes) if auto else named is not None):
        return None, ALONE * bool(stack_axes(shape, axes)), noise
    if neighbourhood.wraps or min(shape[axes.index(letter)] for letter in "YX") < SMALLEST_SIDE:
        series = None if named is None else Series(named, neighbourhood)
        return series, _describe(series, image) if series else ALONE, noise

    verdicts = {}
    for axis in stack_axes(shape, axes) if auto or named is None else [named]:
        labelled = axes[axis] in "ZT" or not auto
        if labelled or shape[axis] >= SHORTEST_UNLABELLED:
            verdicts[axis] = judge_axis(image, axis, noise, labelled)
            yield Progress(0, 1)
    if not verdicts:
        return None, f"{ALONE}, since so few could be channels", noise
    axis = max(verdicts, key=lambda axis: (verdicts[axis].benefit, axis == named))
    verdict, measured = verdicts[axis], settings.noise is None
    series = Series(axis, neighbourhood, verdict.stride)
    if verdict.reason and axis == named and measured:
        # Noise too coarse for the meter reads as change. If it is that, a scene must show under it.
        other = yield from noise_from_differences(image, series, noise, spec.channels)
        if other is not noise and not judge_axis(image, axis, other, labelled=False).reason:
            return series, _describe(series, image), other
    if verdict.reason and auto:
        return None, f"{ALONE}, since {verdict.reason}", noise
    series = yield from _followed(image, series, verdict.runs, noise)
    if measured and not verdict.reason:
        noise = yield from noise_from_differences(image, series, noise, spec.channels)
    return series, _describe(series, image), noise
