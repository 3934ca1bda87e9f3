"""Works through a batch, in which one bad file does not stop the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from napari_prdenoise.arrays.dtypes import result_dtype
from napari_prdenoise.inference.backends.devices import choose_device
from napari_prdenoise.io.formats import format_of, open_images
from napari_prdenoise.io.metadata import FileImage, with_axes
from napari_prdenoise.jobs import Job, drain, part_of
from napari_prdenoise.models.model import load_model
from napari_prdenoise.settings import Settings
from napari_prdenoise.workflows.denoise import Destination, plan_image
from napari_prdenoise.workflows.save import Output, Stream, save
from napari_prdenoise.workflows.tasks import Task, signature


@dataclass
class BatchSummary:
    """What became of each task. `companions` are files whose planes another's output holds."""

    written: list[Task] = field(default_factory=list)
    finished_before: list[Task] = field(default_factory=list)
    companions: list[Task] = field(default_factory=list)
    failed: dict[Task, str] = field(default_factory=dict)


def _identity(path: Path) -> object:
    """The same for any name of a file, even where case is ignored. Some disks number no files."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _outputs(images: list[FileImage], task: Task, settings: Settings) -> Job[list[Output]]:
    source, picture, outputs = signature(task.source), format_of(task.output).is_picture, []
    for image in (with_axes(image, settings.axes) for image in images):
        to = Destination(picture=picture, calibrated=image.header.has_calibration_function)
        plan = yield from plan_image(image.wrapped(), settings, to)
        outputs.append(Output.of(image, plan, {"source": source}))
    return outputs


def _is_finished(task: Task, settings: Settings) -> bool:
    """Whether the output holds this very source, denoised with these settings on any device."""
    try:
        with open_images(task.output) as images:
            found = [image.header.provenance for image in images]
    except ValueError:
        return False
    with open_images(task.source) as images:
        wanted = [output.header.provenance for output in drain(_outputs(images, task, settings))]
    return [r | {"device": None} for r in found] == [r | {"device": None} for r in wanted]


def _denoise_file(
    task: Task, settings: Settings, overwrite: bool, stream: Stream | None
) -> Job[None]:
    with open_images(task.source) as images:
        outputs = yield from _outputs(images, task, settings)
        yield from save(task.output, outputs, overwrite=overwrite, stream=stream)


def denoise_files(
    tasks: Sequence[Task],
    settings: Settings,
    *,
    overwrite: bool = False,
    stream: Stream | None = None,
) -> Job[BatchSummary]:
    """Outputs that an earlier run finished are kept, so running again resumes a batch."""
    choose_device(settings.device)
    result_dtype(np.dtype("uint8"), settings.dtype)
    settings = replace(settings, model=load_model(settings.model))
    sources = {_identity(task.source) for task in tasks}
    # File size stands in for work, so that the time left is known without opening any file.
    weights = [1 + signature(task.source)["bytes"] for task in tasks]
    summary, done, total = BatchSummary(), 0, sum(weights)
    covered: set[Path] = set()
    for task, weight in zip(tasks, weights, strict=True):
        try:
            if task.output.exists() and _identity(task.output) in sources:
                raise ValueError(f"{task.output} is an input. Choose another output.")
            if task.source.resolve() in covered:
                summary.companions.append(task)
            elif not overwrite and _is_finished(task, settings):
                summary.finished_before.append(task)
                covered |= format_of(task.source).companions(task.source)
            elif task.output.exists() and not overwrite:
                raise ValueError(
                    f"{task.output} already exists, and was not made from this file with this "
                    "version and these settings. Choose another output, or pass --overwrite."
                )
            else:
                job = _denoise_file(task, settings, overwrite, stream)
                yield from part_of(job, done, weight, total, task.source.name)
                summary.written.append(task)
                covered |= format_of(task.source).companions(task.source)
                done, weight = done + weight, 0
        except Exception as error:
            summary.failed[task] = str(error) or type(error).__name__
        total -= weight
    return summary
