"""Works through a batch, in which one bad file does not stop the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from napari_prdenoise.arrays.dtypes import result_dtype
from napari_prdenoise.inference.backends.devices import choose_device
from napari_prdenoise.inference.chunks import denoise_chunks
from napari_prdenoise.io.formats import companions
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.models.model import load_model
from napari_prdenoise.settings import Settings
from napari_prdenoise.workflows.save import Stream, denoise_file, is_finished
from napari_prdenoise.workflows.tasks import Task, signature


@dataclass
class Report:
    written: list[Task] = field(default_factory=list)
    finished_before: list[Task] = field(default_factory=list)
    companions: list[Task] = field(default_factory=list)
    failed: dict[Task, str] = field(default_factory=dict)


def _identity(path: Path) -> object:
    """The same for any name of a file, even where case is ignored. Some disks number no files."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def denoise_files(
    tasks: Sequence[Task],
    settings: Settings,
    *,
    overwrite: bool = False,
    stream: Stream = denoise_chunks,
) -> Job[Report]:
    """Outputs that an earlier run finished are kept, so running again resumes a batch."""
    choose_device(settings.device)
    result_dtype(np.dtype("uint8"), settings.dtype)
    settings = replace(settings, model=load_model(settings.model))
    sources = {_identity(task.source) for task in tasks}
    # File size stands in for work, so that the time left is known without opening any file.
    weights = [1 + signature(task.source)["bytes"] for task in tasks]
    report, done, total = Report(), 0, sum(weights)
    covered: set[Path] = set()
    for task, weight in zip(tasks, weights, strict=True):
        try:
            if task.output.exists() and _identity(task.output) in sources:
                raise ValueError(f"{task.output} is an input. Choose another output.")
            if task.source.resolve() in covered:
                report.companions.append(task)
            elif not overwrite and is_finished(task, settings):
                report.finished_before.append(task)
                covered |= companions(task.source)
            elif task.output.exists() and not overwrite:
                raise ValueError(
                    f"{task.output} already exists, and was not made from this file with this "
                    "version and these settings. Choose another output, or pass --overwrite."
                )
            else:
                job = denoise_file(task, settings, overwrite=overwrite, stream=stream)
                yield from part_of(job, done, weight, total, task.source.name)
                report.written.append(task)
                covered |= companions(task.source)
                done, weight = done + weight, 0
        except Exception as error:
            report.failed[task] = str(error) or type(error).__name__
        total -= weight
    return report
