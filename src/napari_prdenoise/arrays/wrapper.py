"""Reads one plane of an image for measuring."""

from typing import Any

import numpy as np

from napari_prdenoise.arrays import regions
from napari_prdenoise.arrays.axes import colour_planes
from napari_prdenoise.arrays.regions import Region
from napari_prdenoise.memory import fits_in_memory

# Scoring a plane takes about this many float64 copies of it.
COPIES = 12


def read_planes(image: Any, region: Region, axes: str) -> np.ndarray:
    """A float64 copy of one plane's region, of shape (samples, Y, X) and without alpha."""
    if not fits_in_memory((COPIES, regions.size_of(region)), np.dtype(np.float64)):
        raise ValueError("A plane this large cannot be measured in memory. Measure a part of it.")
    planes = colour_planes(np.asarray(image[region]), axes)
    return np.array(planes.reshape(planes.shape[-3:]), np.float64, order="C")
