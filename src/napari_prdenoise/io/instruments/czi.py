"""Zeiss CZI, through pylibCZIrw. The tiles of a mosaic are joined where the file places them."""

import os
import weakref
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw.czi import CziReader

from napari_prdenoise.arrays import Region, regions
from napari_prdenoise.io.metadata import FileImage, Header, Plane, Step, plane_record
from napari_prdenoise.io.scenes import scenes
from napari_prdenoise.io.stamps import refuse_changed, stamp

# Block, view, illumination, rotation and phase come before the usual three.
LETTERS = "BVIRHTZC"
DTYPES = {"Gray8": "u1", "Gray16": "u2", "Gray32Float": "f4"}
DTYPES |= {"Bgr24": "u1", "Bgr48": "u2", "Bgr96Float": "f4"}
DIMENSIONS = "Metadata/Information/Image/Dimensions"


class _Tile(NamedTuple):
    place: tuple[int, ...]
    top: int
    left: int
    height: int
    width: int


@lru_cache(2)
def _opened(path: Path, version: object, process: int) -> CziReader:
    """Opening reads the list of all tiles, which is too slow to do for each plane."""
    return CziReader(str(path))


class _Scene:
    """A `ReadPlane` for those channels of a scene that have one type of pixel."""

    def __init__(self, path: Path, number: int | None, kind: str, tiles: Sequence[_Tile]) -> None:
        self._path, self._stamp, self.number, self.kind = path, stamp(path), number, kind
        places = np.array([tile.place for tile in tiles])
        found = [np.unique(column, return_inverse=True) for column in places.T]
        self.indices = {a: own.tolist() for a, (own, _) in zip(LETTERS, found, strict=True)}
        self.there = np.zeros([len(own) for own in self.indices.values()], bool)
        self.there[tuple(inverse for _, inverse in found)] = True
        self._top, self._left = min(t.top for t in tiles), min(t.left for t in tiles)
        self.height = max(t.top + t.height for t in tiles) - self._top
        self.width = max(t.left + t.width for t in tiles) - self._left
        weakref.finalize(self, _opened.cache_clear)  # Closes the file.

    def __call__(self, index: tuple[int, ...], part: Region) -> np.ndarray:
        refuse_changed(self._path, self._stamp, stamp(self._path))
        height, width = regions.shape_of(part[:2])
        pixels = _opened(self._path, self._stamp, os.getpid()).read(
            roi=(self._left + part[1].start, self._top + part[0].start, width, height),
            plane={a: own[i] for (a, own), i in zip(self.indices.items(), index, strict=True)},
            scene=self.number,
            pixel_type=self.kind,
        )
        return pixels[..., ::-1][..., part[2]] if part[2:] else pixels[..., 0]


def _tiles(reader: CziReader) -> dict[tuple[int | None, str], list[_Tile]]:
    """Those at full resolution, by their scene and type of pixel."""
    found = defaultdict(list)

    def note(_: int, tile: Any) -> bool:
        at, box = tile.coordinate.to_dict(), tile.logicalRect
        place = tuple(at.get(letter, 0) for letter in LETTERS)
        found[at.get("S"), tile.pixelType.name].append(_Tile(place, box.y, box.x, box.h, box.w))
        return True

    reader.enumerate_subblocks_subset(note, only_layer0=True)
    return found


def _channels(root: ElementTree.Element, picked: Sequence[int]) -> list[tuple[str, str]]:
    """Each one's name and colour. Either may be only in the display settings."""
    lists = [root.findall(f"{at}/Channels/Channel") for at in (DIMENSIONS, "*/DisplaySetting")]
    entries = [[own[i] for own in lists if i < len(own)] for i in picked]
    return [
        (
            next(filter(None, (entry.get("Name") for entry in own)), ""),
            next(filter(None, (entry.findtext("Color") for entry in own[::-1])), "FFFFFF")[-6:],
        )
        for own in entries
    ]


def _planes(root: ElementTree.Element, scene: _Scene, centre: str) -> tuple[Plane, ...]:
    """The library does not give each tile's own record, so these are by time point and scene."""
    times = dict(enumerate(root.findtext(f"{DIMENSIONS}/T/Positions/List/Offsets", "").split()))
    position = [float(value) for value in centre.split(",") if value]
    return tuple(
        plane_record(times.get(scene.indices["T"][place[LETTERS.index("T")]]), *position)
        for place in np.ndindex(scene.there.shape)
    )


def _header(xml: str, root: ElementTree.Element, scene: _Scene) -> Header:
    steps = {
        entry.get("Id", ""): Step(1e6 * float(entry.findtext("Value") or 0), "µm")
        for entry in root.iterfind("Metadata/Scaling/Items/Distance")
        if entry.get("Id") in ("X", "Y", "Z")
    }
    if interval := float(root.findtext(f"{DIMENSIONS}/T/Positions/Interval/Increment") or 0):
        steps["T"] = Step(interval, "s")
    for letter in steps.keys() & scene.indices.keys():
        stride = min(np.diff(scene.indices[letter]).tolist(), default=1)
        steps[letter] = Step(stride * steps[letter].size, steps[letter].unit)
    entry = root.find(f"{DIMENSIONS}/S/Scenes/Scene[@Index='{scene.number}']")
    entry = ElementTree.Element("Scene") if entry is None else entry
    samples = (3,) if scene.kind.startswith("Bgr") else ()
    names, colours = zip(*_channels(root, scene.indices["C"]), strict=True)
    return Header(
        (*scene.there.shape, scene.height, scene.width, *samples),
        np.dtype(DTYPES[scene.kind]),
        f"{LETTERS}YX" + "S" * len(samples),
        name=entry.get("Name", ""),
        steps=steps,
        channel_names=names if any(names) else (),
        colours=() if samples else colours,
        planes=_planes(root, scene, entry.findtext("CenterPosition", "")),
        maker={"Zeiss CZI": xml},
    )


def read(path: Path) -> list[FileImage]:
    """Every scene at full resolution. Channels with different types of pixel are kept apart."""
    path, images = path.resolve(), []
    reader = CziReader(str(path))
    xml, found = reader.raw_metadata, _tiles(reader)
    reader.close()
    root = ElementTree.fromstring(xml)
    for (number, kind), tiles in sorted(found.items(), key=lambda item: item[0][0] or 0):
        if kind not in DTYPES:
            raise ValueError(f"its pixels are of the type {kind}; export it as OME-TIFF")
        scene = _Scene(path, number, kind, tiles)
        block = tiles[0].height, tiles[0].width
        images += scenes(scene, _header(xml, root, scene), scene.there, block=block)
    return images
