"""Files as lazy arrays, for the Python API."""

from pathlib import Path
from typing import NamedTuple

import dask.array as da
import numpy as np

from napari_prdenoise.arrays import Region, Sliceable, regions
from napari_prdenoise.io.formats import open_images
from napari_prdenoise.io.metadata import FileImage, Step
from napari_prdenoise.io.movies import read_movie
from napari_prdenoise.workflows.sequences import find_movies
from napari_prdenoise.workflows.tasks import is_folder, walk


class Image(NamedTuple):
    """One scene or series of a file. `read_images` documents the fields."""

    data: da.Array
    axes: str
    name: str
    steps: dict[str, Step]
    channel_names: tuple[str, ...]


def _read_chunk(data: Sliceable, region: Region) -> np.ndarray:
    """With its own getter dask would pass on integers and strides, which files do not take."""
    return np.asarray(data[region])


def lazily(image: FileImage) -> Image:
    """An image with its pixels as a dask array."""
    data, header = image
    lazy = da.from_array(
        data,
        tuple(regions.chunk_steps(header.shape, header.axes)),
        name=False,
        getitem=_read_chunk,
        meta=np.empty((0,) * len(header.shape), header.dtype),
    )
    return Image(lazy, header.axes, header.name, header.steps, header.channel_names)


def read(path: Path, movie: bool) -> tuple[list[Image], list[str]]:
    """The images of a file, or the movies in a folder, and any notes on how they were read."""
    notes = []
    if not movie:
        if is_folder(path):
            raise ValueError(f"{path} is a folder. If its files are frames, pass movie=True.")
        with open_images(path) as opened:
            images = list(map(lazily, opened))
        return images, list(dict.fromkeys(header.note for _, header in opened if header.note))
    movies, images = find_movies(walk(path) if is_folder(path) else []), []
    if not movies:
        raise ValueError(f"{path} is not a folder of numbered files, such as cell_001.tif.")
    for own in movies:
        joined = map(lazily, read_movie(own.frames, own.letter))
        images += [image._replace(name=f"{own.name} {image.name}".strip()) for image in joined]
        notes += [own.note] if own.missing else []
    return images, notes
