"""`prdenoise train`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_prdenoise.cli.common import DeviceName, Overwrite, console, with_bar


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
    scores = with_bar(job, log=True).variants[0].provenance["validation_psnr"]
    console.print(f"Wrote {output}. Validation PSNR: {scores}")
