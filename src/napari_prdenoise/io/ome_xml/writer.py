"""Writes OME-XML with ome-types. A source's own is kept whole, around the new pixels."""

import itertools
import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import ome_types
from ome_types import model

from napari_prdenoise.io import units
from napari_prdenoise.io.metadata import PROVENANCE_KEY, Header, name_axes
from napari_prdenoise.io.ome_xml import DTYPES, GIVEN_AXES, STEPS

TYPES = {"float32": "float", "float64": "double"}
# Such an annotation folds more axes into Z, T or C. A result has them unfolded.
MODULO = "openmicroscopy.org/omero/dimension/modulo"


def _field(attribute: str) -> str:
    """ome-types' name for an attribute: delta_t_unit for DeltaTUnit."""
    return re.sub("(?<=.)(?=[A-Z])", "_", attribute).lower()


def _printable(text: str) -> str:
    """XML cannot hold control characters, which makers' texts are padded with."""
    return re.sub("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "", text)


def _parse(xml: str | None) -> model.OME | None:
    """None if there is no document, or one that breaks the schema."""
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, TypeError, SyntaxError):
        return ome_types.from_xml(xml.encode(), validate=False) if xml else None
    return None


def _channels(header: Header, count: int, source: model.Image | None) -> list[model.Channel]:
    picked = header.native["ome"]["channels"] if source else ()
    if source and len(picked) == count:
        channels = [source.pixels.channels[i].model_copy() for i in picked]
    else:
        channels = [model.Channel() for _ in range(count)]
    for channel, name in zip(channels, header.channel_names, strict=False):
        channel.name = _printable(name) or None
    for channel, colour in zip(channels, header.colours, strict=False):
        channel.color = model.Color(f"#{colour}")
    for channel in channels:
        channel.samples_per_pixel = header.length("S")
    return channels


def _planes(header: Header, sizes: dict[str, int]) -> list[model.Plane]:
    planes: list[model.Plane] = []
    if len(header.planes) != math.prod(sizes.values()):  # A layer has another shape than its file.
        return planes
    for place, plane in zip(np.ndindex(*sizes.values()), header.planes, strict=True):
        at = dict.fromkeys("TZC", 0) | dict(zip(sizes, place, strict=True))
        fields: dict[str, Any] = {f"The{letter}": i for letter, i in at.items()} | plane
        with suppress(ValueError):  # It is from a faulty document, which is kept as text.
            planes += [model.Plane(**{_field(k): v for k, v in fields.items()})] if plane else []
    return planes


def _pixels(
    header: Header, number: int, source: model.Image | None, page: int | None
) -> model.Pixels:
    """`page` is the TIFF's page at which the planes start, if they are in a TIFF."""
    named = dict(zip(name_axes(header.axes), header.shape, strict=True))
    sizes = {letter: size for letter, size in named.items() if letter in "TZC"}
    fields: dict[str, Any] = {f"Size{letter}": named.get(letter, 1) for letter in "XYZCT"}
    fields["SizeC"] *= header.length("S")
    for letter, key in STEPS.items():
        if step := header.steps.get(letter):
            if step.unit in (units.TIMES if letter == "T" else units.LENGTHS):
                fields |= {key: abs(step.size), f"{key}Unit": step.unit}
            elif letter != "T":
                fields |= {key: abs(step.size), f"{key}Unit": "pixel"}
    if page is None:
        fields |= {"DimensionOrder": "XYZCT", "MetadataOnly": model.MetadataOnly()}
    else:
        fields["DimensionOrder"] = "XY" + "".join(dict.fromkeys([*reversed(sizes), *"CZT"]))
        fields["TiffDataBlocks"] = [model.TiffData(ifd=page, plane_count=math.prod(sizes.values()))]
        fields["Interleaved"] = "S" in named
    channels = _channels(header, sizes.get("C", 1), source)
    for i, channel in enumerate(channels):
        channel.id = f"Channel:{number}:{i}"
    name = header.dtype.name if header.dtype.char in DTYPES else "float64"
    fields |= {"Type": TYPES.get(name, name), "Channels": channels}
    fields |= {"Id": f"Pixels:{number}", "Planes": _planes(header, sizes)}
    return model.Pixels(**{_field(key): value for key, value in fields.items()})


def _description(header: Header, earlier: str | None) -> str:
    ours = (GIVEN_AXES, f"{PROVENANCE_KEY} = ")
    lines = [line for line in (earlier or "").splitlines() if not line.startswith(ours)]
    if name_axes(header.axes) != header.axes:
        lines.append(GIVEN_AXES + header.axes)
    return "\n".join([*lines, header.record])


def _annotate(ome: model.OME, texts: Sequence[dict[str, str]]) -> None:
    """Attach some named texts to each image. One that several share is stored once."""
    annotations = ome.structured_annotations or model.StructuredAnnotations()
    folded = {entry.id for entry in annotations if entry.namespace == MODULO}
    taken = {entry.id for entry in annotations}
    free = (f"Annotation:{i}" for i in itertools.count() if f"Annotation:{i}" not in taken)
    stored: dict[tuple[str, str], str] = {}
    for image, own in zip(ome.images, texts, strict=True):
        links = [link for link in image.annotation_refs if link.id not in folded]
        for name, text in own.items():
            if (name, text) not in stored:
                stored[name, text] = next(free)
                annotations.comment_annotations.append(
                    model.CommentAnnotation(
                        id=stored[name, text], description=name, value=_printable(text)
                    )
                )
            links.append(model.AnnotationRef(id=stored[name, text]))
        image.annotation_refs = links
    if len(annotations):
        ome.structured_annotations = annotations


def _relink(ome: model.OME, renamed: dict[str, str]) -> None:
    """Make wells, data sets and folders point to the results, and to no image that is gone."""
    for sample in (s for plate in ome.plates for well in plate.wells for s in well.well_samples):
        name = sample.image_ref and renamed.get(sample.image_ref.id)
        sample.image_ref = model.ImageRef(id=name) if name else None
    groups: list[model.Dataset | model.Folder] = [*ome.datasets, *ome.folders]
    for group in groups:
        names = (renamed[link.id] for link in group.image_refs if link.id in renamed)
        group.image_refs = [model.ImageRef(id=name) for name in names]


def _plate(headers: Sequence[Header]) -> model.Plate:
    wells: dict[tuple[int, int], model.Well] = {}
    for i, header in enumerate(headers):
        if place := header.well:
            well = wells.setdefault(place, model.Well(row=place[0], column=place[1]))
            link = model.ImageRef(id=f"Image:{i}")
            well.well_samples.append(model.WellSample(index=i, image_ref=link))
    return model.Plate(wells=list(wells.values()))


def describe(headers: Sequence[Header], *, in_tiff: bool) -> bytes:
    """The OME-XML of some images, whose planes lie in order in a TIFF or else somewhere else.

    The first image's document is the frame. Any other, or a faulty one, is attached as text.
    """
    frame = headers[0].native.get("ome", {}).get("xml")
    parsed = _parse(frame)
    ome, page = parsed or model.OME(), 0
    images, texts, renamed = [], [], dict[str, str]()
    for i, header in enumerate(headers):
        own = header.native.get("ome", {})
        source = parsed.images[own["image"]] if parsed and own.get("xml") == frame else None
        pixels = _pixels(header, i, source, page if in_tiff else None)
        image = (
            source.model_copy(update={"pixels": pixels}) if source else model.Image(pixels=pixels)
        )
        image.id, image.name = f"Image:{i}", _printable(header.name) or None
        image.description = _description(header, image.description)
        images.append(image)
        if source:
            renamed.setdefault(source.id, image.id)
        more = {"ImageJ's info": header.native.get("imagej", {}).get("Info")}
        more["The source's OME-XML"] = None if source else own.get("xml")
        texts.append(header.maker | {name: text for name, text in more.items() if text})
        page += math.prod(header.grid)
    ome.images, ome.uuid, ome.binary_only = images, None, None
    _relink(ome, renamed)
    if not ome.plates and any(header.well for header in headers):
        ome.plates = [_plate(headers)]
    _annotate(ome, texts)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ome.to_xml(indent=0).strip()}'.encode()
