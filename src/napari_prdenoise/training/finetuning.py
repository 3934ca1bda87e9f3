"""Adapts a model to the user's own pairs, within a time limit, and never for the worse."""

import copy
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from napari_prdenoise.catalogue import free_path
from napari_prdenoise.inference.axes import is_rgb
from napari_prdenoise.inference.devices import Device, choose_device
from napari_prdenoise.inference.plan import choose_variant
from napari_prdenoise.inference.runner import predict_noise
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.models import Model, Variant, load_model
from napari_prdenoise.quality.planes import Pair
from napari_prdenoise.training.crops import crop_batches, hold_out
from napari_prdenoise.training.loop import Clock, fit
from napari_prdenoise.training.optimiser import Optimiser
from napari_prdenoise.training.pairs import Misfit, Patch, prepare, spread

# A smaller gain on the held-out region, in dB, is often a loss on other images.
MARGIN = 0.15
VALIDATIONS, WARM_UP_STEPS = 10, 20
BATCH_PIXELS = {"cpu": 33_000, "cuda": 260_000, "mps": 66_000}
PATCHES_PER_SECOND, FEWEST_PATCHES, MOST_PATCHES = 1.2, 8, 128


class Point(NamedTuple):
    """One step, for plotting. `psnr` is the held-out score, on the steps that measure it."""

    seconds: float
    loss: float
    psnr: float | None


@dataclass(frozen=True)
class Outcome:
    """Held-out PSNR in dB, and what was done to the pairs."""

    noisy: float
    base: float
    tuned: float
    notes: list[str]

    @property
    def improved(self) -> bool:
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


def _psnr(strips: list[Patch], variant: Variant | None, device: Device) -> float:
    """The mean over strips. Each was cut from a patch whose noisy half spans 1."""
    scores = []
    for strip in strips:
        noise = (
            0
            if variant is None
            else predict_noise(variant, device, 256 * strip.noisy[None])[0] / 256
        )
        error = np.nanmean(np.square(strip.noisy - noise - strip.clean))
        scores.append(-10 * math.log10(max(error, 1e-12)))
    return float(np.mean(scores))


def _variant_for(model: Model, pairs: Sequence[Pair]) -> Variant:
    """Colour, if most of the pairs call for it and all of them allow it."""
    chosen = [choose_variant(model, pair.first, pair.axes) for pair in spread(pairs, 5)]
    rgb = all(is_rgb(pair.first, pair.axes) for pair in pairs)
    variant = max(chosen, key=chosen.count) if rgb else model.variant(1)
    if variant is None:
        raise ValueError(f"'{model.name}' is a colour model, but not every pair is RGB.")
    return variant


def _gather(
    pairs: dict[str, Pair], channels: int, seconds: float
) -> Job[tuple[list[Patch], list[str]]]:
    """A bounded sample of the pairs, so that preparing them takes a small share of the time."""
    count = int(np.clip(PATCHES_PER_SECOND * seconds, FEWEST_PATCHES, MOST_PATCHES))
    patches: list[Patch] = []
    names, notes = spread(list(pairs), count), []
    for name in names:
        job = prepare(pairs[name], name, count // len(names))
        try:
            found, note = yield from part_of(job, 0, 0, seconds, f"Matching {name}…")
        except Misfit as error:
            if name == names[-1] and not patches:
                raise
            found, note = [], f"{error} The pair was left out."
        for patch in found:
            patches += [patch[i : i + channels] for i in range(0, len(patch.noisy), channels)]
        notes.append(note)
    if len(names) < len(pairs):
        notes.append(f"{len(names)} of the {len(pairs)} pairs were used; a longer time uses more.")
    return patches, notes


def tune(
    pairs: dict[str, Pair],
    model: Any = "fusion",
    *,
    seconds: float = 30,
    device: str = "auto",
    stop: threading.Event | None = None,
) -> Job[tuple[Model, Outcome]]:
    """Each pair is a noisy image and its reference. Setting `stop` ends with the best so far."""
    if not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise ValueError(f"The time must be a positive number of seconds, not {seconds!r}.")
    started, target, model = perf_counter(), choose_device(device), load_model(model)
    base = best = _variant_for(model, list(pairs.values()))
    patches, notes = yield from _gather(pairs, base.channels, seconds)
    training, strips = hold_out(patches)
    base_psnr = _psnr(strips, base, target)
    tuned_psnr = -math.inf

    network = copy.deepcopy(base.network).to(target.where)
    optimiser = Optimiser(network, target.precision)
    batches = crop_batches(training, BATCH_PIXELS[target.where.type], target.where)
    begun = perf_counter()
    clock = Clock(max(seconds - (begun - started), seconds / 2), WARM_UP_STEPS)
    yield Progress(0, 1, "", Point(0, math.nan, base_psnr))
    validated = 0
    for loss in fit(optimiser, batches.__next__, clock):
        clock.seconds = perf_counter() - begun  # Validation comes out of the user's time too.
        stopping, psnr = stop is not None and stop.is_set(), None
        if stopping or int(clock.fraction * VALIDATIONS) > validated:
            validated = int(clock.fraction * VALIDATIONS)
            candidate = Variant(copy.deepcopy(network).cpu(), {})
            psnr = _psnr(strips, candidate, target)
            if psnr > tuned_psnr:
                best, tuned_psnr = candidate, psnr
        yield Progress(clock.fraction, 1, "Fine-tuning…", Point(clock.seconds, loss, psnr))
        if stopping:
            break

    outcome = Outcome(_psnr(strips, None, target), base_psnr, tuned_psnr, notes)
    provenance = {
        "recipe": "fine-tuning",
        "data": {"pairs": len(pairs)},
        "training_seconds": round(clock.seconds, 1),
        "device": str(target),
        "steps": clock.steps,
        "validation_psnr": {"noisy": outcome.noisy, "base": outcome.base, "tuned": outcome.tuned},
        "started_from": base.provenance,
    }
    if not outcome.improved:
        return model, outcome
    return Model(f"{model.name} tuned", (Variant(best.network, provenance),)), outcome


def keep(model: Model, name: str) -> Model:
    """Save a model among the user's, never over another, and return it under the name it got."""
    path = free_path(name)
    model.save(path)
    return Model(path.stem, model.variants)
