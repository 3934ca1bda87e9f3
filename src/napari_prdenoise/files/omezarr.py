"""OME-Zarr: versions up to 0.5 are read, and 0.5 is written, with a pyramid."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr
from zarr.codecs import BloscCodec

from napari_prdenoise.files import units
from napari_prdenoise.files.image import (
    PROVENANCE_KEY,
    Header,
    Image,
    Step,
    Write,
    in_file_order,
    name_axes,
)
from napari_prdenoise.files.pyramid import SMALLEST_SIDE, halve
from napari_prdenoise.inference.axes import resolve_axes

CHUNK = 512
MOST_LEVELS = 10  # Bands start on multiples of CHUNK rows, so they halve exactly nine times.
AXIS_TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}


def _ome(group: zarr.Group) -> dict[str, Any]:
    attributes: Any = group.attrs.asdict()
    return attributes.get("ome", attributes)


def _image_groups(group: zarr.Group) -> Iterator[zarr.Group]:
    """The image itself, or each one in a collection or plate, with 10 after 9."""
    if "multiscales" in _ome(group):
        yield group
        return
    for _, child in sorted(group.groups(), key=lambda item: (len(item[0]), item[0])):
        yield from _image_groups(child)


def _transform(entries: Sequence[dict[str, Any]], kind: str, default: float) -> np.ndarray:
    found = [t[kind] for t in entries if kind in t]
    return np.asarray(found[0] if found else default, float)


def _read_image(group: zarr.Group) -> Image:
    ome = _ome(group)
    pyramid = ome["multiscales"][0]
    data: Any = group[pyramid["datasets"][0]["path"]]
    # Before version 0.4, axes were bare names, and before 0.3 always these five.
    entries = [a if isinstance(a, dict) else {"name": a} for a in pyramid.get("axes", "tczyx")]
    typed = {"time": "T", "channel": "C"}
    axes = "".join(
        typed.get(axis.get("type", ""))
        or (name if (name := axis["name"].upper()) in AXIS_TYPES else "Q")
        for axis in entries
    )
    own, shared = (
        x.get("coordinateTransformations", []) for x in (pyramid["datasets"][0], pyramid)
    )
    scale = _transform(own, "scale", 1) * _transform(shared, "scale", 1) * np.ones(len(axes))
    origin = _transform(own, "translation", 0) * _transform(shared, "scale", 1)
    origin = origin + _transform(shared, "translation", 0) + np.zeros(len(axes))
    steps = {
        letter: step
        for letter, axis, size in zip(axes, entries, scale.tolist(), strict=True)
        if letter in "TZYX" and (step := Step(size, units.symbol(axis.get("unit")))) != Step(1)
    }
    channels = ome.get("omero", {}).get("channels", [])
    names = tuple(channel.get("label", "") for channel in channels)
    native = {"channels": channels, "origin": dict(zip(axes, origin.tolist(), strict=True))}
    ours: Any = group.attrs.get(PROVENANCE_KEY, {})
    # An image of ours goes back to the order, and the RGB samples, that it had.
    if wanted := ours.get("axes"):
        data = da.from_array(data, data.chunks).transpose(np.argsort(_order(wanted)).tolist())
        axes = wanted
    header = Header(
        data.shape,
        data.dtype,
        axes,
        name=group.path or pyramid.get("name", ""),
        steps=steps,
        channel_names=names if any(names) else (),
        provenance=ours.get("provenance", {}),
        native={"zarr": native},
    )
    return Image(data, header)


def read_omezarr(path: Path) -> list[Image]:
    root = zarr.open(path.resolve(), mode="r")
    if isinstance(root, zarr.Array):
        return [in_file_order(root, Header(root.shape, root.dtype, resolve_axes(root, None)))]
    images = [_read_image(group) for group in _image_groups(root)]
    if not images:
        raise ValueError("it holds no OME-Zarr image")
    return images


def read_levels(path: Path) -> list[da.Array]:
    """The pyramid of an image that `create_omezarr` wrote, with the axes that it was given."""
    group: Any = zarr.open_group(path, mode="r")
    order = np.argsort(_order(group.attrs[PROVENANCE_KEY]["axes"])).tolist()
    levels = (group[level["path"]] for level in _ome(group)["multiscales"][0]["datasets"])
    return [da.from_zarr(level).transpose(order) for level in levels]


def _letters(axes: str) -> str:
    if "S" in axes and "C" in axes:
        raise ValueError("OME-Zarr cannot hold channels of RGB images. Write a .tif.")
    return name_axes(axes.replace("S", "C"))


def _order(axes: str) -> list[int]:
    """The specification fixes the order of the axes."""
    letters = _letters(axes)
    return [letters.index(letter) for letter in AXIS_TYPES if letter in letters]


def _write(
    levels: list[zarr.Array], order: list[int], region: tuple[slice, ...], block: np.ndarray
) -> None:
    *planes, rows, _ = (region[axis] for axis in order)
    block = block.transpose(order)
    for index, level in enumerate(levels):
        block = halve(block) if index else block
        top = rows.start >> index
        level[(*planes, slice(top, top + block.shape[-2]))] = block


def _channels(header: Header) -> list[dict[str, Any]]:
    low, high = (0, 1) if header.dtype.kind == "f" else (0, int(np.iinfo(header.dtype).max))
    window = {"min": low, "max": high, "start": low, "end": high}
    return header.native.get("zarr", {}).get("channels") or [
        {"label": name, "color": "FFFFFF", "window": window} for name in header.channel_names
    ]


def _create_image(group: zarr.Group, header: Header) -> Write:
    order = _order(header.axes)
    letters = [_letters(header.axes)[axis] for axis in order]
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
    pyramid = {"name": header.name, "type": "mean", "axes": axes, "datasets": datasets}
    ome: dict[str, Any] = {"version": "0.5", "multiscales": [pyramid]}
    if channels := _channels(header):
        ome["omero"] = {"channels": channels}
    ours: Any = {"axes": header.axes, "provenance": header.provenance}
    group.attrs.update({"ome": ome, PROVENANCE_KEY: ours})
    return partial(_write, levels, order)


def create_omezarr(path: Path, headers: Sequence[Header]) -> list[Write]:
    """Regions written must be as wide as the image, and start on a multiple of CHUNK rows."""
    root = zarr.create_group(path)
    if len(headers) == 1:
        return [_create_image(root, headers[0])]
    root.attrs["ome"] = {"version": "0.5", "bioformats2raw.layout": 3}
    return [_create_image(root.create_group(str(i)), header) for i, header in enumerate(headers)]
