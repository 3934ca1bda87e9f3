"""The parts of an image that have been read, addressed as the whole image is."""

from dataclasses import dataclass

import numpy as np

from napari_prdenoise.arrays import regions
from napari_prdenoise.arrays.regions import Region
from napari_prdenoise.arrays.wrapper import ImageArray

Piece = tuple[Region, np.ndarray]


@dataclass(frozen=True)
class Pieces:
    """Arrays that do not overlap, each with its place. Only what they cover can be read."""

    shape: tuple[int, ...]
    dtype: np.dtype
    pieces: list[Piece]

    @classmethod
    def read(cls, image: ImageArray, region: Region) -> "Pieces":
        """Hold a region, unless the image is in memory already."""
        if isinstance(image.data, Pieces):
            return image.data
        if isinstance(image.data, np.ndarray):
            region = regions.whole(image.shape)
        return cls(image.shape, image.dtype, [(region, image.read(region))])

    def __getitem__(self, region: Region) -> np.ndarray:
        shared = ((regions.overlap(place, region), place, array) for place, array in self.pieces)
        parts = [(part, x[regions.within(part, place)]) for part, place, x in shared if part]
        if len(parts) == 1:
            return parts[0][1]
        joined = np.empty(regions.shape_of(region), self.dtype)
        for place, array in parts:
            joined[regions.within(place, region)] = array
        return joined
