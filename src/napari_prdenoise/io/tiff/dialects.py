"""Calibration and names in the three dialects of TIFF: ImageJ, OME and tifffile's own."""

import json
import statistics
from itertools import pairwise
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_prdenoise.io import units
from napari_prdenoise.io.metadata import PROVENANCE_KEY, Header, Step, name_axes

Fields = dict[str, Any]

TAG_UNITS = {2: "in", 3: "cm", 4: "mm", 5: "µm"}
IMAGEJ_KEPT = (
    *("LUTs", "Ranges", "min", "max", "mode", "fps", "loop"),
    *("Labels", "Info", "ROI", "Overlays"),
    *("xorigin", "yorigin", "zorigin", "cf", "c0", "c1", "vunit"),
)
IMAGEJ_UNITS = {"µm": "micron", "s": "sec"}
OME_CHANNEL_KEPT = (
    *("Color", "Fluor", "EmissionWavelength", "EmissionWavelengthUnit"),
    *("ExcitationWavelength", "ExcitationWavelengthUnit"),
)
OME_STEPS = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}


def _tag_steps(page: tifffile.TiffPage, unit: str | None = None) -> dict[str, Step]:
    if unit is None:
        if page.resolution == (72, 72):  # What drawing programs write, knowing no pixel size.
            return {}
        unit = TAG_UNITS.get(page.resolutionunit, "") if page.resolution != (1, 1) else ""
    steps = {a: Step(1 / r, unit) for a, r in zip("XY", page.resolution, strict=True) if r > 0}
    return {} if set(steps.values()) == {Step(1)} else steps


def _provenance(text: str) -> Fields:
    """The last record in a text of ours, or of someone else's."""
    _, found, record = text.rpartition(f"{PROVENANCE_KEY} = ")
    return json.loads(record.splitlines()[0]) if found else {}


def _record(header: Header) -> str:
    return f"{PROVENANCE_KEY} = {json.dumps(header.provenance)}"


def _read_imagej(info: Fields, page: tifffile.TiffPage) -> Fields:
    unit = units.symbol(info.get("unit"))
    steps = _tag_steps(page, unit if "unit" in info else None)
    if info.get("unit") == "um" and page.resolutionunit == tifffile.RESUNIT.CENTIMETER:
        # Micro-Manager writes these, and ImageJ goes by the tag's unit.
        steps = {a: Step(units.convert(s, unit), unit) for a, s in _tag_steps(page).items()}
    if "yunit" in info and "Y" in steps:
        steps["Y"] = Step(steps["Y"].size, units.symbol(info["yunit"]))
    if "spacing" in info or (unit and info.get("slices", 1) > 1):
        steps["Z"] = Step(abs(info.get("spacing", 1.0)), units.symbol(info.get("zunit", unit)))
    if info.get("finterval"):
        steps["T"] = Step(info["finterval"], units.symbol(info.get("tunit", "s")))
    # ImageJ labels slices, not channels: labels that repeat with the channels are their names.
    labels, count = info.get("Labels", []), info.get("channels", 1)
    named = count > 1 and labels == labels[:count] * (len(labels) // count)
    return {
        "steps": steps,
        "channel_names": tuple(labels[:count]) if named else (),
        "provenance": _provenance(info.get("Info", "")),
        "native": {"imagej": {key: info[key] for key in IMAGEJ_KEPT if key in info}},
    }


def _plane_interval(pixels: ElementTree.Element) -> Step | None:
    """The usual time between frames, where a file has only each plane's own time."""
    planes = pixels.findall("{*}Plane[@DeltaT][@TheZ='0'][@TheC='0']")
    times = sorted(float(plane.attrib["DeltaT"]) for plane in planes)
    interval = statistics.median(b - a for a, b in pairwise(times)) if len(times) > 1 else 0
    return Step(interval, planes[0].get("DeltaTUnit", "s")) if interval > 0 else None


def _read_ome(tiff: tifffile.TiffFile, index: int) -> Fields:
    images = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image")
    image = images[index]
    if len(images) > len(tiff.series):  # The others are in files that are not here.
        image = next((x for x in images[index:] if x.get("Name") == tiff.series[index].name), image)
    pixels, channels = image.findall("{*}Pixels")[0], image.findall(".//{*}Channel")
    steps = {
        letter: Step(
            float(pixels.attrib[key]), pixels.get(f"{key}Unit", "s" if letter == "T" else "µm")
        )
        for letter, key in OME_STEPS.items()
        if float(pixels.get(key, 0)) > 0
    }
    if "T" not in steps and (interval := _plane_interval(pixels)):
        steps["T"] = interval
    names = tuple(channel.get("Name", "") for channel in channels)
    kept = {key: [channel.get(key) for channel in channels] for key in OME_CHANNEL_KEPT}
    return {
        "name": image.get("Name", ""),
        "steps": steps,
        "channel_names": names if any(names) else (),
        "provenance": _provenance(image.findtext("{*}Description", "")),
        "native": {"ome": {key: values for key, values in kept.items() if values and all(values)}},
    }


def read_fields(tiff: tifffile.TiffFile, index: int) -> Fields:
    """The parts of a series' header that its shape and dtype do not give."""
    series = tiff.series[index]
    if series.kind == "ome":
        return _read_ome(tiff, index)
    if tiff.imagej_metadata:
        return _read_imagej(tiff.imagej_metadata, series.keyframe)
    ours = (tiff.shaped_metadata or ())[index] if series.kind == "shaped" else {}
    steps = {letter: Step(*step) for letter, step in ours.get("steps", {}).items()}
    return {
        "name": series.name,
        "steps": _tag_steps(series.keyframe) | steps,
        "channel_names": tuple(ours.get("channel_names", ())),
        "provenance": ours.get(PROVENANCE_KEY, {}),
    }


def _resolution(header: Header, unit: str) -> tuple[float, ...]:
    return tuple(1 / units.convert(header.steps.get(a, Step(1)), unit) for a in "XY")


def _resolution_tags(header: Header) -> Fields:
    unit = header.steps.get("X", Step(1)).unit
    if unit not in units.LENGTHS:
        return {"resolution": _resolution(header, unit), "resolutionunit": "NONE"}
    unit, tag = ("in", "INCH") if unit == "in" else ("cm", "CENTIMETER")
    return {"resolution": _resolution(header, unit), "resolutionunit": tag}


def imagej_options(header: Header) -> Fields:
    """The arguments of `TiffWriter.write` that store a header as ImageJ does."""
    info = {"axes": header.axes, **header.native.get("imagej", {})}
    info["Info"] = f"{info.get('Info', '')}\n{_record(header)}".lstrip("\n")
    unit = next((header.steps[a].unit for a in "XZ" if a in header.steps), "")
    spelled = {"unit": unit}
    if "Z" in header.steps:
        info["spacing"] = units.convert(header.steps["Z"], unit)
    if "T" in header.steps:
        info["finterval"], spelled["tunit"] = header.steps["T"]
    for key, value in spelled.items():
        if value:
            name = IMAGEJ_UNITS.get(value, value)
            info[key] = "".join(c if c.isascii() else f"\\u{ord(c):04X}" for c in name)
    if header.channel_names and "Labels" not in info:
        info["Labels"] = list(header.channel_names) * header.length("Z") * header.length("T")
    tags = []
    if "LUTs" in info and header.length("C") == 1:  # ImageJ then reads only the ColorMap tag.
        tags = [("ColorMap", "H", 768, 257 * np.ravel(info["LUTs"])[:768].astype("u2"), True)]
    return {"metadata": info, "resolution": _resolution(header, unit), "extratags": tags}


def ome_options(header: Header) -> Fields:
    """The arguments of `TiffWriter.write` that store a header as OME-XML."""
    info: Fields = {"axes": name_axes(header.axes), "Description": _record(header)}
    for letter, key in OME_STEPS.items():
        if step := header.steps.get(letter):
            if step.unit in (units.TIMES if letter == "T" else units.LENGTHS):
                info |= {key: step.size, f"{key}Unit": step.unit}
            elif letter != "T":
                info |= {key: step.size, f"{key}Unit": "pixel"}
    if header.name:
        info["Name"] = header.name
    info["Channel"] = dict(header.native.get("ome", {}))
    if header.channel_names:
        info["Channel"]["Name"] = list(header.channel_names)
    return {"metadata": info, **_resolution_tags(header)}


def plain_options(header: Header) -> Fields:
    """The arguments of `TiffWriter.write` that store a header in tifffile's own JSON."""
    info = {"axes": header.axes, "steps": header.steps, "channel_names": header.channel_names}
    info |= {"name": header.name, PROVENANCE_KEY: header.provenance}
    return {"metadata": info, **_resolution_tags(header)}
