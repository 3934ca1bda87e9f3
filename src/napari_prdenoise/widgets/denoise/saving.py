"""Saves result layers to one file, or the model for other programs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from napari_prdenoise.arrays import ImageArray
from napari_prdenoise.arrays.views import Stacked
from napari_prdenoise.export.job import check_destination, export_model, limits
from napari_prdenoise.io.inputs import Inputs
from napari_prdenoise.io.metadata import FileImage, Header
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.settings import Settings
from napari_prdenoise.widgets.common import Source
from napari_prdenoise.workflows.save import Output, save


def _are_channels(outputs: Sequence[Output]) -> bool:
    first, *others = (output.header for output in outputs)
    alike = all(
        (h.shape, h.axes, h.steps) == (first.shape, first.axes, first.steps) for h in others
    )
    return bool(others) and alike and not {"C", "S"} & set(first.axes)


def _channel_name(source: Source, header: Header) -> str:
    """The file's name for a channel, unless the user has given its layer one."""
    name = source.record.get("source", source.name)
    stem = re.escape(source.path.name.partition(".")[0]) if source.path else "Image"
    automatic = re.search(rf"^Channel \d|(?<!\w){stem}(?!\w)", name)
    return header.channel_names[0] if automatic and any(header.channel_names[:1]) else name


def _as_channels(sources: Sequence[Source], outputs: Sequence[Output]) -> Output:
    headers = [output.header for output in outputs]
    first, y = headers[0], headers[0].axes.index("Y")
    data = Stacked([output.image.data for output in outputs], y)
    header = replace(
        first.for_channels([]),
        shape=data.shape,
        dtype=data.dtype,
        axes=f"{first.axes[:y]}CYX",
        channel_names=tuple(map(_channel_name, sources, headers)),
        planes=tuple(chain.from_iterable(zip(*(h.planes for h in headers), strict=False))),
        colours=tuple(source.colour for source in sources),
    )
    record = first.provenance | {"axes": header.axes, "channels": [h.provenance for h in headers]}
    return Output.of(FileImage(data, header), None, record)


def suggest_name(names: Sequence[str]) -> str:
    """The words that all the layers' names have, so that a file is not named for one channel."""
    shared = [word for word in names[0].split() if all(word in x.split() for x in names)]
    return " ".join(shared) or names[0]


def _series(sources: Sequence[Source]) -> list[list[Source]]:
    """Layers from differently named series of one file are not each other's channels."""
    groups: dict[str, list[Source]] = {}
    one_file = len({source.path for source in sources}) == 1
    for source in sources:
        groups.setdefault(source.header().name if one_file else "", []).append(source)
    return list(groups.values())


def save_layers(sources: Sequence[Source], path: Path) -> Job[Path]:
    """Write layers with their axes, calibration and records.

    Layers that match become the channels of one image, and others a series each.
    """
    Inputs(source.path for source in sources if source.path).refuse(path)
    outputs = []
    for group in _series(sources):
        own = [Output.of(FileImage(s.data, s.header()), None, s.record) for s in group]
        outputs += [_as_channels(group, own)] if _are_channels(own) else own
    # The dialog asks before a file is replaced, but not before a folder such as an OME-Zarr is.
    saving = save(path, outputs, overwrite=path.is_file())
    yield from part_of(saving, 0, 1, 1, f"Saving {path.name}…")
    return path


def export_for_layer(source: Source, settings: Settings, path: Path) -> Job[str]:
    """Export the model with a layer as its sample, and give what to tell the user."""
    check_destination(path, filter(None, [source.path]), overwrite=True)
    sample = ImageArray.of(source.data, source.header(settings.axes).axes)
    warning = yield from export_model(path, sample, settings, overwrite=True)
    return f"Saved the model as {path}. {limits(sample)} {warning}".strip()
