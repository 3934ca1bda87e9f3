"""From the evidence to what a network is trained on, and what judges it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_prdenoise.inference.backends.base import Device
from napari_prdenoise.inference.noise.metering import on_grid
from napari_prdenoise.inference.tuned.structure import Structure
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.models.model import Variant
from napari_prdenoise.models.spec import Needs
from napari_prdenoise.training.finetune import holdout
from napari_prdenoise.training.finetune.evidence.gathering import MOST_SAMPLES, Evidence
from napari_prdenoise.training.finetune.examples import own_noise
from napari_prdenoise.training.finetune.judging.validation import denoised, psnr
from napari_prdenoise.training.finetune.patches import Patch, Sample, evenly_spaced
from napari_prdenoise.training.finetune.synthetic.scenes import made_up, own_scenes, seeded
from napari_prdenoise.training.finetune.synthetic.sources import NoiseSource, find_structure

MOST_SCENES, SAMPLE_SIDE = 4, 256
# Made-up pairs come this many at a time, so that a job can be cancelled between them.
ROUND = 17
# So many patches judge the weights: of a stack's own planes, which all show the same, and of
# others. Fewer decide on a filter.
FRAME_STRIPS, STRIPS, TRIALS = 5, holdout.VALIDATION_PATCHES, 3


class Scores(NamedTuple):
    """Held-out PSNR: as it was, after the base model, and after both the filter and that."""

    noisy: float
    base: float
    filtered: float


@dataclass(frozen=True)
class Dataset:
    """The `structure` is filtered out of all the patches, which leaves the rest to a network.

    Attributes
    ----------
    real, made_up
        The pairs to train on.
    strips, stack_strips
        Held-out pairs, alone and with neighbours. Without real ones, the first are made up from
        held-out pixels of the blank.
    exact
        Made-up pairs at the user's own level that are not trained on.
    unfiltered
        A few pairs as they were, for the base model's loss.
    source
        Noise to check the floors under.
    """

    structure: Structure
    real: list[Patch]
    made_up: list[Patch]
    strips: list[Patch]
    stack_strips: list[Patch]
    exact: list[Patch]
    unfiltered: list[Patch]
    source: NoiseSource
    scores: Scores


def _middle(planes: np.ndarray) -> np.ndarray:
    corner = (max(size - SAMPLE_SIDE, 0) // 32 * 16 for size in planes.shape[1:])
    return planes[:, *(slice(start, start + SAMPLE_SIDE) for start in corner)]


def _sample(pair: Patch) -> Sample:
    """From the pair's middle, unless a region or missing pixels leave little there."""
    noisy, clean = _middle(pair.noisy), _middle(pair.clean)
    if np.isfinite(noisy - clean).mean() < 0.25:
        noisy, clean = pair.noisy, pair.clean
    [noise] = own_noise(on_grid(noisy[None]), on_grid(clean[None])).numpy()
    return Sample(noise[:, : noisy.shape[1], : noisy.shape[2]], clean, pair.unit, paired=True)


def _scene(sample: Sample, base: Variant, structure: Structure, device: Device) -> np.ndarray:
    """A sample's image, as clean as the base model gets it."""
    planes = structure.filtered(sample.image if sample.paired else _middle(sample.image))
    return denoised(Patch.of(planes, planes), base, device)


@dataclass(frozen=True)
class _Judging:
    """Scores the base on patches. Of real ones, only the strips along an `edge` are held out."""

    base: Variant
    device: Device
    edge: int | None

    def filtered(self, patch: Patch, structure: Structure) -> Patch:
        """A real reference may be a frame that has the structure too."""
        noisy, neighbours = structure.filtered(patch.noisy), structure.filtered(patch.neighbours)
        clean = patch.clean if self.edge is None else structure.filtered(patch.clean)
        return replace(patch, noisy=noisy, clean=clean, neighbours=neighbours)

    def strips(self, patches: list[Patch]) -> list[Patch]:
        return patches if self.edge is None else holdout.hold_out(patches, self.edge)[1]

    def scores(self, patches: list[Patch], structure: Structure) -> tuple[list[Patch], Scores]:
        """The filtered strips, and how the base does on them with the filter and without."""
        filtered = [self.filtered(patch, structure) for patch in patches]
        plain = [replace(a, clean=b.clean) for a, b in zip(patches, filtered, strict=True)]
        plain, filtered = self.strips(plain), self.strips(filtered)
        if not plain:
            raise ValueError("No region is left to validate on. Use a larger image or region.")
        noisy, base = (psnr(plain, variant, self.device) for variant in (None, self.base))
        after = psnr(filtered, self.base, self.device) if structure else base
        return filtered, Scores(noisy, base, after)

    def proven(self, structure: Structure, patches: list[Patch], margin: float) -> Structure:
        """The structure if filtering it out gains `margin` on a few patches, or else none."""
        shown = [patch for patch in patches if self.strips([patch])]
        if not (structure and shown):
            return Structure()
        scores = self.scores(evenly_spaced(shown, TRIALS), structure)[1]
        return structure if scores.filtered >= scores.base + margin else Structure()


def prepare(evidence: Evidence, count: int, margin: float, device: Device) -> Job[Dataset]:
    """With about `count` made-up pairs. A filter is kept if it gains `margin` on the strips."""
    base, pairs = evidence.variant, evidence.pairs
    judging = _Judging(base, device, holdout.choose_edge(pairs) if pairs else None)
    rest = holdout.hold_out(pairs, judging.edge)[0] if pairs else []
    samples = [x for x in map(_sample, evenly_spaced(rest, 3 * MOST_SAMPLES)) if x.shows_noise]
    if not (samples := evenly_spaced(samples, MOST_SAMPLES) + evidence.blanks):
        raise ValueError("No region is left to train on. Use a larger image or region.")
    judges = evenly_spaced(pairs, FRAME_STRIPS if evidence.of_frames else STRIPS)
    structure = find_structure(samples) if base.spec.needs is Needs.NOISE_MODEL else Structure()
    if pairs:
        structure = judging.proven(structure, judges, margin)

    sources, planes = [NoiseSource.of(sample, structure) for sample in samples], []
    for sample in evenly_spaced(samples, MOST_SCENES):
        yield Progress(0, 1)
        planes.append(_scene(sample, base, structure, device))
    # With no second frame, the base may have left all of the noise in the user's scenes.
    scenes, spare = own_scenes(planes, blur=0 if pairs else 1), sources
    if not pairs:
        sources, spare = map(list, zip(*(source.split() for source in sources), strict=True))
    with seeded(1):
        exact = made_up(scenes, spare, FRAME_STRIPS if pairs else STRIPS, varied=False)
    if not pairs:
        judges, structure = exact, judging.proven(structure, exact, margin)
    exact = [replace(patch, noisy=structure.filtered(patch.noisy)) for patch in exact]
    strips, scores = judging.scores(judges, structure)

    real, synthetic = [], []
    for pair in pairs:
        yield Progress(0, 1)
        real += holdout.hold_out([judging.filtered(pair, structure)], judging.edge)[0]
    for seed in range(max(round(count / ROUND), 1)):
        yield Progress(0, 1)
        with seeded(3 + seed):
            drawn = made_up(scenes, sources, ROUND, varied=True)
        synthetic += [replace(patch, noisy=structure.filtered(patch.noisy)) for patch in drawn]
    stacks = judging.strips([judging.filtered(patch, structure) for patch in evidence.stacks])
    return Dataset(structure, real, synthetic, strips, stacks, exact, judges[:4], spare[0], scores)
