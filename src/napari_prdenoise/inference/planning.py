"""Checks the settings against an image, and chooses the networks for it."""

from napari_prdenoise.arrays import ImageArray
from napari_prdenoise.arrays.axes import channel_axis, context_axis
from napari_prdenoise.arrays.dtypes import result_dtype
from napari_prdenoise.inference.backends.devices import choose_device
from napari_prdenoise.inference.colour import is_true_colour
from napari_prdenoise.inference.noise.estimate import survey
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.treatment import Treatment
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.models.model import Model, Variant, load_model
from napari_prdenoise.settings import Settings

DEFAULT_TILE = {"cpu": 512, "mps": 1024, "cuda": 1536}


def choose_variants(
    model: Model, image: ImageArray, context: str | int | None
) -> tuple[list[Variant], int | None]:
    """The variants that suit an image, and the axis whose neighbouring planes they use.

    There are several variants if they differ in their range of noise.
    """
    axis = context_axis(image.shape, image.axes, context)
    stack = [v for v in model.variants if v.network.neighbours]
    gray, colour = (
        [v for v in model.variants if v.channels == n and v not in stack] for n in (1, 3)
    )
    if axis is not None and context != "auto":
        if not stack:
            raise ValueError(
                f"'{model.name}' does not use neighbouring planes. Use 'fusion', or no context."
            )
        return stack, axis
    if not (gray or stack or image.is_rgb):
        raise ValueError(
            f"'{model.name}' is a colour model, but the image is not RGB. Use a gray one."
        )
    if not (gray or stack) or (colour and is_true_colour(image)):
        return colour, None
    return (stack, axis) if stack and axis is not None else (gray or stack, None)


def make_plan(image: ImageArray, settings: Settings) -> Job[Plan]:
    """At most a small sample of the image is read. The progress that it reports stays at zero.

    The axes are the image's: whoever wraps it applies `settings.axes`.
    """
    axes, dtype = image.axes, result_dtype(image.dtype, settings.dtype)
    device, model = choose_device(settings.device), load_model(settings.model)
    variants, context = choose_variants(model, image, settings.context)
    treatments: tuple[tuple[Treatment, ...], ...] = ((Treatment(variants[0]),),)
    channel, n = None, variants[0].channels
    if variants[0].sigmas:
        channel = channel_axis(image.shape, axes, guess=True)
        job = part_of(survey(image, channel, device), 0, 0, 1, "Measuring the noise…")
        treatments = tuple(
            tuple(Treatment.fitted(variants, row[i : i + n]) for i in range(0, len(row), n))
            for row in (yield from job)
        )
    tile = int(settings.tile or DEFAULT_TILE[device.where.type])
    strength = float(settings.strength)
    return Plan(axes, model.name, treatments, dtype, device, tile, strength, channel, context)
