"""The Batch widget's work: the command's workflow, reported file by file."""

import threading
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from napari_prdenoise.io.formats import open_images
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.settings import Settings
from napari_prdenoise.workflows.denoise import describe
from napari_prdenoise.workflows.tasks import Task, list_tasks, movie_hint

if TYPE_CHECKING:
    from napari_prdenoise.workflows.batch import BatchSummary

# A batch that was cancelled may still be finishing a file when it is resumed.
_TURN = threading.Lock()


class State(StrEnum):
    """How far a file is. The values are the words in the list."""

    WAITING = "Waiting"
    RUNNING = "Running"
    DONE = "Done"
    DONE_BEFORE = "Already done"
    FLAGGED = "Flagged"
    SKIPPED = "Skipped"
    FAILED = "Failed"

    @property
    def has_result(self) -> bool:
        """Whether the file's result is written, as a flagged one's is."""
        return self in (State.DONE, State.DONE_BEFORE, State.FLAGGED)


class Row(NamedTuple):
    """An entry of the list. One that is no image has no `task`."""

    path: Path
    task: Task | None
    state: State
    details: str


class Request(NamedTuple):
    """Which files to denoise, and where to."""

    source: Path
    output: Path
    kind: str | None
    movie: bool


class Listing(NamedTuple):
    """The images in the order of their turns, and then the other files. `hint` tells of a movie."""

    rows: list[Row]
    hint: str


@dataclass(frozen=True, kw_only=True)
class Listed(Progress):
    """The batch is about to start on these files."""

    listing: Listing


@dataclass(frozen=True, kw_only=True)
class Changed(Progress):
    """The row with this index has a new state."""

    index: int
    row: Row


def _waiting(task: Task) -> Row:
    frames = f"With {len(task.files) - 1:,} more files, to" if task.movie else "To"
    return Row(task.source, task, State.WAITING, f"{frames} {task.output.name}")


def list_files(request: Request) -> Job[Listing]:
    """What a request would denoise."""
    yield Progress(0, 1, "Listing the files…")
    tasks, strays = list_tasks([request.source], request.output, request.kind, request.movie)
    others = (Row(path, None, State.SKIPPED, "Not an image.") for path in strays)
    return Listing([*map(_waiting, tasks), *others], movie_hint(tasks))


def _outcome(task: Task, summary: "BatchSummary") -> tuple[State, str]:
    """That of the task that ended last."""
    if task in summary.failed:
        return State.FAILED, summary.failed[task].replace("pass --overwrite", "tick Overwrite")
    if task in summary.findings:
        state, details = State.DONE, f"{summary.findings[task]}\n{summary.notes.get(task, '')}"
    elif task in summary.finished_before[-1:]:
        images = open_images(task.output)
        state, details = State.DONE_BEFORE, describe(images[0].header.provenance)
    else:
        return State.SKIPPED, "Its planes are in another file's result."
    flag = summary.flags.get(task, "")
    return State.FLAGGED if flag else state, f"{flag}\n{details}".strip()


def denoise_rows(request: Request, settings: Settings, overwrite: bool) -> Job[None]:
    """Denoise what the request lists, and keep what an earlier run has finished."""
    rows, _ = listing = yield from list_files(request)
    yield Listed(0, 1, "Starting…", listing=listing)
    from napari_prdenoise.workflows.batch import NextTask, denoise_files

    tasks = [row.task for row in rows if row.task]

    def change(index: int, step: Progress, state: State, details: str) -> Changed:
        row = rows[index]._replace(state=state, details=details)
        return Changed(step.done, step.total, step.message, index=index, row=row)

    index = -1
    with _TURN, closing(denoise_files(tasks, settings, overwrite=overwrite)) as job:
        for step in job:
            if not isinstance(step, NextTask):
                yield step
                continue
            summary = step.summary
            if index >= 0:
                yield change(index, step, *_outcome(tasks[index], summary))
            index += 1
            yield change(index, step, State.RUNNING, rows[index].details)
    yield change(index, Progress(1, 1), *_outcome(tasks[index], summary))
