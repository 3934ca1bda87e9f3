"""OME-XML, which describes the images in an OME-TIFF and in a collection of OME-Zarr images."""

import math
import re
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import tifffile

from napari_prdenoise.io import units
from napari_prdenoise.io.metadata import Header, Step, name_axes, read_record

DTYPES = "bBhHiIfd"
CHANNEL_KEPT = (
    *("Color", "Fluor", "EmissionWavelength", "EmissionWavelengthUnit"),
    *("ExcitationWavelength", "ExcitationWavelengthUnit"),
)
STEPS = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}
# OME has to give every axis a meaning. A line of the description tells which were made up.
GIVEN_AXES = "The source's axes are "


def _plane_interval(pixels: Element) -> Step | None:
    """The usual time between frames, where a file has only each plane's own time."""
    planes = pixels.findall("{*}Plane[@DeltaT][@TheZ='0'][@TheC='0']")
    times = sorted(float(plane.attrib["DeltaT"]) for plane in planes)
    interval = statistics.median(b - a for a, b in pairwise(times)) if len(times) > 1 else 0
    return Step(interval, planes[0].get("DeltaTUnit", "s")) if interval > 0 else None


def read_image(image: Element, axes: str) -> dict[str, Any]:
    """The fields of a header that an `Image` element gives, for pixels with OME's `axes`."""
    pixels, channels = image.findall("{*}Pixels")[0], image.findall(".//{*}Channel")
    steps = {
        letter: Step(
            float(pixels.attrib[key]), pixels.get(f"{key}Unit", "s" if letter == "T" else "µm")
        )
        for letter, key in STEPS.items()
        if float(pixels.get(key, 0)) > 0
    }
    if "T" not in steps and (interval := _plane_interval(pixels)):
        steps["T"] = interval
    names = tuple(channel.get("Name", "") for channel in channels)
    found = {key: [channel.get(key, "") for channel in channels] for key in CHANNEL_KEPT}
    kept = {key: values for key, values in found.items() if values and all(values)}
    description = image.findtext("{*}Description", "")
    if given := re.search(f"^{GIVEN_AXES}([A-Z]+)$", description, re.MULTILINE):
        axes = axes.translate(str.maketrans(name_axes(given[1]), given[1]))
    return {
        "axes": axes,
        "name": image.get("Name", ""),
        "steps": steps,
        "channel_names": names if any(names) else (),
        "colours": tuple(f"{int(rgba) % 2**32 >> 8:06X}" for rgba in kept.get("Color", ())),
        "provenance": read_record(description),
        "native": {"ome": kept},
    }


def _image_options(header: Header) -> dict[str, Any]:
    info: dict[str, Any] = {"axes": name_axes(header.axes), "Description": header.record}
    if info["axes"] != header.axes:
        info["Description"] = f"{GIVEN_AXES}{header.axes}\n{header.record}"
    for letter, key in STEPS.items():
        if step := header.steps.get(letter):
            if step.unit in (units.TIMES if letter == "T" else units.LENGTHS):
                info |= {key: step.size, f"{key}Unit": step.unit}
            elif letter != "T":
                info |= {key: step.size, f"{key}Unit": "pixel"}
    if header.name:
        info["Name"] = header.name
    info["Channel"] = dict(header.native.get("ome", {}))
    if len(header.colours) == header.length("C"):
        signed = (int.from_bytes(bytes.fromhex(f"{rgb}FF"), signed=True) for rgb in header.colours)
        info["Channel"].setdefault("Color", list(signed))
    if header.channel_names:
        info["Channel"]["Name"] = list(header.channel_names)
    return info


def describe(headers: Sequence[Header], *, in_tiff: bool) -> bytes:
    """The OME-XML of some images, whose planes lie in order in a TIFF or else somewhere else."""
    xml = tifffile.OmeXml()
    for header in headers:
        plane = [header.length(letter) for letter in "YXS"]
        stored: Any = (math.prod(header.shape) // math.prod(plane), 1, 1, *plane)
        dtype = header.dtype if header.dtype.char in DTYPES else np.dtype(np.float64)
        xml.addimage(dtype, header.shape, stored, **_image_options(header))
    text = xml.tostring(declaration=True)
    return (text if in_tiff else re.sub("<TiffData [^>]*/>", "<MetadataOnly/>", text)).encode()
