"""Two images, read one pair of planes at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_prdenoise.arrays import regions
from napari_prdenoise.arrays.axes import UNKNOWN
from napari_prdenoise.arrays.regions import Region
from napari_prdenoise.arrays.wrapper import ImageArray, as_sliceable


@dataclass(frozen=True)
class ImagePair:
    """`region` limits what is read, and the 2-D `mask` what is counted within each plane of it."""

    first: ImageArray
    second: ImageArray
    region: Region
    mask: np.ndarray | None = None

    @classmethod
    def of(cls, first: object, second: object, axes: str | None) -> "ImagePair":
        """Pair the whole of two arrays of one shape. Without `axes`, they are guessed."""
        a, b = as_sliceable(first), as_sliceable(second)
        if tuple(a.shape) != tuple(b.shape):
            raise ValueError(
                f"The images have different shapes, {tuple(a.shape)} and "
                f"{tuple(b.shape)}. Compare images of one shape."
            )
        # Denoised RGB is float and has no names, so the image that tells most gives the axes.
        found = (ImageArray.of(x, axes).axes for x in (first, second))
        axes = max(found, key=lambda own: (-own.count(UNKNOWN), "S" in own))
        return cls(ImageArray.of(a, axes), ImageArray.of(b, axes), regions.whole(a.shape))

    @property
    def axes(self) -> str:
        """The letters that the two images share."""
        return self.first.axes

    def __len__(self) -> int:
        sizes = zip(regions.shape_of(self.region), self.axes, strict=True)
        return math.prod(size for size, letter in sizes if letter not in "YXS")

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Float64 planes of shape (samples, Y, X), and which pixels count.

        Pixels that are not finite in both do not count, and are set to the mean of the rest.
        """
        for region in regions.split_planes(self.region, self.axes):
            a, b = (image.read_planes(region) for image in (self.first, self.second))
            finite = (np.isfinite(a) & np.isfinite(b)).all(0)
            if not finite.all():
                for plane in (a, b):
                    plane[:, ~finite] = plane[:, finite].mean() if finite.any() else 0
            yield a, b, finite if self.mask is None else finite & self.mask
