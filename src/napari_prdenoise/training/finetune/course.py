"""From the evidence to what a network is trained on, and what judges it."""

from dataclasses import dataclass, replace

import numpy as np

from napari_prdenoise.inference.backends.devices import Device
from napari_prdenoise.inference.noise.metering import on_grid
from napari_prdenoise.inference.noise.structure import Structure
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.models.spec import Needs
from napari_prdenoise.training.finetune import holdout
from napari_prdenoise.training.finetune.evidence.gathering import MOST_SAMPLES, Evidence
from napari_prdenoise.training.finetune.examples import own_noise
from napari_prdenoise.training.finetune.judging.validation import denoised, psnr
from napari_prdenoise.training.finetune.patches import Patch, Sample, evenly_spaced
from napari_prdenoise.training.finetune.rehearsal.scenes import made_up, own_scenes, seeded
from napari_prdenoise.training.finetune.rehearsal.sources import NoiseSource, find_structure

MOST_SCENES, SCENE_SIDE = 4, 256
# Made-up pairs come this many at a time, so that a job can be cancelled between them.
ROUND = 17
# A stack's planes all show the same, so a few of them are enough to judge by.
FRAME_STRIPS = 5


@dataclass(frozen=True)
class Course:
    """The `structure` is filtered out of all the patches, which leaves the rest to a network.

    Attributes
    ----------
    real, made_up
        The pairs to train on.
    strips, stack_strips
        Held-out pairs, alone and with neighbours. Without real ones, the first are made up from
        held-out pixels of the blank.
    unfiltered
        A few pairs as they were, for the base model's loss.
    source
        Noise to check the floors under.
    noisy_psnr, base_psnr, filtered_psnr
        Of the strips as they were, after the base model, and after both the filter and that.
    """

    structure: Structure
    real: list[Patch]
    made_up: list[Patch]
    strips: list[Patch]
    stack_strips: list[Patch]
    unfiltered: list[Patch]
    source: NoiseSource
    noisy_psnr: float
    base_psnr: float
    filtered_psnr: float


def _samples(pairs: list[Patch]) -> list[Sample]:
    samples = []
    for pair in evenly_spaced(pairs, 3 * MOST_SAMPLES):
        [noise] = own_noise(on_grid(pair.noisy[None]), on_grid(pair.clean[None])).numpy()
        height, width = pair.noisy.shape[1:]
        samples.append(Sample(noise[:, :height, :width], pair.clean, pair.unit, paired=True))
    return evenly_spaced([x for x in samples if x.shows_noise], MOST_SAMPLES)


def _filtered(patch: Patch, structure: Structure, reference: bool = True) -> Patch:
    """A real `reference` may be a frame that has the structure too."""
    noisy, neighbours = structure.filtered(patch.noisy), structure.filtered(patch.neighbours)
    clean = structure.filtered(patch.clean) if reference else patch.clean
    return replace(patch, noisy=noisy, clean=clean, neighbours=neighbours)


def _scene(sample: Sample, evidence: Evidence, structure: Structure, device: Device) -> np.ndarray:
    """The middle of a sample's image, as clean as the base model gets it."""
    corner = (max(size - SCENE_SIDE, 0) // 2 for size in sample.image.shape[1:])
    planes = structure.filtered(sample.image)[:, *(slice(c, c + SCENE_SIDE) for c in corner)]
    return denoised(Patch.of(planes, planes), evidence.variant, device)


def prepare(evidence: Evidence, count: int, margin: float, device: Device) -> Job[Course]:
    """With about `count` made-up pairs. A filter is kept if it gains `margin` on the strips."""
    base, pairs = evidence.variant, evidence.pairs
    edge = holdout.choose_edge(pairs) if pairs else 0
    samples = _samples(holdout.hold_out(pairs, edge)[0]) + evidence.blanks
    if not samples:
        raise ValueError("No region is left to train on. Use a larger image or region.")
    structure = find_structure(samples) if base.spec.needs is Needs.NOISE_MODEL else Structure()
    sources, planes = [NoiseSource.of(sample, structure) for sample in samples], []
    for sample in evenly_spaced(samples, MOST_SCENES):
        yield Progress(0, 1)
        planes.append(_scene(sample, evidence, structure, device))
    # With no second frame, the base may have left all of the noise in the user's scenes.
    scenes = own_scenes(planes, blur=0 if pairs else 1)

    judges, spare = (
        evenly_spaced(pairs, FRAME_STRIPS if evidence.of_frames else holdout.VALIDATION_PATCHES),
        sources,
    )
    if not pairs:
        sources, spare = map(list, zip(*(source.split() for source in sources), strict=True))
        with seeded(1):
            judges = made_up(scenes, spare, holdout.VALIDATION_PATCHES, varied=False)

    def strips(patches: list[Patch]) -> list[Patch]:
        return holdout.hold_out(patches, edge)[1] if pairs else patches

    filtered = [_filtered(patch, structure, bool(pairs)) for patch in judges]
    plain = strips([replace(a, clean=b.clean) for a, b in zip(judges, filtered, strict=True)])
    if not plain:
        raise ValueError("No region is left to validate on. Use a larger image or region.")
    base_psnr = psnr(plain, base, device)
    filtered_psnr = psnr(strips(filtered), base, device) if structure else base_psnr
    if structure and filtered_psnr < base_psnr + margin:
        structure, filtered, plain = Structure(), judges, strips(judges)
        filtered_psnr = base_psnr = psnr(plain, base, device)

    real, rehearsed = [], []
    for pair in pairs:
        yield Progress(0, 1)
        real += holdout.hold_out([_filtered(pair, structure)], edge)[0]
    for seed in range(max(round(count / ROUND), 1)):
        yield Progress(0, 1)
        with seeded(3 + seed):
            rehearsed += [
                _filtered(x, structure, False) for x in made_up(scenes, sources, ROUND, True)
            ]
    stacks = strips([_filtered(patch, structure) for patch in evidence.stacks])
    scores = psnr(plain, None, device), base_psnr, filtered_psnr
    return Course(
        structure, real, rehearsed, strips(filtered), stacks, judges[:4], spare[0], *scores
    )
