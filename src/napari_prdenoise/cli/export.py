"""`prdenoise export`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_prdenoise.cli.common import Axes, ModelName, Noise, Overwrite, Spikes, console, with_bar
from napari_prdenoise.models.catalogue import model_files
from napari_prdenoise.settings import Settings


def export(
    sample: Annotated[Path, typer.Argument(help="A noisy image like those that it will denoise.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A .onnx file, or a bioimage.io .zip.")
    ],
    model: ModelName = "fusion",
    axes: Axes = None,
    noise: Noise = None,
    spikes: Spikes = "remove",
    overwrite: Overwrite = False,
) -> None:
    """Write a model for Fiji, QuPath, ilastik or onnxruntime.

    It denoises one plane at a time, with as many channels as the sample. Fiji needs deepImageJ.
    """
    from napari_prdenoise.export.job import check_destination, export_model, limits
    from napari_prdenoise.io.formats import open_images
    from napari_prdenoise.io.metadata import with_axes

    settings = Settings(model, axes, noise=noise or None, spikes=spikes)
    check_destination(output, [sample, *model_files(model)], overwrite)
    image = with_axes(open_images(sample)[0], axes).wrapped()
    warning = with_bar(export_model(output, image, settings, overwrite))
    console.print(f"Wrote {output}. {limits(image)} {warning}".strip())
