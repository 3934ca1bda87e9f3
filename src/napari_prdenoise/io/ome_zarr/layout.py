"""The axes and attributes of an OME-Zarr, as both reading and writing need them."""

from typing import Any

import zarr

from napari_prdenoise.io.metadata import name_axes

AXIS_TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}
OME_XML = "OME/METADATA.ome.xml"


def ome_attributes(group: zarr.Group) -> dict[str, Any]:
    """A group's OME attributes, which from version 0.5 lie under a key of their own."""
    attributes: Any = group.attrs.asdict()
    return attributes.get("ome", attributes)


def ome_letters(axes: str) -> str:
    """What OME-Zarr calls these axes: RGB samples are channels, and no axis is unknown."""
    if "S" in axes and "C" in axes:
        raise ValueError("OME-Zarr cannot hold channels of RGB images. Write a .tif.")
    return name_axes(axes.replace("S", "C"))


def ome_order(axes: str) -> list[int]:
    """The permutation that puts the axes in the order TCZYX, as the specification demands."""
    letters = ome_letters(axes)
    return [letters.index(letter) for letter in AXIS_TYPES if letter in letters]
