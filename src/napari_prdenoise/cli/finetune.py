"""`prdenoise finetune`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_prdenoise.cli.common import (
    Axes,
    Context,
    DeviceName,
    ModelName,
    Overwrite,
    console,
    with_bar,
)
from napari_prdenoise.models.catalogue import model_files
from napari_prdenoise.settings import TUNING_SECONDS, Settings


def finetune(
    noisy: Annotated[Path, typer.Argument(help="A noisy image, or a folder of them.")],
    clean: Annotated[
        Path | None,
        typer.Argument(help="Its reference, or a folder with the same names, if you have one."),
    ] = None,
    blank: Annotated[
        Path | None,
        typer.Option(help="In place of a reference: dark frames, or an image of an empty field."),
    ] = None,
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
    """Adapt a model to your own noise, and save it among your models."""
    from napari_prdenoise.workflows.finetune import check_destination, keep
    from napari_prdenoise.workflows.pairing import open_data, tuning_files

    inputs = [*tuning_files(noisy, clean, blank), *model_files(model)]
    check_destination(output, inputs, overwrite)
    data = open_data(noisy, clean, blank, axes)
    from napari_prdenoise.training.finetune.finetuning import tune

    settings = Settings(model, axes, device=device, context=context)
    result = with_bar(tune(data, settings, seconds))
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
