"""The options and the progress bar that the subcommands share."""

from typing import Annotated

import rich.progress
import typer
from rich.console import Console

from napari_prdenoise.jobs import Job, Progress, T, drain
from napari_prdenoise.models.catalogue import BUNDLED

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

Axes = Annotated[
    str | None,
    typer.Option(help="Letters in the array's order, such as TZCYX, in place of the file's."),
]
Context = Annotated[
    str | None,
    typer.Option(
        help="The axis of neighbouring planes: auto, a letter or none.",
        callback=lambda text: None if text.lower() == "none" else text,
    ),
]
ModelName = Annotated[str, typer.Option(help=f"{', '.join(BUNDLED)}, or a name or file of yours.")]
Noise = Annotated[
    list[float] | None,
    typer.Option(help="The noise's RMS, if you know it. Repeat the option for each channel."),
]
Spikes = Annotated[str, typer.Option(help="remove or keep hot pixels and cosmic rays.")]
DeviceName = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs, but never inputs.")]


def with_bar(job: Job[T], log: bool = False) -> T:
    """Run a job. Its messages label the bar, or are printed above it."""
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
    )
    shown = console.is_terminal
    with rich.progress.Progress(
        *columns, console=console, transient=True, disable=not shown
    ) as bar:
        task = bar.add_task("", total=None)

        def report(step: Progress) -> None:
            label = "" if log else step.message
            bar.update(task, completed=step.done, total=step.total, description=label)
            if log and step.message:
                console.print(step.message)

        return drain(job, report)
