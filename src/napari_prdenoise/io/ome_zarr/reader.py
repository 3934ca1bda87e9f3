"""Reads OME-Zarr up to version 0.5, and bare zarr arrays."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr

from napari_prdenoise.arrays import ImageArray, Region
from napari_prdenoise.arrays.axes import UNKNOWN
from napari_prdenoise.arrays.blocks import decoded_once
from napari_prdenoise.arrays.views import LazyArray, Transposed
from napari_prdenoise.io import units
from napari_prdenoise.io.metadata import (
    PROVENANCE_KEY,
    FileImage,
    Header,
    Step,
    in_file_order,
    name_axes,
)
from napari_prdenoise.io.ome_xml.reader import Document
from napari_prdenoise.io.ome_zarr.layout import AXIS_TYPES, OME_XML, ome_attributes, ome_order
from napari_prdenoise.io.stamps import refuse_changed, stamp


class _Watched(LazyArray):
    """zarr takes a chunk that it cannot find for an empty one, even if the whole store has gone."""

    def __init__(self, array: Any, store: Path) -> None:
        super().__init__(array.shape, array.dtype)
        self._array, self._store, self.chunks = array, store, array.chunks
        self._stamp = stamp(store / array.path)

    def read(self, region: Region) -> np.ndarray:
        pixels = np.asarray(self._array[region])
        refuse_changed(self._store, self._stamp, stamp(self._store / self._array.path))
        return pixels


def _pyramids(group: zarr.Group) -> Iterator[tuple[zarr.Group, dict[str, Any]]]:
    """Each image of a group, a collection or a plate, with 10 after 9."""
    ome = ome_attributes(group)
    if "multiscales" in ome:
        by_pixels: dict[str, dict[str, Any]] = {}
        for pyramid in ome["multiscales"]:  # Several pyramids may start from one array.
            by_pixels.setdefault(pyramid["datasets"][0]["path"], pyramid)
        yield from ((group, pyramid) for pyramid in by_pixels.values())
        return
    for entry in ome.get("plate", {}).get("wells", []) + ome.get("well", {}).get("images", []):
        if entry["path"] not in group:
            raise ValueError(f"{group.path}/{entry['path']} is missing from it".lstrip("/"))
    for name, child in sorted(group.groups(), key=lambda item: (len(item[0]), item[0])):
        if name != "OME":  # It holds only a collection's description.
            yield from _pyramids(child)


def _transform(entries: Sequence[dict[str, Any]], kind: str, default: float) -> np.ndarray:
    found = [t[kind] for t in entries if kind in t]
    return np.asarray(found[0] if found else default, float)


def _axes(entries: Sequence[dict[str, Any]]) -> str:
    """Axes go by their type or name. Space axes of other names are taken in the order Z, Y, X."""
    typed, names = {"time": "T", "channel": "C"}, [axis["name"].upper() for axis in entries]
    space = [i for i, axis in enumerate(entries) if axis.get("type") == "space"]
    if not {"Y", "X"} <= set(names):
        for i, letter in zip(reversed(space), "XYZ", strict=False):
            names[i] = letter
    return "".join(
        typed.get(axis.get("type", "")) or (name if name in AXIS_TYPES else UNKNOWN)
        for axis, name in zip(entries, names, strict=True)
    )


def _foreign(group: zarr.Group) -> dict[str, Any]:
    """The attributes that other programs added to an image."""
    ours = ("ome", "multiscales", "omero", PROVENANCE_KEY)
    return {key: value for key, value in group.attrs.items() if key not in ours}


def _read_image(store: Path, group: zarr.Group, pyramid: dict[str, Any]) -> FileImage:
    ome, data = ome_attributes(group), _Watched(group[pyramid["datasets"][0]["path"]], store)
    # Before version 0.4, axes were bare names, and before 0.3 always these five.
    entries = [a if isinstance(a, dict) else {"name": a} for a in pyramid.get("axes", "tczyx")]
    axes = _axes(entries)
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
    ours: Any = group.attrs.get(PROVENANCE_KEY, {})
    channels = [] if "S" in ours.get("axes", "") else (ome.get("omero") or {}).get("channels", [])
    names = tuple(channel.get("label", "") for channel in channels)
    colours = [str(channel.get("color")).lstrip("#").upper() for channel in channels]
    native: dict[str, Any] = {
        "format": group.metadata.zarr_format,
        "path": group.path,
        "attributes": _foreign(group),
        "omero": ome.get("omero") if channels else None,
        "origin": dict(zip(axes, origin.tolist(), strict=True)),
    }
    if given := ours.get("axes"):  # These may have unknown axes, which OME had to name.
        native["given_axes"] = given
        axes = "".join(given[axis] for axis in ome_order(given)).replace("S", "C")
    header = Header(
        data.shape,
        data.dtype,
        axes,
        name=group.path if "/" in group.path else pyramid.get("name") or group.path,  # Wells.
        steps=steps,
        channel_names=names if any(names) else (),
        colours=tuple(colours) if all(re.fullmatch("[0-9A-F]{6}", c) for c in colours) else (),
        provenance=ours.get("provenance", {}),
        native={"zarr": native},
    )
    return FileImage(data, header)


def _stored_images(path: Path) -> list[FileImage]:
    """With their axes in the store's order."""
    store = path.resolve()
    root = zarr.open(store, mode="r")
    if isinstance(root, zarr.Array):
        native = {"zarr": {"format": root.metadata.zarr_format}}
        header = Header(root.shape, root.dtype, ImageArray.of(root).axes, native=native)
        return [FileImage(_Watched(root, store), header)]
    images = [_read_image(store, *found) for found in _pyramids(root)]
    if not images:
        raise ValueError("it holds no OME-Zarr image")
    return images


def stored_zarr_header(path: Path) -> Header:
    """The first image's header, with its axes in the store's order."""
    return _stored_images(path)[0].header


def _as_given(image: FileImage) -> FileImage:
    """An image of ours goes back to the order, and the RGB samples, that it had."""
    data, header = decoded_once(image.data, image.header.axes), image.header
    if axes := header.native.get("zarr", {}).get("given_axes"):
        data = Transposed(data, np.argsort(ome_order(axes)).tolist())
        header = replace(header, shape=data.shape, axes=axes)
    return in_file_order(data, header)


def _in_wells(root: zarr.Group, headers: list[Header]) -> list[Header]:
    """With each image's well, and the plate's layout for a store that is written from them."""
    plate = ome_attributes(root).get("plate")
    if not plate:
        return headers
    wells: Any = {well["path"]: root[well["path"]] for well in plate.get("wells", [])}
    groups = {"": ome_attributes(root)} | {path: ome_attributes(g) for path, g in wells.items()}
    paths = [header.native["zarr"]["path"] for header in headers]
    rows, columns = ([x["name"] for x in plate.get(key, [])] for key in ("rows", "columns"))
    places = {f"{a}/{b}": (r, c) for r, a in enumerate(rows) for c, b in enumerate(columns)}
    for header in headers:
        header.native["zarr"]["plate"] = {"paths": paths, "groups": groups}
    return [
        replace(header, well=places.get(path.rpartition("/")[0]))
        for header, path in zip(headers, paths, strict=True)
    ]


def _described(root: zarr.Group, xml: str, headers: list[Header]) -> list[Header]:
    """With what only the store's OME-XML tells."""
    document, about = Document(xml), root.get("OME")
    paths = [header.native["zarr"]["path"] for header in headers]
    series = ome_attributes(about).get("series") if isinstance(about, zarr.Group) else None
    numbers = {path: i for i, path in enumerate(series or paths) if i < len(document.images)}
    described = []
    for header, path in zip(headers, paths, strict=True):
        if path in numbers:
            sizes = zip(name_axes(header.axes), header.shape, strict=True)
            indices = {letter: range(size) for letter, size in sizes if letter not in "YXS"}
            fields = document.fields(numbers[path], header.axes, indices)
            header = replace(
                header, planes=fields["planes"], native=header.native | fields["native"]
            )
        described.append(header)
    return described


def read_omezarr(path: Path) -> list[FileImage]:
    """Every image in a store, at full resolution and unread, with Y, X and S last."""
    images, root = [_as_given(image) for image in _stored_images(path)], zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return images
    headers = _in_wells(root, [header for _, header in images])
    if (path / OME_XML).is_file():
        headers = _described(root, (path / OME_XML).read_text("utf-8", "replace"), headers)
    return [FileImage(data, header) for (data, _), header in zip(images, headers, strict=True)]


def read_levels(path: Path) -> list[da.Array]:
    """The pyramid of an image that `create_omezarr` wrote, with the axes that it was given."""
    group: Any = zarr.open_group(path, mode="r")
    order = np.argsort(ome_order(group.attrs[PROVENANCE_KEY]["axes"])).tolist()
    levels = (group[level["path"]] for level in ome_attributes(group)["multiscales"][0]["datasets"])
    return [da.from_zarr(level).transpose(order) for level in levels]
