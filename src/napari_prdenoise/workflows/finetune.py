"""Tuning a model, and keeping it among the user's. torch loads once a job runs."""

import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_prdenoise.io.atomic import refuse_existing, refuse_unwritable
from napari_prdenoise.io.inputs import Inputs
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.models import catalogue
from napari_prdenoise.settings import Settings
from napari_prdenoise.training.finetune.data import TuningData
from napari_prdenoise.training.finetune.results import TuningResult


def check_destination(output: Path | None, inputs: Iterable[Path], overwrite: bool) -> None:
    """Raise ValueError unless a model can be written to `output`, or else among the user's."""
    if output is not None:
        Inputs(inputs).refuse(output)
        refuse_existing(output, overwrite)
    refuse_unwritable(output or catalogue.free_path("model"))


def spare_folders() -> list[Path]:
    """Where a model goes that cannot go where it should."""
    return [Path.home(), Path(tempfile.gettempdir())]


def _save_elsewhere(result: TuningResult, name: str, error: OSError) -> OSError:
    """The error, with where the model is now."""
    for folder in spare_folders():
        with suppress(OSError):
            path = catalogue.free_path(name, folder=folder)
            result.model.save(path)
            return OSError(f"{error}. It was written to {path} instead")
    return error


def keep(result: TuningResult, name: str | None) -> TuningResult:
    """Save a model that beat its base among the user's, never over another.

    It comes back under the name that it got. If that fails, it is written to a spare folder, and
    `save_error` says so, so that the time spent on tuning is not lost.
    """
    if not result.improved:
        return result
    name = name or result.model.name
    try:
        path = catalogue.free_path(name)
        result.model.save(path)
    except OSError as error:
        return replace(result, save_error=_save_elsewhere(result, name, error))
    return replace(result, model=replace(result.model, name=path.stem))


def tune_and_keep(
    data: TuningData,
    settings: Settings,
    name: str | None,
    seconds: float,
    stop: threading.Event | None = None,
) -> Job[TuningResult]:
    """Tune `settings.model` on the data, and `keep` the result."""
    from napari_prdenoise.training.finetune.finetuning import tune

    return keep((yield from tune(data, settings, seconds, stop)), name)


def import_model(path: Path) -> Job[str]:
    """Copy a model file, once it has proved to be one, among the user's. Gives its new name."""
    from napari_prdenoise.models.model import load_model

    yield Progress(0, 1)
    load_model(path)
    target = catalogue.free_path(path.stem)
    catalogue.copy_model(path, target)
    return target.stem
