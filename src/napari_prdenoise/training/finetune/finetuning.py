"""Adapts a model to the user's own pairs, within a time limit, and never for the worse."""

import copy
import math
import threading
from dataclasses import dataclass, replace
from numbers import Real
from time import perf_counter

import numpy as np
import torch

from napari_prdenoise.arrays import ImagePair
from napari_prdenoise.inference.backends.devices import TURN, Device, choose_device
from napari_prdenoise.inference.noise.metering import measure_planes, meter_for
from napari_prdenoise.inference.series.neighbours import BlockMeans
from napari_prdenoise.inference.tiles import replace_spikes
from napari_prdenoise.inference.treatment import find_noise
from napari_prdenoise.jobs import Job, holding
from napari_prdenoise.models.model import TUNING, Model, Variant, load_model
from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.settings import Settings
from napari_prdenoise.training.finetune.examples import examples
from napari_prdenoise.training.finetune.holdout import hold_out
from napari_prdenoise.training.finetune.patches import Patch
from napari_prdenoise.training.finetune.results import TuningProgress, TuningResult
from napari_prdenoise.training.finetune.selection import select_patches
from napari_prdenoise.training.loop import Clock, fit
from napari_prdenoise.training.optimiser import Optimiser

# A smaller gain on the held-out region, in dB, is often a loss on other images.
MARGIN = 0.15
VALIDATIONS, WARM_UP_STEPS = 10, 20
BATCH_PIXELS = {"cpu": 33_000, "cuda": 260_000, "mps": 66_000}
PATCHES_PER_SECOND, FEWEST_PATCHES, MOST_PATCHES = 1.2, 8, 128


@dataclass(frozen=True)
class HeldOutScores:
    """Held-out PSNR in dB, and what was done to the pairs."""

    noisy: float
    base: float
    tuned: float
    notes: list[str]

    @property
    def improved(self) -> bool:
        """Whether the tuned model beats the base by MARGIN."""
        return self.tuned >= self.base + MARGIN

    def __str__(self) -> str:
        scores = (
            f"Held-out PSNR: noisy {self.noisy:.2f}, base {self.base:.2f}, "
            f"tuned {self.tuned:.2f} dB."
        )
        verdict = (
            [] if self.improved else ["The base model is kept: tuning did not clearly beat it."]
        )
        return "\n".join([scores, *verdict, *self.notes])


def _denoised(strip: Patch, variant: Variant, device: Device) -> np.ndarray:
    """As `denoise` would: the noise is measured, by the variant's own meter if it has one."""
    noise = measure_planes(strip.noisy[None], meter_for(variant))
    x, around = noise.to_units(strip.noisy[None]), None
    if len(strip.counts):
        around = BlockMeans(noise.to_units(strip.neighbours)[None], strip.counts[None])
    replace_spikes(x, noise, around)
    x = x - find_noise(variant, device, x, noise, around)
    return x[0] * noise.unit[0, :, None, None] + noise.centre[0, :, None, None]


def _as_saved(network: Network) -> Network:
    """A copy in the memory layout that a file gives, so that the two round alike."""
    return copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]


def _psnr(strips: list[Patch], variant: Variant | None, device: Device) -> float:
    """The mean over strips. Each was cut from a patch whose noisy half spans about 1."""
    results = (_denoised(strip, variant, device) if variant else strip.noisy for strip in strips)
    errors = [np.nanmean(np.square(x - s.clean)) for x, s in zip(results, strips, strict=True)]
    return float(-10 * np.log10(np.maximum(errors, 1e-12)).mean())


def tune(
    pairs: dict[str, ImagePair],
    settings: Settings,
    seconds: float,
    stop: threading.Event | None = None,
) -> Job[TuningResult]:
    """Tune `settings.model` on named pairs, each a noisy image and its reference.

    The pairs are matched and cut into patches, and an edge of each is held out. That is scored
    VALIDATIONS times within `seconds`, and the best weights are returned if they beat the base.
    Setting `stop` ends with the best so far. Nothing is saved.
    """
    if not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise ValueError(f"The time must be a positive number of seconds, not {seconds!r}.")
    target = choose_device(settings.device)
    job = _tune(pairs, load_model(settings.model), settings.context, seconds, target, stop)
    return (yield from holding(TURN, job) if target.where.type == "mps" else job)


def _tune(
    pairs: dict[str, ImagePair],
    model: Model,
    context: str | int | None,
    seconds: float,
    target: Device,
    stop: threading.Event | None,
) -> Job[TuningResult]:
    started = perf_counter()
    count = int(np.clip(PATCHES_PER_SECOND * seconds, FEWEST_PATCHES, MOST_PATCHES))
    base, patches, notes = yield from select_patches(pairs, model, context, count)
    training, strips = hold_out(patches)
    base_psnr = _psnr(strips, base, target)
    best, tuned_psnr = base, -math.inf

    network = copy.deepcopy(base.network).to(target.where)
    objective, batches = examples(base, training, BATCH_PIXELS[target.where.type], target.where)
    optimiser = Optimiser(network, target.precision, objective)
    begun = perf_counter()
    clock = Clock(max(seconds - (begun - started), seconds / 2), WARM_UP_STEPS)
    yield TuningProgress(0, 1, psnr=base_psnr)
    validated = 0
    for loss in fit(optimiser, batches.__next__, clock):
        clock.seconds = perf_counter() - begun  # Validation comes out of the user's time too.
        stopping, psnr = stop is not None and stop.is_set(), None
        if stopping or int(clock.fraction * VALIDATIONS) > validated:
            validated = int(clock.fraction * VALIDATIONS)
            candidate = Variant(_as_saved(network), {"recipe": TUNING}, base.sigmas)
            psnr = _psnr(strips, candidate, target)
            if psnr > tuned_psnr:
                best, tuned_psnr = candidate, psnr
        yield TuningProgress(clock.fraction, 1, "Fine-tuning…", clock.seconds, loss, psnr)
        if stopping:
            break

    scores = HeldOutScores(_psnr(strips, None, target), base_psnr, tuned_psnr, notes)
    provenance = {
        "recipe": TUNING,
        "data": {"pairs": len(pairs)},
        "training_seconds": round(clock.seconds, 1),
        "device": str(target),
        "steps": clock.steps,
        "validation_psnr": {"noisy": scores.noisy, "base": scores.base, "tuned": scores.tuned},
        "started_from": base.provenance,
    }
    if scores.improved:
        model = Model(f"{model.name} tuned", (replace(best, provenance=provenance),))
    return TuningResult(replace(model, report=str(scores)), scores.improved)
