"""Axes, regions, dtypes and binning, for any kind of array. No torch."""

from napari_prdenoise.arrays.pairs import ImagePair
from napari_prdenoise.arrays.regions import Region
from napari_prdenoise.arrays.views import Sliceable
from napari_prdenoise.arrays.wrapper import ImageArray

__all__ = ["ImageArray", "ImagePair", "Region", "Sliceable"]
