"""A long job is a generator: it yields its progress and returns its result."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")


class Progress(NamedTuple):
    done: float
    total: float
    message: str = ""
    detail: object = None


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


def part_of(job: Job[T], before: float, size: float, total: float, message: str = "") -> Job[T]:
    """Report a job as the part of a larger one that starts at `before`."""
    with closing(job):
        while True:
            try:
                step = next(job)
            except StopIteration as end:
                return end.value
            done = before + size * step.done / step.total
            yield Progress(done, total, message or step.message, step.detail)
