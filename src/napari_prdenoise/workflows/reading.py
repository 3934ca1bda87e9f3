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


def read_file(path: Path) -> tuple[list[Image], list[str]]:
    """The images of a file, and any notes on how they were read."""
    if is_folder(path):
        raise ValueError(f"{path} is a folder. If its files are frames, pass movie=True.")
    images = open_images(path)
    notes = dict.fromkeys(header.note for _, header in images if header.note)
    return list(map(lazily, images)), list(notes)


def read_movies(folder: Path) -> tuple[list[Image], list[str]]:
    """The movies that a folder's numbered files form, and a note on each that lacks frames."""
    movies = find_movies(walk(folder)) if is_folder(folder) else []
    if not movies:
        raise ValueError(f"{folder} is not a folder of numbered files, such as cell_001.tif.")
    images = [
        image._replace(name=f"{movie.name} {image.name}".strip())
        for movie in movies
        for image in map(lazily, read_movie(movie.frames, movie.letter))
    ]
    return images, [movie.note for movie in movies if movie.missing]
