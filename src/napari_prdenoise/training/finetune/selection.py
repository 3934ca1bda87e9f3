"""Chooses the variant to tune, and a bounded sample of the pairs to tune it on."""

from dataclasses import replace

from napari_prdenoise.arrays import ImagePair
from napari_prdenoise.arrays.axes import stack_axes
from napari_prdenoise.inference.noise.metering import measure_planes, meter_for
from napari_prdenoise.inference.noise.plane_noise import PlaneNoise
from napari_prdenoise.inference.planning import choose_variants, make_plan
from napari_prdenoise.inference.series.neighbours import Series
from napari_prdenoise.inference.treatment import nearest_variant
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.models.model import Model, Variant
from napari_prdenoise.settings import Settings
from napari_prdenoise.training.finetune.matching import HarmfulPairError, match_pair
from napari_prdenoise.training.finetune.patches import Patch, evenly_spaced


def _variants(model: Model, pairs: list[ImagePair], context: str | int | None) -> list[Variant]:
    """What most of the pairs call for; colour only if all of them allow it."""
    if not all(pair.first.is_rgb for pair in pairs):
        if model.variant(1) is None:
            raise ValueError(f"'{model.name}' is a colour model, but not every pair is RGB.")
        model = replace(model, variants=tuple(v for v in model.variants if v.channels == 1))
    chosen = [choose_variants(model, p.first, context) for p in evenly_spaced(pairs, 5)]
    return max(chosen, key=chosen.count)


def _series(pair: ImagePair, variant: Variant, context: str | int | None) -> Job[Series | None]:
    """The neighbours that denoising would use, apart from any correction of alternate lines."""
    if not (variant.spec.neighbourhood and stack_axes(pair.first.shape, pair.axes)):
        return None
    plan = yield from make_plan(pair.first, Settings(Model("", (variant,)), context=context))
    return plan.series and replace(plan.series, comb=0)


def select_patches(
    pairs: dict[str, ImagePair], model: Model, context: str | int | None, count: int
) -> Job[tuple[Variant, list[Patch], list[str]]]:
    """Choose the variant to tune, and about `count` matched patches to tune it on.

    The third value holds a sentence for each pair on what was done to it. A pair that would do harm
    is left out, and raises only if no other is left.
    """
    variants = _variants(model, list(pairs.values()), context)
    variant, channels = variants[0], variants[0].channels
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
        for patch in found:
            patches += [
                patch[slice(i, i + channels),] for i in range(0, len(patch.noisy), channels)
            ]
        notes.append(note)
    if len(names) < len(pairs):
        notes.append(f"{len(names)} of the {len(pairs)} pairs were used; a longer time uses more.")
    if len(variants) > 1:
        noisy = (patch.noisy[None] for patch in evenly_spaced(patches, 8))
        noise = PlaneNoise.joined([measure_planes(x, meter_for(variant)) for x in noisy])
        variant = variants[nearest_variant(variants, noise)]
    return variant, patches, notes
