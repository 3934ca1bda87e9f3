"""Calibration and names in the three dialects of TIFF: ImageJ, OME and tifffile's own."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import tifffile

from napari_prdenoise.io import units
from napari_prdenoise.io.metadata import (
    CALIBRATION_FUNCTION,
    PROVENANCE_KEY,
    Header,
    Step,
    read_record,
)
from napari_prdenoise.io.ome_xml.reader import Document
from napari_prdenoise.io.palettes import colour_of, table_of
from napari_prdenoise.io.tiff.makers import with_makers_fields
from napari_prdenoise.io.tiff.series import Series

Fields = dict[str, Any]

TAG_UNITS = {2: "in", 3: "cm", 4: "mm", 5: "µm"}
IMAGEJ_KEPT = (
    *("LUTs", "Ranges", "min", "max", "mode", "fps", "loop"),
    *("Labels", "Info", "ROI", "Overlays"),
    *("xorigin", "yorigin", "zorigin", *CALIBRATION_FUNCTION),
)
IMAGEJ_UNITS = {"µm": "micron", "s": "sec"}


def _tag_steps(page: tifffile.TiffPage, unit: str | None = None) -> dict[str, Step]:
    if unit is None:
        if page.resolution == (72, 72):  # What drawing programs write, knowing no pixel size.
            return {}
        unit = TAG_UNITS.get(page.resolutionunit, "") if page.resolution != (1, 1) else ""
    steps = {a: Step(1 / r, unit) for a, r in zip("XY", page.resolution, strict=True) if r > 0}
    return {} if set(steps.values()) == {Step(1)} else steps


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
        "colours": tuple(map(colour_of, np.reshape(info.get("LUTs", []), (-1, 3, 256)))),
        "provenance": read_record(info.get("Info", "")),
        "native": {"imagej": {key: info[key] for key in IMAGEJ_KEPT if key in info}},
    }


def _read_micro_manager(summary: Fields, fields: Fields) -> Fields:
    """What the acquisition's settings add to the fields that ImageJ's description gave."""
    steps = dict(fields["steps"])
    if (interval := float(summary.get("Interval_ms") or 0)) > 0:
        steps["T"] = Step(interval / 1000, "s")
    return fields | {"steps": steps, "channel_names": tuple(summary.get("ChNames", ()))}


def _read_plain(info: Fields, series: Series) -> Fields:
    """From tifffile's own JSON, in which other programs give the same keys any meaning."""
    ours, names = info if PROVENANCE_KEY in info else {}, info.get("channel_names")
    steps = {letter: Step(*step) for letter, step in ours.get("steps", {}).items()}
    return {
        "name": str(series.name),
        "steps": _tag_steps(series.key) | steps,
        "channel_names": tuple(map(str, names)) if isinstance(names, list) else (),
        "colours": tuple(ours.get("colours", ())),
        "provenance": ours.get(PROVENANCE_KEY, {}),
        "maker": ours.get("maker", {}),
    }


def _read_fields(tiff: tifffile.TiffFile, series: Series, document: Document) -> Fields:
    kind, index, images = tiff.series[0].kind, series.index, document.images
    if index is None:
        return {"steps": _tag_steps(series.key) | series.steps}
    if kind == "ome" and len(images) > len(tiff.series):  # The others' files are not here.
        index = next(
            (i for i, x in enumerate(images) if i >= index and x.get("Name") == series.name), index
        )
    if index < len(images):
        sizes = zip(series.axes, series.shape, strict=True)
        whole = {letter: range(size) for letter, size in sizes if letter not in "YXS"}
        return document.fields(index, series.axes, series.picked or whole)
    if kind == "mmstack":
        fields = _read_imagej(tiff.imagej_metadata or {}, series.key)
        return _read_micro_manager((tiff.micromanager_metadata or {})["Summary"], fields)
    if tiff.imagej_metadata:
        return _read_imagej(tiff.imagej_metadata, series.key)
    return _read_plain((tiff.shaped_metadata or ())[index] if kind == "shaped" else {}, series)


def _for_part(header: Header, picked: dict[str, list[int]]) -> Header:
    """The header for some of an acquisition's channels, and for every so many of its planes."""
    part = replace(header, planes=()).for_planes(picked)
    return replace(part, planes=header.planes)  # They were read for this part only.


def series_headers(tiff: tifffile.TiffFile, found: Sequence[Series]) -> list[Header]:
    """The header of each series, with its axes in the file's order."""
    xml = tiff.ome_metadata if tiff.series[0].kind in ("ome", "mmstack") else None
    document, headers = Document(xml), []
    for series in found:
        fields: Fields = {"axes": series.axes, "is_pyramid": series.is_pyramid, "note": series.note}
        fields |= _read_fields(tiff, series, document)
        header = Header(series.shape, np.dtype(series.key.dtype), **fields)
        header = with_makers_fields(header, tiff, series)
        headers.append(
            _for_part(header, series.picked) if series.picked and series.note else header
        )
    return headers


def _resolution(header: Header, unit: str) -> tuple[tuple[int, int], ...]:
    """As fractions, since an older tifffile rounds a float such as 0.02."""
    values = (1 / abs(units.convert(header.steps.get(a, Step(1)), unit)) for a in "XY")
    # Both the numerator and the denominator must fit in 32 bits.
    return tuple(
        Fraction(x).limit_denominator(max(int((2**32 - 2) / max(x, 1)), 1)).as_integer_ratio()
        for x in values
    )


def resolution_tags(header: Header) -> Fields:
    """The arguments of `TiffWriter.write` that store the pixel size as any TIFF does."""
    unit = header.steps.get("X", Step(1)).unit
    if unit not in units.LENGTHS:
        return {"resolution": _resolution(header, unit), "resolutionunit": "NONE"}
    unit, tag = ("in", "INCH") if unit == "in" else ("cm", "CENTIMETER")
    resolution = _resolution(header, unit)
    if max(pixels for pixels, _ in resolution) >= 2**32:  # Pixels of a few picometres.
        return {}
    return {"resolution": resolution, "resolutionunit": tag}


def imagej_options(header: Header) -> Fields:
    """The arguments of `TiffWriter.write` that store a header as ImageJ does."""
    info = {"axes": header.axes, **header.native.get("imagej", {})}
    texts = (f"{name} = {text}" for name, text in header.maker.items())
    info["Info"] = "\n".join([info.get("Info", ""), *texts, header.record]).lstrip("\n")
    unit = next((header.steps[a].unit for a in "XZ" if a in header.steps), "")
    spelled = {"unit": unit, "vunit": str(info.get("vunit", ""))}
    if "Z" in header.steps:
        info["spacing"] = abs(units.convert(header.steps["Z"], unit))
    if "T" in header.steps:
        info["finterval"], spelled["tunit"] = header.steps["T"]
    for key, value in spelled.items():
        if value:
            name = IMAGEJ_UNITS.get(value, value)
            info[key] = "".join(c if c.isascii() else f"\\u{ord(c):04X}" for c in name)
    if header.channel_names and "Labels" not in info:
        info["Labels"] = list(header.channel_names) * header.length("Z") * header.length("T")
    if len(header.colours) == header.length("C") and "LUTs" not in info:
        info["LUTs"] = [table_of(colour) for colour in header.colours]
        if len(header.colours) > 1:
            info.setdefault("mode", "composite")
    tags = []
    if "LUTs" in info and header.length("C") == 1:  # ImageJ then reads only the ColorMap tag.
        tags = [("ColorMap", "H", 768, 257 * np.ravel(info["LUTs"])[:768].astype("u2"), True)]
    return {"metadata": info, "resolution": _resolution(header, unit), "extratags": tags}


def plain_options(header: Header) -> Fields:
    """The arguments of `TiffWriter.write` that store a header in tifffile's own JSON."""
    info = {"axes": header.axes, "steps": header.steps, "channel_names": header.channel_names}
    info |= {"name": header.name, "colours": header.colours, PROVENANCE_KEY: header.provenance}
    info["maker"] = header.maker
    return {"metadata": info, **resolution_tags(header)}
