"""Leica LIF, through liffile."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import liffile
import numpy as np

from napari_prdenoise.arrays import Region
from napari_prdenoise.io.instruments.raw import RawPlanes
from napari_prdenoise.io.metadata import FileImage, Header, Plane, Step, plane_record, with_note
from napari_prdenoise.io.scenes import ReadPlane, scenes

COLOURS = {"Red": "FF0000", "Green": "00FF00", "Blue": "0000FF"}
COLOURS |= {"Cyan": "00FFFF", "Magenta": "FF00FF", "Yellow": "FFFF00"}
UNITS = {"X": (1e6, "µm"), "Y": (1e6, "µm"), "Z": (1e6, "µm"), "T": (1, "s")}
DESCRIPTION = "Data/Image/ImageDescription"
BLUE = "3"


def _entries(parent: ElementTree.Element, above: str = "") -> Iterator[tuple[str, Any]]:
    """Each entry with its folders' names. liffile's own list has only one of each name."""
    for element in parent.iterfind("Children/Element"):
        name = above + element.get("Name", "")
        yield name, element
        yield from _entries(element, f"{name}/")


def _reversed_samples(read: ReadPlane, index: tuple[int, ...], part: Region) -> np.ndarray:
    return read(index, (*part[:2], slice(0, 3)))[..., ::-1][..., part[2]]


def _planes(image: Any, sizes: dict[str, int]) -> tuple[Plane, ...]:
    """`sizes` are those of the axes before a plane's."""
    places, stamps = list(np.ndindex(*sizes.values())), image.timestamps
    times = [None] * len(places)
    if stamps is not None and len(stamps) >= len(places):
        times = ((stamps - stamps[0]) / np.timedelta64(1, "s")).tolist()
    element = image.xml_element
    tiles = element.findall("Data/Image/Attachment[@Name='TileScanInfo']/Tile")
    stage = element.findall("Data/Image/Attachment/*[@StagePosX]")[:1]
    found, key = (tiles, "Pos") if len(tiles) == sizes.get("M", 1) else (stage, "StagePos")
    positions = {
        i: [1e6 * float(entry.get(key + a)) for a in "XYZ" if entry.get(key + a)]
        for i, entry in enumerate(found)
    }
    return tuple(
        plane_record(time, *positions.get(dict(zip(sizes, place, strict=True)).get("M", 0), ()))
        for place, time in zip(places, times, strict=False)
    )


def _header(image: Any, name: str, sizes: dict[str, int], rows: int) -> Header:
    element, coords = image.xml_element, image.coords
    channels = element.findall(f"{DESCRIPTION}/Channels/ChannelDescription")
    channels.sort(key=lambda channel: int(channel.get("BytesInc", 0)))
    dyes = tuple(c.findtext("ChannelProperty[Key='DyeName']/Value", "") for c in channels)
    spare = iter("EFGHIJK")  # For rotations, loops and the like, which become series.
    axes = "".join(label if label in "TZCYXSMλ" else next(spare) for label in sizes)
    if "C" not in axes:  # A scan through the spectrum has a channel for each wavelength.
        axes = axes.replace("λ", "C")
    plain = len(channels) == sizes.get("C", 1) and "S" not in sizes and "λ" not in sizes
    return Header(
        tuple(sizes.values()),
        image.dtype,
        axes,
        name=name,
        steps={
            letter: Step(factor * (coords[letter][1] - coords[letter][0]), unit)
            for letter, (factor, unit) in UNITS.items()
            if letter in coords
        },
        channel_names=dyes if plain and any(dyes) else (),
        colours=tuple(COLOURS.get(c.get("LUTName"), "FFFFFF") for c in channels if plain),
        planes=_planes(image, dict(list(sizes.items())[:rows])),
        maker={"Leica LIF": ElementTree.tostring(element.find("Data"), "unicode")},
    )


def _read_image(path: Path, image: Any, name: str) -> list[FileImage]:
    stored, element, block = dict(image.sizes), image.xml_element, image.memory_block
    labels = list(stored)
    lines = [label for label in labels if label[0] not in "CXS"]
    plane = [lines[-1], "X", *["S"] * ("S" in stored)]
    order = [*(label for label in labels if label not in plane), *plane]
    sizes = {label: stored[label] for label in order}
    channels = element.findall(f"{DESCRIPTION}/Channels/ChannelDescription")
    is_bgr = "S" in stored and any(
        (c.get("BytesInc"), c.get("ChannelTag")) == ("0", BLUE) for c in channels
    )
    if labels[-3:] == ["Y", "X", "S"]:  # A colour camera's rows may be padded.
        row = element.find(f"{DESCRIPTION}/Dimensions/*[@DimID='2']").get("BytesInc")
        stored["X"] = int(row) // (stored["S"] * image.dtype.itemsize)
    header = _header(image, name, sizes, len(order) - len(plane))
    # The block of a stopped acquisition is shorter than the sizes that were planned.
    planned, shape = math.prod(header.shape[: -len(plane)]), list(stored.values())
    acquired = min(planned * block.size // (math.prod(shape) * image.dtype.itemsize), planned)
    if not acquired or (acquired < planned and order != labels):
        raise OSError(f"its image {name} is cut short")
    shape[0] = shape[0] * acquired // planned
    read: ReadPlane = RawPlanes(path, block.offset, shape, image.dtype, [*map(labels.index, order)])
    there = np.arange(planned) < acquired
    return scenes(partial(_reversed_samples, read) if is_bgr else read, header, there)


def _has_planes(image: Any) -> bool:
    rows = [label for label in image.sizes if label[0] not in "CXS"]
    return "X" in image.sizes and bool(rows) and image.memory_block.size > 0


def read(path: Path) -> list[FileImage]:
    """Every image, and every tile of a mosaic that was not merged."""
    images, others = [], []
    with liffile.LifFile(path) as file:
        for name, element in _entries(file.xml_element.findall("Element")[0]):
            if element.find("Data/Image") is not None:
                image = liffile.LifImage(file, element, name)
                if element.findall("Memory")[0].get("MemoryBlockID") not in file.memory_blocks:
                    raise OSError("it ends before its last plane")
                if _has_planes(image):
                    images += _read_image(path, image, name)
                else:
                    others.append(name)
            elif element.find("Data/SingleMoleculeDetection") is not None:
                others.append(name)
    return with_note(images, others)
