"""The `prdenoise` command. Each subcommand imports what it needs, so that help appears at once."""

import atexit
import gc
import io
import logging
import sys
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from napari_prdenoise.cli import demo, denoise, doctor, export, finetune, measure, train
from napari_prdenoise.cli.common import console

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(denoise.denoise)
app.command()(finetune.finetune)
app.command()(measure.measure)
app.command()(export.export)
app.command()(train.train)
app.command()(doctor.doctor)
app.command()(demo.demo)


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
