"""Axes, regions, dtypes, binning and invalid pixels, for any kind of array. No torch."""

from napari_prdenoise.arrays.pairs import ImagePair
from napari_prdenoise.arrays.regions import Region
from napari_prdenoise.arrays.views import Sliceable
from napari_prdenoise.arrays.wrapper import ImageArray

__all__ = ["ImageArray", "ImagePair", "Region", "Sliceable"]
