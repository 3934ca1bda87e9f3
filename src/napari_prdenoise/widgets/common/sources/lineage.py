"""Where a layer came from. Splitting one drops its path, axis labels and units."""

import re
import weakref
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari.layers import Image
from napari.utils.history import get_open_history

from napari_prdenoise.widgets.common.layers import PATH_KEY, RECORD_KEY

# Split Stack ends its layers' names like this. Split RGB keeps the name, which napari then numbers.
SPLIT, NUMBERED = re.compile(r"(.+?)( layer \d+)+( \[\d+\])?"), re.compile(r" \[\d+\]$")


@dataclass(frozen=True)
class Origin:
    """A layer's file, axis labels and units, or those that it had before it was split.

    A layer that was split unseen has no `path`, but the `folders` in which a file may be called
    `stem`.
    """

    path: Path | None
    labels: tuple[str, ...]
    units: tuple[str, ...]
    stem: str = ""
    folders: tuple[Path, ...] = ()


# The name, shape and origin of the layer that was removed last: its parts are added next.
_removed: list[tuple[str, tuple[int, ...], Origin]] = []
_inherited: weakref.WeakKeyDictionary[Image, Origin] = weakref.WeakKeyDictionary()


def _own_path(layer: Image) -> Path | None:
    """ndevio adds a file's later scenes without a source, but with the reader that it used."""
    notes = layer.metadata
    ours = notes.get(RECORD_KEY, {}).get("source_file") or notes.get(PATH_KEY)
    path = layer.source.path or ours or getattr(notes.get("bioimage"), "path", None)
    return Path(path) if path else None


def origin_of(layer: Image) -> Origin:
    """What a layer says of itself, and otherwise what the one that it was made from said."""
    own = Origin(_own_path(layer), tuple(layer.axis_labels), tuple(map(str, layer.units)))
    copied = layer.source.parent and layer.source.parent()
    parent = _inherited.get(layer) or (origin_of(copied) if isinstance(copied, Image) else None)
    if parent and len(parent.labels) == layer.ndim:
        unnamed = all(re.fullmatch(r"(axis )?-?\d+", label) for label in own.labels)
        return replace(
            parent,
            path=own.path or parent.path,
            labels=parent.labels if unnamed else own.labels,
            units=parent.units if set(own.units) == {"pixel"} else own.units,
        )
    if split := SPLIT.fullmatch(layer.name):
        folders = (*map(Path, get_open_history()), Path())
        return replace(own, stem=NUMBERED.sub("", split[1]), folders=folders)
    return own


def _part(part: Image, name: str, shape: tuple[int, ...], whole: Origin) -> Origin | None:
    """The origin of a layer, if it was split from one of this name and shape."""
    own = tuple(part.data.shape)
    if NUMBERED.sub("", part.name).rpartition(" layer ")[0] == name:
        cuts = range(len(whole.labels))
    elif NUMBERED.sub("", part.name) == name and len(shape) > len(whole.labels):  # RGB.
        cuts = range(len(whole.labels), len(shape))
    else:
        return None
    for i in (i for i in cuts if shape[:i] + shape[i + 1 :] == own):
        labels, units = (x[:i] + x[i + 1 :] for x in (whole.labels, whole.units))
        return replace(whole, labels=labels, units=units)
    return None


def follow_splits(event: Any) -> None:
    """Note where the parts of a layer came from. It takes a layer list's additions and removals."""
    layer = event.value
    if not isinstance(layer, Image):
        return
    if event.type == "removed":
        _removed[:] = [(layer.name, tuple(layer.data.shape), origin_of(layer))]
    elif not layer.source.path:
        stacks = (x for x in event.source if layer.name.startswith(f"{x.name} layer "))
        wholes = [
            (x.name, tuple(x.data.shape), origin_of(x)) for x in stacks if isinstance(x, Image)
        ]
        if origin := next(filter(None, (_part(layer, *x) for x in wholes + _removed)), None):
            _inherited[layer] = origin
