"""Fine-tuning for the widgets. It runs in workers, which is where torch is imported."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from skimage.draw import polygon2mask

from napari_prdenoise.arrays import ImagePair
from napari_prdenoise.arrays.regions import shape_of
from napari_prdenoise.jobs import Job
from napari_prdenoise.settings import Settings
from napari_prdenoise.training.finetune.results import TuningResult
from napari_prdenoise.widgets.common import Source
from napari_prdenoise.widgets.common.drawings import bounding_region
from napari_prdenoise.workflows.finetune import tune_and_keep


class LayerPair(NamedTuple):
    """Any `outlines`, in (y, x), limit the region in every plane."""

    noisy: Source
    clean: Source
    outlines: Sequence[np.ndarray] = ()


def _pair(layers: LayerPair) -> ImagePair:
    pair = ImagePair.of(layers.noisy.data, layers.clean.data, layers.noisy.header().axes)
    if not layers.outlines:
        return pair
    vertices = np.vstack(layers.outlines)
    region, relative = bounding_region(pair.region, pair.axes, vertices)
    size = [shape_of(region)[pair.axes.index(letter)] for letter in "YX"]
    masks = [polygon2mask(size, outline + relative[0] - vertices[0]) for outline in layers.outlines]
    return replace(pair, region=region, mask=np.any(masks, 0))


def tune_layers(
    layers: list[LayerPair], settings: Settings, name: str, seconds: float, stop: threading.Event
) -> Job[TuningResult]:
    """Fine-tune on pairs of layers, and keep the model under `name` if it beats its base."""
    pairs = {f"{i}. {pair.noisy.name}": _pair(pair) for i, pair in enumerate(layers, 1)}
    return (yield from tune_and_keep(pairs, settings, name, seconds, stop))
