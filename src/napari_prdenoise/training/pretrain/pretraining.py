"""Train a recipe on synthetic noise, resuming from a checkpoint if there is one."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from napari_prdenoise.inference.backends.base import Device
from napari_prdenoise.inference.backends.devices import choose_device
from napari_prdenoise.io.atomic import atomic_path, refuse_existing
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.models.model import Model, Variant
from napari_prdenoise.models.networks.architectures import build
from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.training import losses
from napari_prdenoise.training.loop import Clock, fit
from napari_prdenoise.training.optimiser import Batch, GraphOptimiser, Optimiser
from napari_prdenoise.training.pretrain.recipes import RECIPES, Stage
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes, load_scenes
from napari_prdenoise.training.pretrain.validation import accuracy, psnr, validation_sets
from napari_prdenoise.training.pretrain.warm_start import warm_start

CHECKPOINT_SECONDS = 300
WARM_UP_STEPS = 100
LARGE_CROPS_FROM = 0.7
BATCH_PIXELS = {"cpu": 75_000, "cuda": 600_000, "mps": 150_000}


# A GPU makes many times the mixture at once, in about the time that it takes to make it once.
POOL_COPIES = {"cpu": 1, "cuda": 10, "mps": 1}


def _to(batch: Batch, device: Device) -> Batch:
    return tuple(x.to(device.where) for x in batch)


@dataclass
class _Run:
    """`finished` has a report for each finished stage; `resumed` is the state of the next one."""

    name: str
    network: Network
    device: Device
    scenes: Scenes
    sets: dict[str, Batch]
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
        kind = self.device.where.type
        make = GraphOptimiser if kind == "cuda" else Optimiser
        optimiser = make(self.network, self.device.precision, stage.loss)
        clock = Clock(seconds, WARM_UP_STEPS, stage.rate)
        if self.resumed:
            optimiser.load_state_dict(self.resumed["optimiser"])
            clock, self.resumed = Clock(**{**self.resumed["clock"], "budget": seconds}), {}
        torch.manual_seed(1 + clock.steps + len(self.finished) + self.earlier.get("steps", 0))
        small, large = (
            [
                feed.batches(self.scenes, feed.crops[i], BATCH_PIXELS[kind], POOL_COPIES[kind])
                for feed in stage.feeds
            ]
            for i in range(2)
        )

        def next_batch() -> Batch:
            self.network.train(stage.normalising and not self.earlier)
            feeds = small if clock.fraction < LARGE_CROPS_FROM else large
            return _to(sum(map(next, feeds), ()), self.device)

        saved = clock.seconds
        for _ in fit(optimiser, next_batch, clock):
            message = ""
            if clock.seconds - saved > CHECKPOINT_SECONDS:
                self.save(clock, optimiser)
                saved = clock.seconds
                message = f"{stage.name} step {clock.steps}, validation PSNR {self.scores()}"
            yield Progress(clock.fraction, 1, message)
        report = {"stage": stage.name, "seconds": round(clock.seconds, 1), "steps": clock.steps}
        report |= {"rate": round(stage.rate, 3)}
        report |= {"megapixels": round(clock.pixels / 1e6, 1), "validation_psnr": self.scores()}
        if stage.loss is losses.classification:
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
    stage: str | None = None,
    rate: float = 1.0,
    device: str = "auto",
    overwrite: bool = False,
) -> Job[Model]:
    """Train for `seconds` in all, counting what the checkpoint beside `output` has had.

    `start` is a model to begin with. `stage` names the only one to run; after a recipe's own
    result, that is by default its longest. `rate` multiplies the learning rates.
    """
    if name not in RECIPES:
        raise ValueError(f"There is no recipe called '{name}'. Use one of {', '.join(RECIPES)}.")
    if not (seconds > 0 and rate > 0):
        raise ValueError("The training time and the rate must be more than zero.")
    refuse_existing(output, overwrite)
    recipe, target = RECIPES[name], choose_device(device)
    stages = {each.name: each for each in recipe.stages}
    if stage is not None and stage not in stages:
        raise ValueError(f"'{name}' has no stage '{stage}'. Use one of {', '.join(stages)}.")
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

    if stage is None and run.earlier.get("recipe") == name:
        stage = max(recipe.stages, key=lambda each: each.share).name
    done = 0.0
    for index, each in enumerate([replace(stages[stage], share=1)] if stage else recipe.stages):
        budget = each.share * seconds
        if index == len(run.finished):
            yield from part_of(
                run.train(replace(each, rate=each.rate * rate), budget), done, budget, seconds
            )
        done += budget

    # Rounding to half precision halves the file, and is finer than what the networks compute in.
    for weights in network.cpu().parameters():
        weights.data = weights.data.half().float()
    model = Model(output.stem, (Variant(network, run.provenance(), recipe.sigmas),))
    model.save(output, overwrite=overwrite)
    checkpoint.unlink(missing_ok=True)
    return model
