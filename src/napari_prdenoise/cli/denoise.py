"""`prdenoise denoise`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from napari_prdenoise.cli.common import (
    Axes,
    Context,
    DeviceName,
    ModelName,
    Noise,
    Overwrite,
    Spikes,
    console,
    with_bar,
)
from napari_prdenoise.settings import OutputFormat, Settings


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
    noise: Noise = None,
    spikes: Spikes = "remove",
    uncertainty: Annotated[
        bool, typer.Option("--uncertainty", help="Also write each pixel's expected error.")
    ] = False,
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

    settings = Settings(
        model, axes, strength, dtype, device, tile, context, noise or None, spikes, uncertainty
    )
    tasks, strays = list_tasks(inputs, output, kind, movie)
    if hint := movie_hint(tasks):
        console.print(f"Note: {hint} Each is denoised alone. To join them, pass --movie.")

    from napari_prdenoise.workflows.batch import denoise_files
    from napari_prdenoise.workflows.cluster import connect

    with connect(scheduler) if scheduler else nullcontext() as stream:
        summary = with_bar(denoise_files(tasks, settings, overwrite=overwrite, stream=stream))
    for path in strays:
        console.print(f"Skipped {path}: not an image.")
    for task in summary.companions:
        console.print(f"Skipped {task.source}: its planes are in another file's output.")
    for task, findings in summary.findings.items():
        console.print(f"{task.source}:", *findings.splitlines())
    for task, note in summary.notes.items():
        console.print(f"Note: {task.source}: {note}")
    for task, flag in summary.flags.items():
        console.print(f"Flagged: {task.source}:", *flag.splitlines())
    if any("fine-tune" in flag for flag in summary.flags.values()):
        console.print("To fine-tune, run 'prdenoise finetune FILE'. It needs no clean image.")
    for task, reason in summary.failed.items():
        console.print(f"Failed: {task.source}: {reason}")
    console.print(
        f"{len(summary.written)} written, {len(summary.finished_before)} already done, "
        f"{len(summary.failed)} failed."
        + f" {len(summary.flags)} flagged by the checks." * bool(summary.flags)
        + f" Output: {output}" * (len(summary.failed) < len(tasks))
    )
    if summary.failed:
        raise typer.Exit(1)
