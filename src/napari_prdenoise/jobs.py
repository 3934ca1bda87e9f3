"""A long job is a generator: it yields its progress and returns its result."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    """How far a job has come. A job with more to report yields a subclass."""

    done: float
    total: float
    message: str = ""


Job: TypeAlias = Generator[Progress, None, T]


def drain(job: Job[T], report: Callable[[Progress], object] | None = None) -> T:
    """Run a job to its end."""
    with closing(job):
        while True:
            try:
                step = next(job)
            except StopIteration as end:
                return end.value
            if report is not None:
                report(step)


def drain_to(job: Job[T], progress: Callable[[float, float], object] | None) -> T:
    """Run a job to its end, with a callback of the kind that the public functions take."""
    return drain(job, None if progress is None else lambda step: progress(step.done, step.total))


def part_of(job: Job[T], before: float, size: float, total: float, message: str = "") -> Job[T]:
    """Report a job as the part of a larger one that starts at `before`."""
    with closing(job):
        while True:
            try:
                step = next(job)
            except StopIteration as end:
                return end.value
            done = before + size * step.done / step.total
            yield replace(step, done=done, total=total, message=message or step.message)


def begun(job: Job[T]) -> Job[T]:
    """Start a short job in a thread now. What comes back waits for its result, or for its error."""
    thread = ThreadPoolExecutor(1, "prdenoise-ahead")
    future = thread.submit(drain, job)
    thread.shutdown(wait=False)

    def waiting() -> Job[T]:
        while wait([future], 0.1).not_done:
            yield Progress(0, 1)
        return future.result()

    return waiting()


def holding(lock: AbstractContextManager[Any], job: Job[T]) -> Job[T]:
    """Run each step of a job with a lock held."""
    with closing(job):
        while True:
            try:
                with lock:
                    step = next(job)
            except StopIteration as end:
                return end.value
            yield step
