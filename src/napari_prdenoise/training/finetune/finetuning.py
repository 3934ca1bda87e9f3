"""Adapts a model to the user's noise, within a time limit, and never for the worse."""

import copy
import itertools
import math
import threading
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from time import perf_counter

import numpy as np
import torch

from napari_prdenoise.inference.backends.base import TURN, Device
from napari_prdenoise.inference.backends.devices import choose_device
from napari_prdenoise.jobs import Job, holding, part_of
from napari_prdenoise.models.model import TUNING, Model, Variant, load_model
from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.settings import Settings
from napari_prdenoise.training.finetune.data import TuningData
from napari_prdenoise.training.finetune.dataset import Dataset, prepare
from napari_prdenoise.training.finetune.evidence.gathering import gather
from napari_prdenoise.training.finetune.examples import examples
from napari_prdenoise.training.finetune.judging.floors import Floors
from napari_prdenoise.training.finetune.judging.validation import psnr
from napari_prdenoise.training.finetune.judging.verdict import Checkpoint, decide
from napari_prdenoise.training.finetune.results import TuningProgress, TuningResult
from napari_prdenoise.training.loop import Clock, fit
from napari_prdenoise.training.optimiser import Batch, Optimiser

# A smaller gain on the held-out region, in dB, is often a loss on other images. Made-up scenes are
# like those that were trained on, which flatters the weights, so they must gain more there.
MARGIN, MADE_UP_MARGIN = 0.15, 1.0
VALIDATIONS, WARM_UP_STEPS = 10, 20
# Between validations, training sees this many times their pixels, or they would take its time.
PIXELS_BETWEEN = 1.5
BATCH_PIXELS = {"cpu": 21_000, "cuda": 260_000, "mps": 66_000}
PATCHES_PER_SECOND, FEWEST_PATCHES, MOST_PATCHES = 1.2, 8, 128
# So many real batches go with each made-up one: of the user's pairs, and of a stack's own planes.
PAIR_BATCHES, FRAME_BATCHES = 3, 1
# This share of the time is left for the verdict.
SPARE = 0.04


def _as_saved(network: Network) -> Network:
    """A copy in the memory layout that a file gives, so that the two round alike."""
    network = copy.deepcopy(network).requires_grad_(True)
    return network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]


def _in_turn(
    network: Network, made_up: Iterator[Batch], real: list[Iterator[Batch]]
) -> Iterator[Batch]:
    """The uncertainty head learns only from made-up pairs: a reference's noise is no error."""
    for feed in itertools.cycle([*real, made_up]):
        if head := getattr(network, "uncertainty", None):
            head.requires_grad_(feed is made_up)
        yield next(feed)


def _optimiser(
    base: Variant, dataset: Dataset, real_batches: int, device: Device
) -> tuple[Optimiser, Iterator[Batch]]:
    network, pixels = copy.deepcopy(base.network).to(device.where), BATCH_PIXELS[device.where.type]
    objective, made_up = examples(base, dataset.made_up, pixels, device.where)
    real = [examples(base, dataset.real, pixels, device.where)[1]] if dataset.real else []
    batches = _in_turn(network, made_up, real * real_batches)
    return Optimiser(network, device.precision, objective), batches


@torch.no_grad()
def _base_loss(base: Variant, dataset: Dataset) -> float:
    """Where the plot of the loss starts: before any filter, as that of the held-out score does."""
    cpu = torch.device("cpu")
    objective, batches = examples(base, dataset.unfiltered, BATCH_PIXELS[cpu.type], cpu)
    return float(objective(base.network, *next(batches)))


def tune(
    data: TuningData, settings: Settings, seconds: float, stop: threading.Event | None = None
) -> Job[TuningResult]:
    """Tune `settings.model` on the user's pairs, or on noisy images alone.

    Part of the evidence is held out, and is scored up to VALIDATIONS times in `seconds`. The best
    weights are returned if they beat the base. Setting `stop` ends with the best so far. Nothing
    is saved.
    """
    if not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise ValueError(f"The time must be a positive number of seconds, not {seconds!r}.")
    target = choose_device(settings.device)
    job = _tune(data, settings, seconds, target, stop)
    return (yield from holding(TURN, job) if target.where.type == "mps" else job)


def _tune(
    data: TuningData,
    settings: Settings,
    seconds: float,
    target: Device,
    stop: threading.Event | None,
) -> Job[TuningResult]:
    started, model = perf_counter(), load_model(settings.model)
    count = int(np.clip(PATCHES_PER_SECOND * seconds, FEWEST_PATCHES, MOST_PATCHES))
    evidence = yield from gather(data, model, settings.context, count)
    preparing = prepare(evidence, count * (1 if data.pairs else 3), MARGIN, target)
    base, dataset = evidence.variant, (yield from part_of(preparing, 0, 0, 1, "Making examples…"))

    real_batches = PAIR_BATCHES if data.pairs else FRAME_BATCHES
    optimiser, batches = _optimiser(base, dataset, real_batches, target)
    begun = perf_counter()
    clock = Clock(max((1 - SPARE) * seconds - (begun - started), seconds / 2), WARM_UP_STEPS)
    yield TuningProgress(0, 1, loss=_base_loss(base, dataset), psnr=dataset.scores.base)
    checkpoints, validated, seen = [], 0, 0
    cost = PIXELS_BETWEEN * sum(strip.noisy[0].size for strip in dataset.strips)
    for loss in fit(optimiser, batches.__next__, clock):
        clock.seconds = perf_counter() - begun  # Validation comes out of the user's time too.
        stopping, score = stop is not None and stop.is_set(), None
        stage = int(clock.fraction * VALIDATIONS)
        if stopping or clock.fraction == 1 or (stage > validated and clock.pixels >= seen + cost):
            validated, seen = stage, clock.pixels
            weights = Variant(_as_saved(optimiser.network), {"recipe": TUNING}, base.sigmas)
            score = psnr(dataset.strips, weights, target)
            checkpoints.append(Checkpoint(weights, score))
        yield TuningProgress(clock.fraction, 1, "Fine-tuning…", clock.seconds, loss, score)
        if stopping:
            break

    floors = None if data.pairs else Floors(dataset.source, base, settings.device)
    margin = MARGIN if dataset.real else MADE_UP_MARGIN
    deciding = decide(checkpoints, evidence, dataset, margin, floors, target)
    kept, notes = yield from part_of(deciding, 1, 0, 1, "Checking for harm…")
    tuned = kept.psnr if kept else max(checkpoint.psnr for checkpoint in checkpoints)
    scores = {"noisy": dataset.scores.noisy, "base": dataset.scores.base, "tuned": tuned}
    if kept:
        provenance = {
            "recipe": TUNING,
            "data": data.record,
            "training_seconds": round(clock.seconds, 1),
            "device": str(target),
            "steps": clock.steps,
            "validation_psnr": scores,
            "started_from": base.provenance,
        }
        model = Model(f"{model.name} tuned", (replace(kept.variant, provenance=provenance),))
    figures = ", ".join(f"{name} {score:.2f}" for name, score in scores.items())
    lines = [f"Held-out PSNR: {figures} dB.", *notes, *evidence.notes]
    if not dataset.real:
        lines.append("The scores are of made-up scenes, under held-out pixels of that noise.")
    report = "\n".join(lines)
    return TuningResult(replace(model, report=report), bool(kept), empty=tuple(evidence.empty))
