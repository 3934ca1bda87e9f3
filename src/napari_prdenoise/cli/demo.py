"""`prdenoise demo`."""

import itertools
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from napari_prdenoise.cli.common import Overwrite, console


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
    _, (noisy, _, _) = samples.tissue()
    panes = [("Simulated noise", noisy), ("Denoised", api.denoise(noisy))]
    write_snapshot(output, panes, (0, 255), overwrite)
    console.print(f"Wrote {output}")
