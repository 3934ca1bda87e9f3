"""One way to read NumPy, dask, zarr, xarray and HDF5 arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_prdenoise.arrays import regions
from napari_prdenoise.arrays.axes import channel_axis, colour_planes, resolve_axes
from napari_prdenoise.arrays.blocks import decoded_once
from napari_prdenoise.arrays.regions import Region
from napari_prdenoise.arrays.views import Sliceable
from napari_prdenoise.memory import fits_in_memory

# Scoring a plane takes about this many float64 copies of it.
COPIES = 12


def _inside(image: Any) -> Any:
    """Asking an xarray for its data loads all of a file, unless dask reads it."""
    if not getattr(image, "_in_memory", True) and image.chunks is None:
        return getattr(image, "variable", image)
    return getattr(image, "data", image)  # An HDF5 dataset has dims too, but no data.


def as_sliceable(image: Any) -> Sliceable:
    """The array that holds an image's pixels. A lazy one is not read.

    Masked pixels become NaN, an xarray gives up the array inside it, and whatever has no NumPy
    dtype, such as a list, is converted.
    """
    if isinstance(image, np.ma.MaskedArray) and np.ma.is_masked(image):
        return np.where(image.mask, np.float32("nan"), image.data)
    if hasattr(image, "dims"):
        image = _inside(image)
    return image if isinstance(getattr(image, "dtype", None), np.dtype) else np.asarray(image)


def _dimension_names(image: Any) -> tuple[str, ...]:
    """xarray's dims, the labels of HDF5's, or zarr's dimension names."""
    names = getattr(getattr(image, "metadata", None), "dimension_names", None)
    return tuple(str(getattr(x, "label", x) or "") for x in names or getattr(image, "dims", ()))


@dataclass(frozen=True, eq=False)
class ImageArray:
    """An array of any library, with what its axes mean. Only `read` and `read_planes` read it.

    `axes` has a letter for each axis.
    """

    data: Sliceable
    axes: str

    @classmethod
    def of(cls, image: object, axes: str | None = None) -> "ImageArray":
        """Wrap what a user gave, raising ValueError unless it is an image that `axes` fit.

        Without `axes`, they go by the names of its dimensions, or else by its shape and dtype.
        """
        data = as_sliceable(image)
        axes = resolve_axes(data.shape, data.dtype, axes, _dimension_names(image))
        return cls(decoded_once(data, axes), axes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(self.data.shape)

    @property
    def dtype(self) -> np.dtype:
        """The type of the pixels as they are stored."""
        return self.data.dtype

    @property
    def is_rgb(self) -> bool:
        """Whether there are three or four samples, whatever they show."""
        return "S" in self.axes and self.shape[self.axes.index("S")] >= 3

    def read(self, region: Region) -> np.ndarray:
        """A region's pixels as they are stored. This may be a view, so never write to it."""
        return np.asarray(self.data[region])

    def channel_of(self, region: Region) -> int:
        """The first channel that a region holds, or 0 if the image has no channels."""
        axis = channel_axis(self.shape, self.axes)
        return 0 if axis is None else region[axis].start

    def read_planes(self, region: Region) -> np.ndarray:
        """A float64 copy of one plane's region, of shape (samples, Y, X) and without alpha."""
        if not fits_in_memory((COPIES, regions.size_of(region)), np.dtype(np.float64)):
            raise ValueError(
                "A plane this large cannot be measured in memory. Measure a part of it."
            )
        planes = colour_planes(self.read(region), self.axes)
        return np.array(planes.reshape(planes.shape[-3:]), np.float64, order="C")
