"""Train a recipe on synthetic noise, resuming from a checkpoint if there is one."""

import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from napari_prdenoise.atomic import atomic_path, refuse_existing
from napari_prdenoise.inference.devices import choose_device
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.models import Model, Variant, load_model
from napari_prdenoise.networks.fusion import FusionNetwork
from napari_prdenoise.training.loop import Clock, fit
from napari_prdenoise.training.optimiser import Optimiser
from napari_prdenoise.training.recipes import RECIPES, Recipe
from napari_prdenoise.training.scenes import load_scenes
from napari_prdenoise.training.synthesis import batches
from napari_prdenoise.training.validation import psnr, validation_sets

CHECKPOINT_SECONDS = 120
WARM_UP_STEPS = 100
# Small crops learn faster; large ones at the end teach the network about distant context.
CROPS = (64, 96)
LARGE_CROPS_FROM = 0.7
BATCH_PIXELS = {"cpu": 75_000, "cuda": 600_000, "mps": 150_000}


def _starting_point(recipe: Recipe, start: str | None) -> Variant:
    if start is None:
        return Variant(FusionNetwork(recipe.sizes), {})
    base = load_model(start).variant(recipe.sizes.channels)
    if base is None or base.network.sizes != recipe.sizes:
        raise ValueError(f"'{start}' has other sizes than the recipe. Start from another model.")
    return copy.deepcopy(base)


def pretrain(
    name: str,
    data: Path,
    output: Path,
    *,
    seconds: float,
    start: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Job[Model]:
    """Train for `seconds` in all, counting what the checkpoint beside `output` has had."""
    if name not in RECIPES:
        raise ValueError(f"There is no recipe called '{name}'. Use one of {', '.join(RECIPES)}.")
    if not seconds > 0:
        raise ValueError("The training time must be more than zero.")
    refuse_existing(output, overwrite)
    recipe, target = RECIPES[name], choose_device(device)
    training, held_out = load_scenes(data, recipe.sizes.channels, target.where)
    sets = validation_sets(held_out, recipe.mixture)
    base = _starting_point(recipe, start)
    network, earlier = base.network.to(target.where), base.provenance
    optimiser, clock = Optimiser(network, target.precision), Clock(seconds, WARM_UP_STEPS)

    checkpoint = output.with_name(output.name + ".checkpoint")
    if checkpoint.exists():
        state = torch.load(checkpoint, target.where, weights_only=True)
        if state["recipe"] != name:
            raise ValueError(f"{checkpoint} belongs to '{state['recipe']}'. Choose another output.")
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        clock, earlier = Clock(**{**state["clock"], "budget": seconds}), state["earlier"]
    torch.manual_seed(1 + clock.steps + earlier.get("steps", 0))

    def save_checkpoint() -> None:
        state: dict[str, Any] = {"recipe": name, "clock": asdict(clock), "earlier": earlier}
        state |= {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
        with atomic_path(checkpoint, overwrite=True) as draft:
            torch.save(state, draft)

    def scores() -> dict[str, float]:
        return {key: round(psnr(network, pair), 2) for key, pair in sets.items()}

    pixels = BATCH_PIXELS[target.where.type]
    small, large = (batches(training, recipe.mixture, size, pixels // size**2) for size in CROPS)
    saved = clock.seconds
    for _ in fit(
        optimiser, lambda: next(small if clock.fraction < LARGE_CROPS_FROM else large), clock
    ):
        message = ""
        if clock.seconds - saved > CHECKPOINT_SECONDS:
            save_checkpoint()
            saved, message = clock.seconds, f"step {clock.steps}, validation PSNR {scores()}"
        yield Progress(clock.fraction * seconds, seconds, message)

    provenance: dict[str, Any] = {
        "recipe": name,
        "data": dict(training.sources),
        "training_seconds": round(clock.seconds, 1),
        "device": str(target),
        "threads": torch.get_num_threads(),
        "steps": clock.steps,
        "megapixels": round(clock.pixels / 1e6, 1),
        "validation_psnr": scores(),
        "started_from": earlier or None,
    }
    model = Model(output.stem, (Variant(network.cpu(), provenance),))
    model.save(output, overwrite=overwrite)
    checkpoint.unlink(missing_ok=True)
    return model
