"""Writes OME-Zarr 0.4 or 0.5 a chunk at a time, with a pyramid."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from yaozarrs import DimSpec, v05
from zarr.codecs import BloscCodec

from napari_prdenoise.arrays import regions
from napari_prdenoise.arrays.binning import halve, level_count
from napari_prdenoise.io import units
from napari_prdenoise.io.atomic import retried
from napari_prdenoise.io.metadata import PROVENANCE_KEY, Header, Step, Write
from napari_prdenoise.io.ome_zarr.layout import OME_XML, ome_letters, ome_order
from napari_prdenoise.io.ome_zarr.plates import arrange

CHUNK = 512
RGBA = {"Red": "FF0000", "Green": "00FF00", "Blue": "0000FF", "Alpha": "FFFFFF"}
# For channels that come with no colour: green, magenta, cyan, yellow, red and blue.
COLOURS = ("00FF00", "FF00FF", "00FFFF", "FFFF00", "FF0000", "0000FF")


def _write_levels(levels: list[zarr.Array], region: list[slice], block: np.ndarray) -> None:
    """One chunk at a time. After a failure, zarr would go on with the others and leave a draft."""
    *planes, rows, _ = region
    for index, level in enumerate(levels):
        block = halve(block) if index else block
        top = rows.start >> index
        band = (*planes, slice(top, top + block.shape[-2]), slice(0, block.shape[-1]))
        for part in regions.split(band, level.chunks):
            retried(level.__setitem__, part, block[regions.within(part, band)])


def _widen(ranges: np.ndarray, axes: str, region: tuple[slice, ...], block: np.ndarray) -> None:
    """Stretch each channel's lowest and highest finite value to take in a block."""
    at = axes.find("C")
    channels = [(0, block)] if at < 0 else enumerate(block.swapaxes(0, at), region[at].start)
    for i, values in channels:
        finite = values[np.isfinite(values)]
        if finite.size:
            ranges[i] = min(ranges[i, 0], finite.min()), max(ranges[i, 1], finite.max())


def _channels(header: Header, ranges: np.ndarray) -> list[dict[str, Any]]:
    """How viewers are to show the channels, if there is anything to tell them."""
    count, names, colours = header.length("C"), header.channel_names, header.colours
    if header.length("S") >= 3:
        count = header.length("S")
        names, colours, ranges = tuple(RGBA), tuple(RGBA.values()), ranges.repeat(count, 0)
    elif "S" in header.axes or not (names or colours or count > 1):
        return []
    defaults = itertools.cycle(COLOURS if count > 1 else ["FFFFFF"])
    limits = np.nan_to_num(ranges, posinf=0, neginf=1).tolist()
    return [
        {
            "label": names[i] if i < len(names) else "",
            "color": colours[i] if i < len(colours) else default,
            "active": header.length("S") < 4 or i < 3,
            "window": {"min": low, "max": high, "start": low, "end": high},
        }
        for i, ((low, high), default) in enumerate(zip(limits, defaults, strict=False))
    ]


def _attributes(group: zarr.Group, ome: dict[str, Any]) -> dict[str, Any]:
    """Version 0.4 goes with zarr's format 2, and 0.5 with its format 3."""
    version = "0.4" if group.metadata.zarr_format == 2 else "0.5"
    ome = ome | {key: ome[key] | {"version": version} for key in ("plate", "well") if key in ome}
    return ome if version == "0.4" else {"ome": ome | {"version": version}}


def _create_pyramid(group: zarr.Group, header: Header) -> tuple[list[zarr.Array], dict[str, Any]]:
    """The levels, and their entry in `multiscales`."""
    order = ome_order(header.axes)
    letters = [ome_letters(header.axes)[axis] for axis in order]
    shape = np.array([header.shape[axis] for axis in order])
    steps = [header.steps.get(letter, Step(1.0)) for letter in letters]
    sizes = np.array([step.size for step in steps], float)
    origin = [header.native.get("zarr", {}).get("origin", {}).get(letter, 0) for letter in letters]
    options: dict[str, Any] = {
        "dimension_names": [letter.lower() for letter in letters],
        "compressors": BloscCodec(cname="lz4", shuffle="shuffle"),
    }
    version: dict[str, Any] = {}
    if group.metadata.zarr_format == 2:
        version = {"version": "0.4"}
        options = {
            "chunk_key_encoding": {"name": "v2", "separator": "/"},
            "compressors": {"id": "blosc", "cname": "lz4"},
        }

    dims = [
        DimSpec(name=letter.lower(), unit=units.full_name(step.unit) or None)
        for letter, step in zip(letters, steps, strict=True)
    ]
    pyramid = v05.Multiscale.from_dims(dims, header.name, level_count(*shape[-2:].tolist()))
    entry, levels = pyramid.model_dump(exclude_none=True), []
    for index, dataset in enumerate(entry["datasets"]):
        factor = np.array([2**index if letter in "YX" else 1 for letter in letters])
        size = (-(-shape // factor)).tolist()
        chunks = (*[1] * (len(size) - 2), *(min(CHUNK, n) for n in size[-2:]))
        levels.append(
            group.create_array(str(index), shape=size, chunks=chunks, dtype=header.dtype, **options)
        )
        # The library leaves out the shift of a halved pixel's centre, and refuses a mirrored axis.
        dataset["coordinateTransformations"] = [
            {"type": "scale", "scale": (sizes * factor).tolist()},
            {"type": "translation", "translation": (origin + sizes * (factor - 1) / 2).tolist()},
        ]
    return levels, version | entry | {"type": "mean"}


@contextmanager
def _create_image(group: zarr.Group, header: Header) -> Iterator[Write]:
    """The attributes are written at the end, when the channels' ranges are known."""
    order, (levels, pyramid) = ome_order(header.axes), _create_pyramid(group, header)
    ranges = np.tile([np.inf, -np.inf], (header.length("C"), 1))
    native = header.native.get("zarr", {})
    kept = native.get("omero")
    measured = not kept and bool(_channels(header, ranges))

    def write(region: tuple[slice, ...], block: np.ndarray) -> None:
        _write_levels(levels, [region[axis] for axis in order], block.transpose(order))
        if measured:
            _widen(ranges, header.axes, region, block)

    yield write
    ome: dict[str, Any] = {"multiscales": [pyramid]}
    if kept or measured:
        ome["omero"] = kept or {"channels": _channels(header, ranges)}
    ours = {PROVENANCE_KEY: {"axes": header.axes, "provenance": header.provenance}}
    retried(group.update_attributes, native.get("attributes", {}) | _attributes(group, ome) | ours)


@contextmanager
def create_omezarr(path: Path, headers: Sequence[Header]) -> Iterator[list[Write]]:
    """Regions must be as wide as the image, and start on a multiple of CHUNK rows.

    A source in zarr's format 2 gives version 0.4, which is all that some readers take.
    """
    root = zarr.create_group(path, zarr_format=headers[0].native.get("zarr", {}).get("format", 3))
    paths, above = arrange(headers)
    groups = [root.create_group(name) if name else root for name in paths]
    with ExitStack() as stack:
        yield [
            stack.enter_context(_create_image(*pair)) for pair in zip(groups, headers, strict=True)
        ]
    for name, ome in above.items():
        (root.require_group(name) if name else root).update_attributes(_attributes(root, ome))
    if above or any(h.maker or h.planes or h.native.get("ome") for h in headers):
        from napari_prdenoise.io.ome_xml.writer import describe  # ome-types is slow to import.

        root.create_group("OME", attributes=_attributes(root, {"series": paths}) if above else {})
        (path / OME_XML).write_bytes(describe(headers, in_tiff=False))
