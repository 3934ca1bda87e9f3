"""The `prdenoise` command. Each subcommand imports what it needs, so that help appears at once."""

import atexit
import gc
import io
import itertools
import logging
import os
import sys
import warnings
from contextlib import nullcontext
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import rich.progress
import typer
from rich.console import Console

from napari_prdenoise.jobs import Job, Progress, T, drain
from napari_prdenoise.models.catalogue import BUNDLED, model_files
from napari_prdenoise.settings import TUNING_SECONDS, OutputFormat, Settings

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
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
DeviceName = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs, but never inputs.")]


def _with_bar(job: Job[T], log: bool = False) -> T:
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


def _show_version(asked: bool) -> None:
    if asked:
        print(f"napari-prdenoise {version('napari-prdenoise')}")
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Denoise microscopy images and photographs."""


@app.command()
def denoise(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            help="Folders, or files: TIFF, OME-Zarr, CZI, ND2, LIF, DV, MRC, DM3/DM4, HDF5, "
            "Imaris, LSM, STK, SVS, QPTIFF, PNG, JPEG or BMP."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="A file, or a folder.")],
    model: ModelName = "fusion",
    strength: Annotated[float, typer.Option(help="From 0 (no change) to 1.")] = 1.0,
    axes: Axes = None,
    context: Context = "auto",
    noise: Annotated[
        list[float] | None,
        typer.Option(help="Its RMS, in place of the measured one. Repeat it for each channel."),
    ] = None,
    spikes: Annotated[
        str, typer.Option(help="remove or keep hot pixels and cosmic rays.")
    ] = "remove",
    dtype: Annotated[str | None, typer.Option(help="Such as uint16. [default: float32]")] = None,
    kind: Annotated[
        OutputFormat | None, typer.Option("--format", help="For a folder's outputs.")
    ] = None,
    device: DeviceName = "auto",
    tile: Annotated[int | None, typer.Option(help="The largest tile side, in pixels.")] = None,
    movie: Annotated[bool, typer.Option("--movie", help="Join numbered files as frames.")] = False,
    scheduler: Annotated[str | None, typer.Option(help="A dask scheduler's address.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Denoise files or folders. Run it again to resume an interrupted batch."""
    from napari_prdenoise.workflows.tasks import list_tasks, movie_hint

    settings = Settings(model, axes, strength, dtype, device, tile, context, noise or None, spikes)
    tasks, strays = list_tasks(inputs, output, kind, movie)
    if hint := movie_hint(tasks):
        console.print(f"Note: {hint} Each is denoised alone. To join them, pass --movie.")

    from napari_prdenoise.workflows.batch import denoise_files
    from napari_prdenoise.workflows.cluster import connect

    with connect(scheduler) if scheduler else nullcontext() as stream:
        summary = _with_bar(denoise_files(tasks, settings, overwrite=overwrite, stream=stream))
    for path in strays:
        console.print(f"Skipped {path}: not an image.")
    for task in summary.companions:
        console.print(f"Skipped {task.source}: its planes are in another file's output.")
    for task, findings in summary.findings.items():
        console.print(f"{task.source}:", *findings.splitlines())
    for task, note in summary.notes.items():
        console.print(f"Note: {task.source}: {note}")
    for task, reason in summary.failed.items():
        console.print(f"Failed: {task.source}: {reason}")
    console.print(
        f"{len(summary.written)} written, {len(summary.finished_before)} already done, "
        f"{len(summary.failed)} failed." + f" Output: {output}" * (len(summary.failed) < len(tasks))
    )
    if summary.failed:
        raise typer.Exit(1)


@app.command()
def finetune(
    noisy: Annotated[Path, typer.Argument(help="A noisy image, or a folder of them.")],
    clean: Annotated[Path, typer.Argument(help="Its reference, or a folder with the same names.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write it here.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="What to call the tuned model.")] = None,
    model: ModelName = "fusion",
    seconds: Annotated[float, typer.Option(help="How long to spend.")] = TUNING_SECONDS,
    axes: Axes = None,
    context: Context = "auto",
    device: DeviceName = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Adapt a model to your own pairs, and save it among your models."""
    from napari_prdenoise.workflows.finetune import check_destination, keep
    from napari_prdenoise.workflows.pairing import open_pairs, paired_paths

    inputs = [*itertools.chain(*paired_paths(noisy, clean)), *model_files(model)]
    check_destination(output, inputs, overwrite)
    with open_pairs(noisy, clean, axes) as pairs:
        from napari_prdenoise.training.finetune.finetuning import tune

        settings = Settings(model, axes, device=device, context=context)
        result = _with_bar(tune(pairs, settings, seconds))
    print(result.model.report)
    result = keep(result, name or (output or noisy.resolve()).stem)
    if result.save_error:
        console.print(f"The model could not be saved among yours: {result.save_error}.")
    elif result.improved:
        print(f'Saved among your models. Use it with: --model "{result.model.name}"')
    else:
        print(f'Nothing was saved among your models. Go on with: --model "{model}"')
    if output:
        result.model.save(output, overwrite=overwrite)
        print(f"Wrote {output}" + ("" if result.improved else ", which holds the base model."))
    elif result.save_error:
        raise typer.Exit(2)


@app.command()
def measure(
    images: Annotated[list[Path], typer.Argument(help="Denoised images.")],
    reference: Annotated[
        Path | None, typer.Option("--reference", "-r", help="A cleaner image.")
    ] = None,
    noisy: Annotated[Path | None, typer.Option(help="The image that they were made from.")] = None,
    axes: Axes = None,
    data_range: Annotated[float | None, typer.Option(help="The peak for PSNR and SSIM.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Also write the figures to this file.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Score images against a reference, their source, or both.

    With neither option, the second of two images is the reference.
    """
    from napari_prdenoise.io.atomic import refuse_existing, refuse_unwritable
    from napari_prdenoise.io.inputs import Inputs
    from napari_prdenoise.io.tables import write_csv
    from napari_prdenoise.workflows.measure import measure_files

    if reference is None and noisy is None:
        if len(images) != 2:
            raise ValueError("Give a cleaner image with --reference, or the source with --noisy.")
        reference = images.pop()
    if csv:
        Inputs(filter(None, [*images, noisy, reference])).refuse(csv)
        refuse_existing(csv, overwrite)
        refuse_unwritable(csv)
    reports = _with_bar(measure_files(images, noisy, reference, axes, data_range))
    for report in reports:
        print(report.as_text())
    if csv:
        write_csv(csv, [row for report in reports for row in report.as_rows()], overwrite)


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(help="A bundled file's name, such as fusion-gray.")],
    data: Annotated[Path, typer.Option(help="The folder of clean training images.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .safetensors file to write.")],
    minutes: Annotated[float, typer.Option(help="Training time, over all resumptions.")] = 60,
    start: Annotated[str | None, typer.Option(help="A model to continue from.")] = None,
    stage: Annotated[str | None, typer.Option(help="Run only this stage of the recipe.")] = None,
    rate: Annotated[float, typer.Option(help="Multiplies the learning rates.")] = 1.0,
    device: DeviceName = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Train a model on synthetic noise. Run it again to resume from the last checkpoint."""
    from napari_prdenoise.training.pretrain.pretraining import pretrain

    job = pretrain(
        recipe,
        data,
        output,
        seconds=60 * minutes,
        start=start,
        stage=stage,
        rate=rate,
        device=device,
        overwrite=overwrite,
    )
    scores = _with_bar(job, log=True).variants[0].provenance["validation_psnr"]
    console.print(f"Wrote {output}. Validation PSNR: {scores}")


@app.command()
def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a picture; open no window.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Open napari with a sample denoised. With no screen, write a before/after picture."""
    screen = sys.platform != "linux" or os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")
    if screen and output is None:
        if find_spec("napari") is None:
            raise ValueError('The window needs napari: pip install "napari[pyqt6]"')
        from napari_prdenoise.widgets.demo import show_demo

        return show_demo()

    from napari_prdenoise import api, samples
    from napari_prdenoise.io.snapshot import write_snapshot

    if output is None:
        names = (Path(f"before-after{-n or ''}.png") for n in itertools.count())
        output = next(name for name in names if overwrite or not name.exists())
    _, (noisy, look, _) = samples.camera()
    panes = [("Simulated noise", noisy), ("Denoised", api.denoise(noisy))]
    write_snapshot(output, panes, look["contrast_limits"], overwrite)
    console.print(f"Wrote {output}")


def main() -> None:
    """Run the command. A refused request prints one line, and exits with status 2."""
    atexit.register(gc.freeze)  # Collecting torch's objects at exit is slow.
    # A damaged file is reported once, by us.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    warnings.showwarning = lambda message, *_, **__: console.print(f"Warning: {message}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Redirected on Windows, it is not UTF-8.
    try:
        app()
    except (ValueError, OSError) as error:
        console.print(f"Error: {error}")
        sys.exit(2)
