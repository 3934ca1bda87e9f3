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
    def read(
        cls,
        image: ImageArray,
        region: Region,
        axis: int | None = None,
        held: "Pieces | None" = None,
    ) -> "Pieces":
        """Hold a region. If it has slid along `axis` from what is `held`, only the rest is read."""
        if isinstance(image.data, Pieces):
            return image.data
        if isinstance(image.data, np.ndarray):
            return cls(image.shape, image.dtype, [(regions.whole(image.shape), image.data)])
        kept = []
        if held is not None and axis is not None:
            start = region[axis].start
            for place, array in held.pieces:
                if regions.along(place, axis, region[axis]) == region and start in range(
                    place[axis].start, place[axis].stop
                ):
                    kept.append((place, array))
                    start = place[axis].stop
            region = regions.along(region, axis, slice(start, max(region[axis].stop, start)))
            held.pieces.clear()  # Frees the others before more is read.
        fresh = [(region, image.read(region))] if regions.size_of(region) else []
        return cls(image.shape, image.dtype, kept + fresh)

    def _overlaps(self, region: Region) -> list[Piece]:
        shared = ((regions.overlap(place, region), place, array) for place, array in self.pieces)
        return [(part, array[regions.within(part, place)]) for part, place, array in shared if part]

    def __getitem__(self, region: Region) -> np.ndarray:
        parts = self._overlaps(region)
        if len(parts) == 1:
            return parts[0][1]
        joined = np.empty(regions.shape_of(region), self.dtype)
        for place, array in parts:
            joined[regions.within(place, region)] = array
        return joined

    def runs(self, region: Region, axis: int) -> list[np.ndarray]:
        """A region, cut along `axis` where the pieces are, so that few of them need copying."""
        runs: dict[int, list[Piece]] = {}
        for piece in self._overlaps(region):
            runs.setdefault(piece[0][axis].start, []).append(piece)
        return [
            Pieces(self.shape, self.dtype, run)[regions.along(region, axis, run[0][0][axis])]
            for _, run in sorted(runs.items())
        ]
