"""Decides what of a run is kept, and says why."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch

from napari_prdenoise.inference.backends.base import Device
from napari_prdenoise.inference.tuned.recognition import read_noise
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.models.model import TUNING, KnownNoise, Variant
from napari_prdenoise.training.finetune.dataset import Dataset
from napari_prdenoise.training.finetune.evidence.gathering import Evidence
from napari_prdenoise.training.finetune.judging.floors import Floors
from napari_prdenoise.training.finetune.judging.validation import calibrated, psnr
from napari_prdenoise.training.finetune.patches import evenly_spaced

# So many of the best checkpoints may try the floors, and so many images go into the record.
TRIES, MOST_IMAGES = 2, 12
# Weights halfway back to the base's do better on other specimens. They come first unless they
# score this many dB worse.
NEARLY = 0.12


@dataclass(frozen=True)
class Checkpoint:
    """Weights, and their held-out PSNR."""

    variant: Variant
    psnr: float


@torch.no_grad()
def _halfway(weights: Variant, base: Variant) -> Variant:
    """The mean of two networks' weights."""
    network = copy.deepcopy(weights.network)
    for own, first in zip(network.parameters(), base.network.parameters(), strict=True):
        own.lerp_(first, 0.5)
    return replace(weights, network=network)


def _whole(weights: Variant, evidence: Evidence, dataset: Dataset, for_stacks: bool) -> Variant:
    """The weights with all that goes into a file: the filter, the pattern, the noise and base."""
    base, structure = evidence.variant, dataset.structure
    images = evenly_spaced(evidence.images, MOST_IMAGES)
    readings = [x for image in images for x in read_noise(weights, structure, image)]
    sigmas, shares = [x.sigma for x in readings] or [0.0], [x.share for x in readings] or [0.0]
    noise = KnownNoise(
        structure.waves.round(5).tolist(),
        list(structure.block),
        [x.spectrum.astype(float).round(2).tolist() for x in readings] or [[0.0]],
        [min(sigmas), max(sigmas)],
        [min(shares), max(shares)],
        weights is not base,
        for_stacks,
    )
    pattern = None if evidence.pattern is None else torch.from_numpy(evidence.pattern)
    return Variant(weights.network, {"recipe": TUNING}, base.sigmas, pattern, noise, base)


def _serves_stacks(weights: Variant, base: Variant, dataset: Dataset, device: Device) -> bool:
    """Without a reference, no training had neighbours. So the weights must prove themselves."""
    strips = dataset.stack_strips
    return bool(strips) and psnr(strips, weights, device) > psnr(strips, base, device)


def decide(
    checkpoints: list[Checkpoint],
    evidence: Evidence,
    dataset: Dataset,
    margin: float,
    floors: Floors | None,
    device: Device,
) -> Job[tuple[Checkpoint | None, list[str]]]:
    """The best that does no harm, or None if that is the base, and sentences on what it holds.

    New weights must beat the base's by `margin`, and keep any `floors`. If none do, the base's
    weights still get the filter or the pattern, if there is one.
    """
    base, notes, broken = evidence.variant, [], ""
    ranked = sorted(checkpoints, key=lambda x: np.nan_to_num(-x.psnr, nan=np.inf))
    halfway = _halfway(ranked[0].variant, base)
    tempered = Checkpoint(halfway, psnr(dataset.strips, halfway, device))
    ranked.insert(0 if tempered.psnr > ranked[0].psnr - NEARLY else TRIES, tempered)
    options = [x for x in ranked[: TRIES + 1] if x.psnr >= dataset.scores.filtered + margin]
    if dataset.structure or evidence.pattern is not None:
        options.append(Checkpoint(base, dataset.scores.filtered))
    for option in options:
        yield Progress(1, 1)
        retrained = option.variant is not base
        stacks = retrained and (not floors or _serves_stacks(option.variant, base, dataset, device))
        weights = calibrated(option.variant, dataset.exact, device) if retrained else base
        whole = _whole(weights, evidence, dataset, stacks)
        if floors and (name := (yield from floors.broken_by(whole))):
            broken = name
            continue
        if dataset.structure:
            notes.append(f"It filters out {dataset.structure}.")
        if evidence.pattern is not None:
            height, width = evidence.pattern.shape[1:]
            notes.append(
                f"It takes the sensor's fixed pattern, of RMS {np.std(evidence.pattern):.3g}, off "
                f"images of {height} x {width} pixels. All the scores are after that."
            )
        if not retrained:
            notes.append(f"For the rest of the noise, it keeps the base's weights: {_why(broken)}.")
        elif not stacks and dataset.stack_strips:
            notes.append("With neighbouring planes the base's weights do better, and are used.")
        return replace(option, variant=whole), notes
    return None, [f"The base model is kept: {_why(broken)}."]


def _why(broken: str) -> str:
    if broken:
        return f"tuning would have harmed {broken} under this noise"
    return "tuning did not clearly beat it"
