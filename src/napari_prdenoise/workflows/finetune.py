"""Tuning a model, and keeping it among the user's. torch loads once a job runs."""

import threading
from dataclasses import replace
from pathlib import Path

from napari_prdenoise.arrays import ImagePair
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.models import catalogue
from napari_prdenoise.settings import Settings
from napari_prdenoise.training.finetune.results import TuningResult


def keep(result: TuningResult, name: str | None) -> TuningResult:
    """Save a model that beat its base among the user's, never over another.

    It comes back under the name that it got. A failure to save is returned as `save_error`, and
    not raised, so that the time spent on tuning is not lost.
    """
    if not result.improved:
        return result
    try:
        path = catalogue.free_path(name or result.model.name)
        result.model.save(path)
    except OSError as error:
        return replace(result, save_error=error)
    return replace(result, model=replace(result.model, name=path.stem))


def tune_and_keep(
    pairs: dict[str, ImagePair],
    settings: Settings,
    name: str | None,
    seconds: float,
    stop: threading.Event | None = None,
) -> Job[TuningResult]:
    """Tune `settings.model` on the named pairs, and `keep` the result."""
    from napari_prdenoise.training.finetune.finetuning import tune

    return keep((yield from tune(pairs, settings, seconds, stop)), name)


def import_model(path: Path) -> Job[str]:
    """Copy a model file, once it has proved to be one, among the user's. Gives its new name."""
    from napari_prdenoise.models.model import load_model

    yield Progress(0, 1)
    load_model(path)
    target = catalogue.free_path(path.stem)
    catalogue.copy_model(path, target)
    return target.stem
