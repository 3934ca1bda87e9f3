"""Fills the tiles of a pyramidal TIFF, which viewers of slides need."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import tifffile

from napari_prdenoise.arrays import Region
from napari_prdenoise.arrays.binning import halve, level_count
from napari_prdenoise.arrays.blocks import touched_blocks
from napari_prdenoise.io.metadata import Header, Write

TILE = 256


def level_shapes(header: Header) -> list[tuple[int, ...]]:
    """The image's shape, and that of each of its halvings."""
    sizes = list(zip(header.shape, header.axes, strict=True))
    count = level_count(header.length("Y"), header.length("X"))
    return [tuple(-(-n >> i) if a in "YX" else n for n, a in sizes) for i in range(count)]


def _tile_offsets(path: Path, header: Header, first_page: int) -> list[np.ndarray]:
    """Where each level's tiles start, with the axes (planes..., Y, X)."""
    offsets = []
    with tifffile.TiffFile(path) as tiff:
        pages = [tiff.pages.get(first_page + i) for i in range(math.prod(header.grid))]
        for level in zip(*([page, *(page.pages or ())] for page in pages), strict=True):
            grid = (*header.grid, -1, math.ceil(level[0].shape[1] / TILE))
            offsets.append(np.reshape([page.dataoffsets for page in level], grid))
    return offsets


def tile_writer(path: Path, header: Header, first_page: int) -> Write:
    """Writes bands to every level of the image at `first_page`, once the file is laid out."""
    y, offsets = header.axes.index("Y"), cache(lambda: _tile_offsets(path, header, first_page))

    def write(region: Region, block: np.ndarray) -> None:
        block = block.astype(header.dtype, copy=False)
        with path.open("r+b") as file:
            for level, tiles in enumerate(offsets()):
                block = halve(block, y, y + 1) if level else block
                top = region[y].start >> level
                band = (*region[:y], slice(top, top + block.shape[y]), slice(0, block.shape[y + 1]))
                for number, in_tile, in_band in touched_blocks(band, [1] * y + [TILE, TILE]):
                    piece = block[in_band][(0,) * y]
                    rows = np.zeros((len(piece), TILE, *piece.shape[2:]), header.dtype)
                    rows[:, in_tile[-1]] = piece
                    file.seek(int(tiles[number]) + in_tile[-2].start * rows[0].nbytes)
                    file.write(rows.data)

    return write
