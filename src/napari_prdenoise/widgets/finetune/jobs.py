"""Fine-tuning for the widgets. It runs in workers, which is where torch is imported."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from skimage.draw import polygon2mask

from napari_prdenoise.arrays.pairs import Pair
from napari_prdenoise.arrays.regions import shape_of
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.models import catalogue
from napari_prdenoise.settings import Settings
from napari_prdenoise.widgets.common.drawings import bounding_region
from napari_prdenoise.widgets.common.layers import Source
from napari_prdenoise.widgets.denoise.jobs import Result, denoise_layers

if TYPE_CHECKING:
    from napari_prdenoise.models.model import Model

SECONDS = 30


class LayerPair(NamedTuple):
    """Any `outlines`, in (y, x), limit the region in every plane."""

    noisy: Source
    clean: Source
    outlines: Sequence[np.ndarray] = ()


class Tuned(NamedTuple):
    """`model` is the base model if that was not beaten. `unsaved` says why saving failed."""

    model: "Model"
    improved: bool
    unsaved: str = ""


def _pair(layers: LayerPair, axes: str | None) -> Pair:
    pair = Pair.of(layers.noisy.data, layers.clean.data, layers.noisy.header(axes).axes)
    if not layers.outlines:
        return pair
    vertices = np.vstack(layers.outlines)
    region, relative = bounding_region(pair.region, pair.axes, vertices)
    size = [shape_of(region)[pair.axes.index(letter)] for letter in "YX"]
    masks = [polygon2mask(size, outline + relative[0] - vertices[0]) for outline in layers.outlines]
    return replace(pair, region=region, mask=np.any(masks, 0))


def tune_layers(
    layers: Sequence[LayerPair],
    settings: Settings,
    name: str,
    seconds: float,
    stop: threading.Event | None = None,
) -> Job[Tuned]:
    from napari_prdenoise.training.finetune.finetuning import keep, tune

    pairs = {f"{i}. {x.noisy.name}": _pair(x, settings.axes) for i, x in enumerate(layers, 1)}
    model, outcome = yield from tune(
        pairs,
        settings.model,
        context=settings.context,
        seconds=seconds,
        device=settings.device,
        stop=stop,
    )
    unsaved = ""
    try:
        model = keep(model, name) if outcome.improved else model
    except OSError as error:
        unsaved = f"The model could not be saved: {error}"
    return Tuned(replace(model, report=str(outcome)), outcome.improved, unsaved)


def tune_and_denoise(
    sources: Sequence[Source], clean: Source, stores: Sequence[Path | None], settings: Settings
) -> Job[tuple[list[Result], Tuned]]:
    [source] = sources
    tuning = tune_layers([LayerPair(source, clean)], settings, f"{source.name} tuned", SECONDS)
    tuned = yield from part_of(tuning, 0, 9, 10, "Fine-tuning…")
    denoising = denoise_layers(sources, stores, replace(settings, model=tuned.model))
    return (yield from part_of(denoising, 9, 1, 10, "Denoising…")), tuned


def import_model(path: Path) -> Job[str]:
    """Copy a model file, once it has proved to be one, among the user's models."""
    from napari_prdenoise.models.model import load_model

    yield Progress(0, 1)
    load_model(path)
    target = catalogue.free_path(path.stem)
    catalogue.copy_model(path, target)
    return target.stem
