"""Writes OME-Zarr 0.5 a chunk at a time, with a pyramid."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from napari_prdenoise.arrays.binning import SMALLEST_SIDE, halve
from napari_prdenoise.io import units
from napari_prdenoise.io.atomic import retried
from napari_prdenoise.io.metadata import PROVENANCE_KEY, Header, Step, Write
from napari_prdenoise.io.ome_zarr.layout import AXIS_TYPES, ome_letters, ome_order

CHUNK = 512
MOST_LEVELS = 10  # Bands start on multiples of CHUNK rows, so they halve exactly nine times.


def _write_levels(levels: list[zarr.Array], region: list[slice], block: np.ndarray) -> None:
    *planes, rows, _ = region
    for index, level in enumerate(levels):
        block = halve(block) if index else block
        top = rows.start >> index
        retried(level.__setitem__, (*planes, slice(top, top + block.shape[-2])), block)


def _widen(ranges: np.ndarray, axes: str, region: tuple[slice, ...], block: np.ndarray) -> None:
    """Stretch each channel's lowest and highest finite value to take in a block."""
    at = axes.find("C")
    channels = [(0, block)] if at < 0 else enumerate(block.swapaxes(0, at), region[at].start)
    for i, values in channels:
        finite = values[np.isfinite(values)]
        if finite.size:
            ranges[i] = min(ranges[i, 0], finite.min()), max(ranges[i, 1], finite.max())


def _channels(names: Sequence[str], ranges: np.ndarray) -> list[dict[str, Any]]:
    limits = np.nan_to_num(ranges, posinf=0, neginf=1).tolist()
    windows = ({"min": low, "max": high, "start": low, "end": high} for low, high in limits)
    return [
        {"label": name, "color": "FFFFFF", "window": window}
        for name, window in zip(names, windows, strict=True)
    ]


def _create_pyramid(group: zarr.Group, header: Header) -> tuple[list[zarr.Array], dict[str, Any]]:
    """The levels, and their entry in `multiscales`."""
    order = ome_order(header.axes)
    letters = [ome_letters(header.axes)[axis] for axis in order]
    shape = np.array([header.shape[axis] for axis in order])
    steps = [header.steps.get(letter, Step(1.0)) for letter in letters]
    sizes = np.array([step.size for step in steps], float)
    origin = [header.native.get("zarr", {}).get("origin", {}).get(letter, 0) for letter in letters]
    names = [letter.lower() for letter in letters]

    levels, datasets = [], []
    for index in range(MOST_LEVELS):
        factor = np.array([2**index if letter in "YX" else 1 for letter in letters])
        size = (-(-shape // factor)).tolist()
        chunks = [1] * (len(size) - 2) + [min(CHUNK, n) for n in size[-2:]]
        levels.append(
            group.create_array(
                str(index),
                shape=size,
                chunks=tuple(chunks),
                dtype=header.dtype,
                dimension_names=names,
                compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
            )
        )
        transforms = [
            {"type": "scale", "scale": (sizes * factor).tolist()},
            {"type": "translation", "translation": (origin + sizes * (factor - 1) / 2).tolist()},
        ]
        datasets.append({"path": str(index), "coordinateTransformations": transforms})
        if max(size[-2:]) <= SMALLEST_SIDE:
            break

    axes = [
        {"name": letter.lower(), "type": AXIS_TYPES[letter]}
        | ({"unit": units.full_name(step.unit)} if step.unit else {})
        for letter, step in zip(letters, steps, strict=True)
    ]
    return levels, {"name": header.name, "type": "mean", "axes": axes, "datasets": datasets}


def _create_image(group: zarr.Group, header: Header) -> Write:
    """The attributes are written with the last chunk, when the channels' ranges are known."""
    order, (levels, pyramid) = ome_order(header.axes), _create_pyramid(group, header)
    kept, count = header.native.get("zarr", {}).get("channels"), header.length("C")
    named = not kept and "S" not in header.axes and len(header.channel_names) == count
    ranges = np.tile([np.inf, -np.inf], (count, 1))

    def write(region: tuple[slice, ...], block: np.ndarray) -> None:
        _write_levels(levels, [region[axis] for axis in order], block.transpose(order))
        if named:
            _widen(ranges, header.axes, region, block)
        if tuple(part.stop for part in region) == header.shape:
            ome: dict[str, Any] = {"version": "0.5", "multiscales": [pyramid]}
            if channels := _channels(header.channel_names, ranges) if named else kept:
                ome["omero"] = {"channels": channels}
            ours = {"axes": header.axes, "provenance": header.provenance}
            retried(group.update_attributes, {"ome": ome, PROVENANCE_KEY: ours})

    return write


def create_omezarr(path: Path, headers: Sequence[Header]) -> list[Write]:
    """Regions must come in C order, be as wide as the image, and start on a multiple of CHUNK."""
    if len(headers) == 1:
        return [_create_image(zarr.create_group(path), headers[0])]
    layout = {"ome": {"version": "0.5", "bioformats2raw.layout": 3}}
    root = zarr.create_group(path, attributes=layout)
    return [_create_image(root.create_group(str(i)), header) for i, header in enumerate(headers)]
