"""Takes the evidence of the noise from whatever the user has."""

from dataclasses import dataclass, field, replace

import numpy as np

from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.arrays.axes import context_axis, describe_axis, stack_axes
from napari_prdenoise.inference.noise.metering import to_own_units
from napari_prdenoise.inference.noise.survey import read_floats
from napari_prdenoise.inference.series.choice import SHORTEST_UNLABELLED
from napari_prdenoise.inference.series.runs import sample_runs
from napari_prdenoise.inference.tuned.fixed_pattern import without_pattern
from napari_prdenoise.inference.tuned.recognition import shows_pattern
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.models.model import Model, Variant
from napari_prdenoise.training.finetune.data import MOST_IMAGES, TuningData
from napari_prdenoise.training.finetune.evidence import blanks
from napari_prdenoise.training.finetune.evidence.dark import find_pattern
from napari_prdenoise.training.finetune.evidence.emptiness import shows_specimen
from napari_prdenoise.training.finetune.evidence.frames import Frames
from napari_prdenoise.training.finetune.matching import check_size
from napari_prdenoise.training.finetune.patches import Patch, Sample, evenly_spaced, in_channels
from napari_prdenoise.training.finetune.results import EmptyPart
from napari_prdenoise.training.finetune.selection import (
    for_noise,
    select_patches,
    suitable_variants,
)

MOST_SAMPLES, MOST_RUNS = 8, 3
FEWEST_FRAMES, MOST_FRAMES = 3, 16
NOTHING_EMPTY = (
    "Nothing here shows the noise alone: no part of the image is clearly empty, and it has no "
    "repeated frames of a still scene. Give a blank (a dark frame, or a region that you know is "
    "empty), three or more frames of one scene, or a second or cleaner image as the reference."
)


@dataclass
class Evidence:
    """What a variant is tuned on, and `notes` on where that came from.

    Attributes
    ----------
    images
        The noisy images, less the `pattern`.
    pairs, stacks, of_frames
        Real pairs, and whether a stack's own planes gave them. Those in `stacks` only judge how the
        weights do with neighbouring planes.
    blanks, empty
        Samples of noise alone, and the parts of the images that they were cut from, if they were.
    """

    variant: Variant
    images: list[ImageArray]
    pairs: list[Patch] = field(default_factory=list)
    stacks: list[Patch] = field(default_factory=list)
    blanks: list[Sample] = field(default_factory=list)
    empty: list[EmptyPart] = field(default_factory=list)
    pattern: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    of_frames: bool = False


def _size(image: ImageArray) -> tuple[int, ...]:
    return tuple(image.shape[image.axes.index(letter)] for letter in "YX")


def _pattern(blank: ImageArray, images: list[ImageArray]) -> Job[np.ndarray | None]:
    """The fixed pattern of a dark stack, if the images are of its size and show it too."""
    fitting = [image for image in images if _size(image) == _size(blank)]
    if not fitting or (pattern := (yield from find_pattern(blank))) is None:
        return None
    if shows_specimen(pattern.mean(0)[:512, :512]):
        raise ValueError(blanks.NOT_BLANK)
    return pattern if any(shows_pattern(image, pattern) for image in fitting) else None


def _corrected(image: ImageArray, pattern: np.ndarray | None) -> ImageArray:
    fits = pattern is not None and pattern.shape[1:] == _size(image)
    return without_pattern(image, pattern) if fits else image


def _frame_axes(image: ImageArray, context: str | int | None) -> list[int]:
    """The axes that may hold repeated frames, time first. Short unlabelled ones may be channels."""
    shape, axes = image.shape, image.axes
    if context not in ("auto", None) and (named := context_axis(shape, axes, context)) is not None:
        return [named] * (shape[named] >= FEWEST_FRAMES)
    least = {i: FEWEST_FRAMES if a in "TZ" else SHORTEST_UNLABELLED for i, a in enumerate(axes)}
    found = (axis for axis in stack_axes(shape, axes) if shape[axis] >= least[axis])
    return sorted(found, key=lambda axis: axes[axis] != "T")


def _add_frames(
    evidence: Evidence, name: str, image: ImageArray, axis: int, runs: int, count: int
) -> Job[bool]:
    """Adds up to `count` pairs from the planes along an axis, and says whether they gave any."""
    around, used = evidence.variant.spec.neighbourhood, 0
    places = sample_runs(image, axis, runs)
    for place in places:
        stop = min(place[axis].stop, place[axis].start + MOST_FRAMES)
        planes = read_floats(image, regions.along(place, axis, slice(place[axis].start, stop)))
        # One above another, the planes get one unit.
        units, [x] = to_own_units(np.concatenate(planes, 1)[None])
        shown = [
            blanks.without_spikes(p) for p in np.split(x, len(planes), 1) if np.isfinite(p).any()
        ]
        if len(shown) >= FEWEST_FRAMES and (frames := Frames(np.stack(shown))).reach:
            unit = float(units.unit.max())
            chosen = evenly_spaced(range(len(shown)), max(count // len(places), 2))
            evidence.pairs += [replace(frames.pair(i), unit=unit) for i in chosen]
            evidence.stacks += [frames.with_neighbours(around)] if around else []
            used, evidence.of_frames = used + len(chosen), True
        yield Progress(0, 1)
    along = describe_axis(image.shape, image.axes, axis)
    evidence.notes.append(
        f"{name}: {used} planes along {along} were each paired with the mean of those around them."
        if used
        else f"{name}: the planes along {along} are not frames of one still scene."
    )
    return bool(used)


def _without_reference(
    data: TuningData, variant: Variant, context: str | int | None, count: int
) -> Job[Evidence]:
    names = evenly_spaced(list(data.noisy), MOST_IMAGES)
    for name in names:
        check_size(name, _size(data.noisy[name]))
    evidence = Evidence(variant, [data.noisy[name] for name in names])
    each = max(MOST_SAMPLES // len(names), 1)
    if data.blank is not None:
        blanks.check_blank(data.blank)
        evidence.pattern = yield from _pattern(data.blank, evidence.images)
        evidence.images = [_corrected(image, evidence.pattern) for image in evidence.images]
        for image in evidence.images:
            evidence.blanks += blanks.blank_samples(
                image, _corrected(data.blank, evidence.pattern), each
            )
            yield Progress(0, 1)
        evidence.notes.append("The noise was taken from the blank.")
    for name, image in zip(names, evidence.images, strict=True):
        runs = max(
            MOST_RUNS // len(names), dict(zip(image.axes, image.shape, strict=True)).get("C", 1)
        )
        for axis in _frame_axes(image, context):
            if (yield from _add_frames(evidence, name, image, axis, runs, count // len(names))):
                break
    if evidence.pairs or evidence.blanks:
        return evidence
    for name, image in zip(names, evidence.images, strict=True):
        found = blanks.empty_samples(image, name, each)
        evidence.blanks += [sample for sample, _ in found]
        evidence.empty += dict.fromkeys(part for _, part in found)
        yield Progress(0, 1)
    if not evidence.blanks:
        raise ValueError(" ".join([*evidence.notes, NOTHING_EMPTY]))
    evidence.notes += map(str, evidence.empty)
    return evidence


def gather(data: TuningData, model: Model, context: str | int | None, count: int) -> Job[Evidence]:
    """Choose the variant to tune, and a bounded sample of up to about `count` pairs for it.

    Without a reference, a blank and a stack's own frames both count. With neither, the emptiest
    parts of the images do, and a ValueError says what would do if there are none.
    """
    variants = suitable_variants(model, data.images, context)
    if variants[0].channels > 1:
        count = -(-count // 2)  # Colour patches take far longer to match.
    if data.pairs:
        pairs, notes = yield from select_patches(data.pairs, variants[0], context, count)
        evidence = Evidence(variants[0], evenly_spaced(data.images, count), pairs, notes=notes)
    else:
        job = _without_reference(data, variants[0], context, count)
        evidence = yield from part_of(job, 0, 0, 1, "Looking at the noise…")
    channels = variants[0].channels
    evidence.pairs, evidence.stacks = (
        in_channels(patches, channels) for patches in (evidence.pairs, evidence.stacks)
    )
    evidence.blanks = [x for x in in_channels(evidence.blanks, channels) if x.shows_noise]
    planes = [patch.noisy for patch in evidence.pairs] or [x.image for x in evidence.blanks]
    evidence.variant = for_noise(variants, planes)
    return evidence
