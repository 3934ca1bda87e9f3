"""A before/after picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_prdenoise.io.atomic import atomic_path

GAP, CAPTION = 8, 28


def write_snapshot(
    path: Path,
    panes: Sequence[tuple[str, np.ndarray]],
    limits: Sequence[float],
    overwrite: bool = False,
) -> None:
    """Write captioned gray or RGB planes side by side, all with the same contrast limits."""
    if path.suffix.lower() != ".png":
        raise ValueError(f"The picture is a PNG, so its name must end in .png, not {path.name}.")
    height, width = panes[0][1].shape[:2]
    zoom = max(1, 384 // width)
    height, width = height * zoom, width * zoom
    sheet = Image.new("RGB", (len(panes) * (width + GAP) - GAP, height + CAPTION))
    low, high = limits
    for index, (caption, plane) in enumerate(panes):
        shown = np.nan_to_num((plane.astype(np.float64) - low) / (high - low)).clip(0, 1)
        pixels = Image.fromarray((255 * shown).round().astype(np.uint8))
        pane = Image.new("RGB", (width, height + CAPTION))
        pane.paste(pixels.resize((width, height), Image.Resampling.NEAREST), (0, CAPTION))
        ImageDraw.Draw(pane).text((4, 5), caption, font=ImageFont.load_default(15))
        sheet.paste(pane, (index * (width + GAP), 0))
    with atomic_path(path, overwrite=overwrite) as draft:
        sheet.save(draft)
