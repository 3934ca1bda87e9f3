"""`prdenoise measure`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_prdenoise.cli.common import Axes, Overwrite, with_bar


def measure(
    images: Annotated[list[Path], typer.Argument(help="Denoised images.")],
    reference: Annotated[
        Path | None, typer.Option("--reference", "-r", help="A cleaner image.")
    ] = None,
    noisy: Annotated[Path | None, typer.Option(help="The image that they were made from.")] = None,
    labels: Annotated[
        Path | None, typer.Option(help="A label image: sum the intensity in each of its regions.")
    ] = None,
    axes: Axes = None,
    data_range: Annotated[float | None, typer.Option(help="The peak for PSNR and SSIM.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Also write the figures to this file.")] = None,
    methods: Annotated[
        bool, typer.Option("--methods", help="Also print a paragraph for a methods section.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Score images, or check them against their source.

    Give a reference, a source or both. With neither, the second of two images is the reference.
    """
    from napari_prdenoise.io.atomic import refuse_existing, refuse_unwritable
    from napari_prdenoise.io.inputs import Inputs
    from napari_prdenoise.io.tables import write_csv
    from napari_prdenoise.workflows.measure import measure_files

    if labels and (reference or not noisy):
        raise ValueError("With --labels, give the source with --noisy, and no reference.")
    if reference is None and noisy is None:
        if len(images) != 2:
            raise ValueError("Give a cleaner image with --reference, or the source with --noisy.")
        reference = images.pop()
    if csv:
        Inputs(filter(None, [*images, noisy, reference, labels])).refuse(csv)
        refuse_existing(csv, overwrite)
        refuse_unwritable(csv)
    reports = with_bar(measure_files(images, noisy, reference, labels, axes, data_range))
    for report in reports:
        print(report.as_text())
    if methods:
        print("", *dict.fromkeys(x for r in reports for x in r.methods.values()), sep="\n")
    if csv:
        write_csv(csv, [row for report in reports for row in report.as_rows()], overwrite)
