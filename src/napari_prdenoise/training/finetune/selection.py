"""Chooses the variant to tune, and a bounded sample of the pairs to tune it on."""

from dataclasses import replace

import numpy as np

from napari_prdenoise.arrays import ImageArray, ImagePair
from napari_prdenoise.arrays.axes import stack_axes
from napari_prdenoise.inference.adapters import variant_for_noise
from napari_prdenoise.inference.noise.metering import measure_planes, meter_for
from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.inference.planning import choose_variants, make_plan
from napari_prdenoise.inference.series.neighbours import Series
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.models.model import Model, Variant
from napari_prdenoise.settings import Settings
from napari_prdenoise.training.finetune.matching import HarmfulPairError, match_pair
from napari_prdenoise.training.finetune.patches import Patch, evenly_spaced


def suitable_variants(
    model: Model, images: list[ImageArray], context: str | int | None
) -> list[Variant]:
    """What most of the images call for; colour only if all of them allow it."""
    if not all(image.is_rgb for image in images):
        if model.variant(1) is None:
            raise ValueError(f"'{model.name}' is a colour model, but not every image is RGB.")
        model = replace(model, variants=tuple(v for v in model.variants if v.channels == 1))
    chosen = [choose_variants(model, image, context) for image in evenly_spaced(images, 5)]
    return max(chosen, key=chosen.count)


def for_noise(variants: list[Variant], noisy: list[np.ndarray]) -> Variant:
    """Of variants that differ in their range of noise, the one for these planes (sample, Y, X)."""
    if len(variants) == 1:
        return variants[0]
    parts = [measure_planes(x[None], meter_for(variants[0])) for x in evenly_spaced(noisy, 8)]
    return variants[variant_for_noise(variants, PlaneNoise.joined(parts))]


def _series(pair: ImagePair, variant: Variant, context: str | int | None) -> Job[Series | None]:
    """The neighbours that denoising would use, apart from any correction of alternate lines."""
    if not (variant.spec.neighbourhood and stack_axes(pair.first.shape, pair.axes)):
        return None
    settings = Settings(Model("", (variant,)), device="cpu", context=context)
    plan = yield from make_plan(pair.first, settings)
    return plan.series and replace(plan.series, comb=0)


def select_patches(
    pairs: dict[str, ImagePair], variant: Variant, context: str | int | None, count: int
) -> Job[tuple[list[Patch], list[str]]]:
    """About `count` matched patches, and a sentence for each pair on what was done to it.

    A pair that would do harm is left out, and raises only if no other is left.
    """
    patches: list[Patch] = []
    names, notes = evenly_spaced(list(pairs), count), []
    for name in names:
        pair = pairs[name]
        series = yield from _series(pair, variant, context)
        job = match_pair(pair, name, count // len(names), series)
        try:
            found, note = yield from part_of(job, 0, 0, 1, f"Matching {name}…")
        except HarmfulPairError as error:
            if name == names[-1] and not patches:
                raise
            found, note = [], f"{error} The pair was left out."
        patches += found
        notes.append(note)
    if len(names) < len(pairs):
        notes.append(f"{len(names)} of the {len(pairs)} pairs were used; a longer time uses more.")
    return patches, notes
