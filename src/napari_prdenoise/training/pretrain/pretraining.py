"""Train a recipe on synthetic noise, resuming from a checkpoint if there is one."""

from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from napari_prdenoise.inference.backends.devices import Device, choose_device
from napari_prdenoise.io.atomic import atomic_path, refuse_existing
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.models.model import Model, Variant
from napari_prdenoise.models.networks.architectures import build
from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.training import losses
from napari_prdenoise.training.loop import Clock, fit
from napari_prdenoise.training.optimiser import Optimiser
from napari_prdenoise.training.pretrain.evening import evened
from napari_prdenoise.training.pretrain.recipes import RECIPES, Stage
from napari_prdenoise.training.pretrain.synthesis.planes import Pair, batches
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes, load_scenes
from napari_prdenoise.training.pretrain.validation import accuracy, psnr, validation_sets
from napari_prdenoise.training.pretrain.warm_start import warm_start

CHECKPOINT_SECONDS = 120
WARM_UP_STEPS = 100
LARGE_CROPS_FROM = 0.7
BATCH_PIXELS = {"cpu": 75_000, "cuda": 600_000, "mps": 150_000}


def _to(pair: Pair, device: Device) -> Pair:
    return pair[0].to(device.where), pair[1].to(device.where)


@dataclass
class _Run:
    """`finished` has a report for each finished stage; `resumed` is the state of the next one."""

    name: str
    network: Network
    device: Device
    scenes: Scenes
    sets: dict[str, Pair]
    checkpoint: Path
    earlier: dict[str, Any]
    finished: list[dict[str, Any]] = field(default_factory=list)
    resumed: dict[str, Any] = field(default_factory=dict)

    def scores(self) -> dict[str, float]:
        self.network.eval()
        return {key: round(psnr(self.network, pair), 2) for key, pair in self.sets.items()}

    def save(self, clock: Clock, optimiser: Optimiser) -> None:
        state = {"recipe": self.name, "earlier": self.earlier, "finished": self.finished}
        state |= {"network": self.network.state_dict(), "optimiser": optimiser.state_dict()}
        with atomic_path(self.checkpoint, overwrite=True) as draft:
            torch.save(state | {"clock": asdict(clock)}, draft)

    def resume(self) -> None:
        state = torch.load(self.checkpoint, self.device.where, weights_only=True)
        if state["recipe"] != self.name:
            raise ValueError(
                f"{self.checkpoint} belongs to '{state['recipe']}'. Choose another output."
            )
        self.network.load_state_dict(state["network"])
        self.earlier, self.finished, self.resumed = state["earlier"], state["finished"], state

    def train(self, stage: Stage, seconds: float) -> Job[None]:
        recipe = RECIPES[self.name]
        optimiser = Optimiser(self.network, self.device.precision, stage.objective)
        clock = Clock(seconds, WARM_UP_STEPS, stage.rate)
        if self.resumed:
            optimiser.load_state_dict(self.resumed["optimiser"])
            clock, self.resumed = Clock(**{**self.resumed["clock"], "budget": seconds}), {}
        torch.manual_seed(1 + clock.steps + len(self.finished) + self.earlier.get("steps", 0))
        pixels = int(BATCH_PIXELS[self.device.where.type] * recipe.batch)
        small, large = (
            batches(partial(recipe.pool, self.scenes, size), max(pixels // size**2, 1))
            for size in recipe.crops
        )

        def next_batch() -> Pair:
            self.network.train(stage.normalising and not self.earlier)
            return _to(next(small if clock.fraction < LARGE_CROPS_FROM else large), self.device)

        saved = clock.seconds
        for _ in fit(optimiser, next_batch, clock):
            message = ""
            if clock.seconds - saved > CHECKPOINT_SECONDS:
                self.save(clock, optimiser)
                saved = clock.seconds
                message = f"{stage.name} step {clock.steps}, validation PSNR {self.scores()}"
            yield Progress(clock.fraction, 1, message)
        report = {"stage": stage.name, "seconds": round(clock.seconds, 1), "steps": clock.steps}
        report |= {"megapixels": round(clock.pixels / 1e6, 1), "validation_psnr": self.scores()}
        if stage.objective is losses.classification:
            report["accuracy"] = accuracy(self.network, next(iter(self.sets.values())))  # type: ignore[arg-type]
        self.finished.append(report)

    def provenance(self) -> dict[str, Any]:
        def total(key: str) -> float:
            return round(sum(report[key] for report in self.finished), 1)

        return {
            "recipe": self.name,
            "data": dict(self.scenes.sources),
            "training_seconds": total("seconds"),
            "device": str(self.device),
            "threads": torch.get_num_threads(),
            "steps": total("steps"),
            "megapixels": total("megapixels"),
            "validation_psnr": self.finished[-1]["validation_psnr"],
            "stages": self.finished,
            "started_from": self.earlier or None,
        }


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
    # MPS cannot draw Poisson noise.
    synthesis = torch.device("cpu") if target.where.type == "mps" else target.where
    training, held_out = load_scenes(data, recipe.sizes.channels, synthesis)
    sets = {key: _to(pair, target) for key, pair in validation_sets(held_out, recipe).items()}
    network = build(recipe.sizes)
    earlier = {} if start is None else warm_start(network, start)
    checkpoint = output.with_name(output.name + ".checkpoint")
    run = _Run(name, network.to(target.where), target, training, sets, checkpoint, earlier)
    if checkpoint.exists():
        run.resume()

    # To go on with a recipe's own result is to go on with its last stage.
    again = run.earlier.get("recipe") == name
    done, stages = 0.0, [replace(recipe.stages[-1], share=1)] if again else recipe.stages
    with evened(network.junctions() if recipe.even else []):  # type: ignore[operator]
        for index, stage in enumerate(stages):
            budget = stage.share * seconds
            if index == len(run.finished):
                yield from part_of(run.train(stage, budget), done, budget, seconds)
            done += budget

    # Rounding to half precision halves the file, and is finer than what the networks compute in.
    for weights in network.cpu().parameters():
        weights.data = weights.data.half().float()
    model = Model(output.stem, (Variant(network, run.provenance(), recipe.sigmas),))
    model.save(output, overwrite=overwrite)
    checkpoint.unlink(missing_ok=True)
    return model
