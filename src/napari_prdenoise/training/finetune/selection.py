"""Chooses the variant to tune, and a bounded sample of the pairs to tune it on."""

from dataclasses import replace

from napari_prdenoise.arrays import ImageArray, ImagePair
from napari_prdenoise.arrays.axes import context_axis
from napari_prdenoise.inference.backends.devices import Device
from napari_prdenoise.inference.noise.estimate import survey
from napari_prdenoise.inference.planning import choose_variants
from napari_prdenoise.inference.treatment import Treatment
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.models.model import Model, Variant
from napari_prdenoise.training.finetune.matching import HarmfulPairError, match_pair
from napari_prdenoise.training.finetune.patches import Patch, evenly_spaced

# The noise is measured on this many of a patch's rows, to leave the time for training.
MEASURED_ROWS = 96


def _variants(model: Model, pairs: list[ImagePair], context: str | int | None) -> list[Variant]:
    """What most of the pairs call for; colour only if all of them allow it."""
    if not all(pair.first.is_rgb for pair in pairs):
        if model.variant(1) is None:
            raise ValueError(f"'{model.name}' is a colour model, but not every pair is RGB.")
        model = replace(model, variants=tuple(v for v in model.variants if v.channels == 1))
    chosen = [choose_variants(model, p.first, context)[0] for p in evenly_spaced(pairs, 5)]
    return max(chosen, key=chosen.count)


def _stabilise(
    patches: list[Patch], variants: list[Variant], device: Device
) -> Job[tuple[Variant, list[Patch]]]:
    """The variant whose range of noise suits most patches, and the patches fitted to it."""
    readings = []
    for patch in patches:
        middle = patch.noisy[:, max(patch.noisy.shape[1] - MEASURED_ROWS, 0) // 2 :]
        job = survey(ImageArray(middle[:, :MEASURED_ROWS], "SYX"), None, device)
        readings += yield from part_of(job, 0, 0, 1, "Measuring the noise…")
    votes = [Treatment.fitted(variants, row).variant for row in readings]
    variant = max(votes, key=votes.count)
    return variant, [
        replace(patch, stabiliser=stabiliser)
        for patch, row in zip(patches, readings, strict=True)
        if (stabiliser := Treatment.fitted([variant], row).stabiliser)
    ]


def select_patches(
    pairs: dict[str, ImagePair], model: Model, context: str | int | None, count: int, device: Device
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
        axis = context_axis(pair.first.shape, pair.axes, context)
        axis = axis if variant.network.neighbours else None
        job = match_pair(pair, name, count // len(names), axis)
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
    if variant.sigmas:
        variant, patches = yield from _stabilise(patches, variants, device)
        if not patches:
            raise ValueError(
                f"No noise was found for '{model.name}' to learn. Start from 'fusion'."
            )
    return variant, patches, notes
