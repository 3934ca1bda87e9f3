"""Checks the settings against an image, measures it, and chooses the networks for it."""

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region
from napari_prdenoise.arrays.axes import channel_axis, context_axis
from napari_prdenoise.arrays.dtypes import result_dtype
from napari_prdenoise.inference.adapters import variant_for_noise
from napari_prdenoise.inference.backends.devices import choose_device
from napari_prdenoise.inference.colour import is_true_colour
from napari_prdenoise.inference.noise.metering import measure_planes, meter_for
from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.inference.noise.survey import ImageNoise, survey
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.series.choice import choose_series
from napari_prdenoise.inference.tuned.fixed_pattern import without_pattern
from napari_prdenoise.inference.tuned.recognition import recognise, unfamiliar
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.models.model import Model, Variant, load_model
from napari_prdenoise.settings import Settings

DEFAULT_TILE = {"cpu": 512, "mps": 1024, "cuda": 2048}


def choose_variants(model: Model, image: ImageArray, context: str | int | None) -> list[Variant]:
    """The variants that suit an image. There are several if they differ in their range of noise."""
    is_stack = context_axis(image.shape, image.axes, context) is not None
    variants = list(model.variants)
    if is_stack and context != "auto":
        variants = [v for v in variants if v.spec.neighbourhood]
        if not variants:
            raise ValueError(
                f"'{model.name}' does not use neighbouring planes. Use 'fusion', or no context."
            )
    gray, colour = ([v for v in variants if v.channels == n] for n in (1, 3))
    if not (gray or image.is_rgb):
        raise ValueError(
            f"'{model.name}' is a colour model, but the image is not RGB. Use a gray one."
        )
    if not gray or (colour and is_true_colour(image)):
        return colour
    # An older model has one gray network for planes, and another for stacks.
    return [v for v in gray if bool(v.spec.neighbourhood) == is_stack] or gray


def _given_levels(image: ImageArray, levels: tuple[float, ...]) -> np.ndarray:
    """The user's noise levels, as (channel, sample)."""
    axis = channel_axis(image.shape, image.axes)
    shape = 1 if axis is None else image.shape[axis], 3 if image.is_rgb else 1
    if len(levels) not in (1, shape[0] * shape[1]):
        raise ValueError(
            f"{len(levels)} noise levels were given, but with the axes '{image.axes}' the image "
            f"has {shape[0] * shape[1]} channels. Give one level, or one for each channel."
        )
    return np.resize(levels, shape)


def _measure_noise(
    image: ImageArray, variant: Variant, levels: tuple[float, ...] | None
) -> Job[ImageNoise]:
    given = None if levels is None else _given_levels(image, levels)
    channels = variant.channels

    def measure(planes: np.ndarray, places: list[Region]) -> PlaneNoise:
        rows = [image.channel_of(place) for place in places]
        sigma = None if given is None else given[rows].reshape(-1, channels)
        groups = planes.reshape(-1, channels, *planes.shape[2:])
        return measure_planes(groups, meter_for(variant), sigma).grouped(planes.shape[1])

    return survey(image, measure)


def _assign(variants: list[Variant], noise: ImageNoise, axis: int | None) -> np.ndarray:
    """`Plan.chosen`. All of a channel's planes share a network, so that a movie cannot flicker."""
    channels = variants[0].channels
    chosen = np.zeros((noise.numbers.size, noise.planes.unit.shape[1] // channels), int)
    for numbers in noise.by_channel(axis):
        for group in range(chosen.shape[1]):
            planes = noise.planes[numbers].grouped(channels)[group :: chosen.shape[1]]
            chosen[numbers, group] = variant_for_noise(variants, planes)
    return chosen


def make_plan(image: ImageArray, settings: Settings) -> Job[Plan]:
    """Only a sample of the image is read, and of a movie that moves, a patch of each plane.

    The progress that it reports stays at zero. The axes are the image's: whoever wraps it applies
    `settings.axes`.
    """
    axes, dtype = image.axes, result_dtype(image.dtype, settings.dtype)
    device, model = choose_device(settings.device), load_model(settings.model)
    variants = choose_variants(model, image, settings.context)
    if settings.uncertainty and not variants[0].spec.uncertainty:
        raise ValueError(
            f"'{model.name}' gives no uncertainty map. Use 'fusion', 'fusion-fast' or a model that "
            "this version tuned from one of them."
        )
    known = recognise(variants[0], image)
    image = known.structure.taken_off(without_pattern(image, known.pattern))
    job = _measure_noise(image, known.variant, settings.noise)
    noise = yield from part_of(job, 0, 0, 1, "Measuring the noise…")
    choosing = choose_series(image, settings, variants[0].spec, noise)
    series, context, noise = yield from part_of(choosing, 0, 0, 1, "Comparing the planes…")
    variants[0] = known.structure.before(known.for_stacks if series else known.variant)
    return Plan(
        axes,
        model.name,
        tuple(variants),
        _assign(variants, noise, channel_axis(image.shape, axes, guess=True)),
        noise,
        settings.noise is not None,
        series,
        context,
        dtype,
        device,
        int(settings.tile or DEFAULT_TILE[device.where.type]),
        float(settings.strength),
        settings.spikes,
        bool(settings.uncertainty),
        known.pattern,
        known.structure,
        "" if known.familiar else unfamiliar(model),
    )
