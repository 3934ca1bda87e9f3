"""Works through a batch, in which one bad file does not stop the rest."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_prdenoise.arrays.dtypes import result_dtype
from napari_prdenoise.inference.backends.devices import choose_device
from napari_prdenoise.io.atomic import clear_drafts
from napari_prdenoise.io.formats import format_of, read_headers
from napari_prdenoise.io.inputs import Inputs
from napari_prdenoise.io.metadata import FileImage, with_axes
from napari_prdenoise.io.stamps import identity, signature, watch
from napari_prdenoise.jobs import Job, Progress, begun, drain, part_of
from napari_prdenoise.models.model import load_model
from napari_prdenoise.settings import Settings
from napari_prdenoise.workflows.denoise import (
    MAP_OF,
    SPIKE_COUNT,
    Destination,
    describe,
    plan_image,
)
from napari_prdenoise.workflows.flags import FLAGS, checking, flags_in
from napari_prdenoise.workflows.save import Output, Stream, map_path, save
from napari_prdenoise.workflows.tasks import Task, is_folder

# While one of these devices denoises a file, the processor opens and measures the next.
PLANNED_AHEAD = {"cuda", "mps"}


@dataclass
class BatchSummary:
    """What became of each task.

    `companions` are files whose planes another's output holds. `findings` says what was measured
    and decided for each file that was written, and `notes` what was unusual in reading one.
    `flags` has what the checks found wrong with an output, whichever run wrote it.
    """

    written: list[Task] = field(default_factory=list)
    finished_before: list[Task] = field(default_factory=list)
    companions: list[Task] = field(default_factory=list)
    findings: dict[Task, str] = field(default_factory=dict)
    flags: dict[Task, str] = field(default_factory=dict)
    failed: dict[Task, str] = field(default_factory=dict)
    notes: dict[Task, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class NextTask(Progress):
    """Yielded as each task is taken up. `summary` then holds all those before it."""

    summary: BatchSummary


def _companions(task: Task) -> set[Path]:
    """The other files whose planes are in a task's output."""
    if task.movie:
        return {path.resolve() for path in task.files[1:]}
    return format_of(task.source).companions(task.source)


def _weight(task: Task) -> int:
    """File size stands in for work, so that the time left is known without opening any file."""
    with suppress(OSError):
        if not is_folder(task.source):
            return 1 + signature(task.source, task.files[1:])["bytes"]
    return 1


def _outputs(images: list[FileImage], task: Task, settings: Settings) -> Job[list[Output]]:
    source = signature(task.source, _companions(task))
    picture, outputs = format_of(task.output).is_picture, []
    for image in (with_axes(image, settings.axes) for image in images):
        to = Destination(picture=picture, calibrated=image.header.has_calibration_function)
        plan = yield from plan_image(image.wrapped(), settings, to)
        outputs.append(Output.of(image, plan, {"source": source}))
    return outputs


def _is_result_of(path: Path, task: Task, settings: Settings) -> bool:
    """Whether a file was made from this very source, with these settings on any device."""
    try:
        found = [header.provenance for header in read_headers(path)]
    except ValueError:
        return False
    images = task.open()
    wanted = [output.header.provenance for output in drain(_outputs(images, task, settings))]
    ignored = dict.fromkeys(["device", SPIKE_COUNT, FLAGS])
    if settings.noise is None:  # As measured, it can differ in its last digit between processors.
        ignored["noise"] = None
    if path != task.output:
        ignored[MAP_OF] = None
    return [record | ignored for record in found] == [record | ignored for record in wanted]


def _is_finished(task: Task, paths: list[Path], settings: Settings) -> bool:
    """Whether a task's files are all there. One that is not its own is refused."""
    for path in paths:
        if path.exists() and not _is_result_of(path, task, settings):
            raise ValueError(
                f"{path} already exists, and was not made from this file with this "
                "version and these settings. Choose another output, or pass --overwrite."
            )
    return all(path.exists() for path in paths)


class _Planned(NamedTuple):
    """A task's outputs, what raises if its source has changed since, and a note on reading it."""

    outputs: list[Output]
    check: Callable[[], None]
    note: str


def _plan_file(task: Task, settings: Settings) -> Job[_Planned]:
    images = task.open()
    check = watch(task.source, _companions(task))
    outputs = yield from _outputs(images, task, settings)
    notes = [task.movie.note if task.movie else "", *(header.note for _, header in images)]
    return _Planned(outputs, check, " ".join(dict.fromkeys(filter(None, notes))))


def _denoise_file(
    task: Task, planning: Job[_Planned], overwrite: bool, stream: Stream | None
) -> Job[tuple[str, str, str]]:
    """Gives what was measured and decided, any note on how the file was read, and any flag."""
    outputs, check, note = yield from planning
    stream = checking(outputs, stream)
    yield from save(task.output, outputs, overwrite=overwrite, stream=stream, check=check)
    headers = [output.header for output in outputs]
    return describe(headers[0].provenance), note, flags_in(headers)


def denoise_files(
    tasks: Sequence[Task],
    settings: Settings,
    *,
    overwrite: bool = False,
    stream: Stream | None = None,
) -> Job[BatchSummary]:
    """Outputs that an earlier run finished are kept, so running again resumes a batch."""
    overlapping = choose_device(settings.device).where.type in PLANNED_AHEAD
    result_dtype(np.dtype("uint8"), settings.dtype)
    settings = replace(settings, model=load_model(settings.model))
    inputs, weights = Inputs(path for task in tasks for path in task.files), [*map(_weight, tasks)]
    summary, done, left = BatchSummary(), 0, sum(weights)
    covered: set[Path] = set()  # Files whose planes are in another's output.
    made: set[object] = set()  # The identities of the outputs so far.
    ahead: dict[Task, Job[_Planned]] = {}
    for task, weight, following in zip_longest(tasks, weights, tasks[1:]):
        planning = ahead.pop(task, None) or _plan_file(task, settings)
        # Tasks that were skipped or failed took no time, so they leave the total.
        total, left = done + left, left - weight
        yield NextTask(done, total, task.source.name, summary=summary)
        try:
            paths = [task.output, *([map_path(task.output)] if settings.uncertainty else [])]
            for path in paths:
                inputs.refuse(path)
                clear_drafts(path)
                if path.exists() and identity(path) in made:
                    raise ValueError(f"{path} is another input's result. Rename one of them.")
            if task.source.is_file() and task.source.resolve() in covered:
                summary.companions.append(task)
                continue
            if not overwrite and _is_finished(task, paths, settings):
                flag = flags_in(read_headers(task.output))
                summary.finished_before.append(task)
            else:
                # A result that only lacks its map is made again, as it was.
                replacing = overwrite or any(path.exists() for path in paths)
                if overlapping and following and (overwrite or not following.output.exists()):
                    ahead[following] = begun(_plan_file(following, settings))
                job = _denoise_file(task, planning, replacing, stream)
                summary.findings[task], note, flag = yield from part_of(
                    job, done, weight, total, task.source.name
                )
                if note:
                    summary.notes[task] = note
                summary.written.append(task)
                done += weight
            if flag:
                summary.flags[task] = flag
            covered |= _companions(task)
            made.update(map(identity, paths))
        except Exception as error:
            summary.failed[task] = str(error) or type(error).__name__
    return summary
