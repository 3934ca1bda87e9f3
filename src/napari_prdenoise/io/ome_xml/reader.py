"""Reads OME-XML as a plain tree, since acquisition programs often break its schema."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

from napari_prdenoise.io import units
from napari_prdenoise.io.metadata import Plane, Step, frame_interval, name_axes, read_record
from napari_prdenoise.io.ome_xml import GIVEN_AXES, STEPS


def _number(text: str) -> float:
    """NaN for what is none. Some programs write the decimal comma of their locale."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _colours(channels: Sequence[ElementTree.Element]) -> tuple[str, ...]:
    """From signed 32-bit RGBA numbers, if every channel has one."""
    numbers = [_number(channel.get("Color", "")) for channel in channels]
    if not all(map(math.isfinite, numbers)):
        return ()
    return tuple(f"{int(rgba) % 2**32 >> 8:06X}" for rgba in numbers)


def _planes(image: ElementTree.Element, indices: Mapping[str, Sequence[int]]) -> tuple[Plane, ...]:
    found = {}
    for element in image.iterfind("{*}Pixels/{*}Plane"):
        plane: Plane = {
            key: units.symbol(value) or value if key.endswith("Unit") else value
            for key, value in element.items()
        }
        if math.isfinite(time := _number(plane.pop("DeltaT", ""))):
            plane["DeltaT"] = time
        place = {letter: int(plane.pop(f"The{letter}", 0)) for letter in "TZC"}
        if not any(place[letter] for letter in place.keys() - indices.keys()):
            found[tuple(place.get(letter, 0) for letter in indices)] = plane
    places = itertools.product(*indices.values()) if found else ()
    return tuple(found.get(place, {}) for place in places)


class Document:
    """A file's OME-XML, or an empty one."""

    def __init__(self, xml: str | None) -> None:
        self._xml, root = xml, ElementTree.fromstring(xml or "<OME/>")
        self.images = root.findall("{*}Image")
        plates = root.findall("{*}Plate")
        self._wells = {
            link.get("ID"): (int(well.get("Row", 0)), int(well.get("Column", 0)))
            for well in (plates[0].iterfind("{*}Well") if len(plates) == 1 else ())
            for link in well.iterfind("{*}WellSample/{*}ImageRef")
        }

    def fields(self, index: int, axes: str, indices: Mapping[str, Sequence[int]]) -> dict[str, Any]:
        """The fields of a header for an image whose pixels have OME's `axes`.

        `indices` tells which planes they hold along each axis before Y, X and S.
        """
        image = self.images[index]
        pixels, channels = image.findall("{*}Pixels")[0], image.findall(".//{*}Channel")
        steps = {
            letter: Step(
                size, units.symbol(pixels.get(f"{key}Unit", "s" if letter == "T" else "µm"))
            )
            for letter, key in STEPS.items()
            if (size := _number(pixels.get(key, ""))) > 0
        }
        planes = _planes(image, indices)
        if "T" not in steps and (own := indices.get("T")):
            timed = frame_interval(planes, {letter: len(i) for letter, i in indices.items()})
            stride = min((b - a for a, b in itertools.pairwise(own)), default=1)
            steps |= {"T": Step(timed.size / stride, timed.unit)} if timed else {}
        names = tuple(channel.get("Name", "") for channel in channels)
        description = image.findtext("{*}Description", "")
        if given := re.search(f"^{GIVEN_AXES}([A-Z]+)$", description, re.MULTILINE):
            axes = axes.translate(str.maketrans(name_axes(given[1]), given[1]))
        return {
            "axes": axes,
            "name": image.get("Name", ""),
            "steps": steps,
            "channel_names": names if any(names) else (),
            "colours": _colours(channels),
            "provenance": read_record(description),
            "planes": planes,
            "well": self._wells.get(image.get("ID")),
            "native": {"ome": {"xml": self._xml, "image": index, "channels": range(len(names))}},
        }
