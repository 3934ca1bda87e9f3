"""Opens a file as layers: one for each channel of each series.

This is not offered to napari as a reader. With two readers for one suffix, `viewer.open` raises.
"""

import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_prdenoise.io.formats import open_images
from napari_prdenoise.io.metadata import FileImage
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.widgets.common.layers import CHANNELS_KEY
from napari_prdenoise.widgets.common.sources.in_files import Cut
from napari_prdenoise.widgets.common.sources.viewable import (
    layer_options,
    shown_header,
    shown_pixels,
)

# napari slows down with every layer. More channels than there are colours get a slider.
MOST_SERIES = 12
COLOURS = {
    "00FF00": "green",
    "FF00FF": "magenta",
    "00FFFF": "cyan",
    "FFFF00": "yellow",
    "FF0000": "red",
    "0000FF": "blue",
    "FFFFFF": "gray",
}

LayerData = tuple[Any, dict[str, Any], str]


def _colormap(colours: tuple[str, ...], fallback: str) -> str:
    colour = colours[0].upper() if colours and colours[0].strip("0") else fallback
    return COLOURS.get(colour, f"#{colour}")


def _layers(image: FileImage, path: Path, name: str, visible: bool) -> list[LayerData]:
    header = shown_header(image.header)
    data = shown_pixels(image, header.axes, path)
    if "S" in header.axes or not 1 < header.length("C") <= len(COLOURS):
        whole = layer_options(data, header, path) | {"name": name, "visible": visible}
        return [(data, whole, "image")]
    axis, layers, group = header.axes.index("C"), [], uuid.uuid4().hex
    for i, fallback in zip(range(header.length("C")), COLOURS, strict=False):
        own, pixels = Cut(header, None, (axis,)).part({axis: i}), data[*[slice(None)] * axis, i]
        options = layer_options(pixels, own, path)
        options["metadata"][CHANNELS_KEY] = group
        options |= {
            "name": f"{name} {''.join(own.channel_names) or f'channel {i + 1}'}",
            "visible": visible,
            "colormap": _colormap(own.colours, fallback),
            "blending": "additive",
        }
        layers.append((pixels, options, "image"))
    return layers


def read_layers(path: Path) -> Job[tuple[list[LayerData], str]]:
    """A file's layers, and what to tell the user. The first series is on top, and alone visible."""
    layers: list[LayerData] = []
    images = open_images(path)
    count, opened = len(images), images[:MOST_SERIES]
    for i, (data, header) in enumerate(opened):
        yield Progress(i, len(opened), f"Opening {path.name}…")
        name = Path(path.stem).stem if ".ome." in path.name.lower() else path.stem
        if count > 1:
            header = replace(header, name=header.name or f"series {i + 1}")
            name += f" {header.name}"
        layers[:0] = _layers(FileImage(data, header), path, name, visible=not i)
    notes = list(dict.fromkeys(header.note for _, header in opened if header.note))
    if count > 1:
        notes.append(f"{path.name} has {count} series. The first is shown.")
    if count > MOST_SERIES:
        notes.append(f"Only {MOST_SERIES} were opened. Use Batch to denoise them all.")
    return layers, " ".join(notes)
