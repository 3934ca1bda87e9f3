"""The public function that opens files."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_prdenoise.workflows.reading import Image


def read_images(path: str | Path, *, movie: bool = False) -> "list[Image]":
    """Open every scene or series of a file, in any format that the command reads.

    Parameters
    ----------
    path
        A file or an OME-Zarr store. With `movie`, a folder.
    movie
        Whether to join the folder's numbered files as the frames of a movie.

    Returns
    -------
    list of Image
        Each has `.data` (a lazy dask array), `.axes`, `.name`, `.steps` (the size and unit of a
        step along each calibrated axis) and `.channel_names`.

    Raises
    ------
    ValueError
        If a file cannot be read, or the folder's files are no movie.

    Warns
    -----
    UserWarning
        If there is something unusual in how a file was read.
    """
    from napari_prdenoise.workflows.reading import read_file, read_movies

    images, notes = read_movies(Path(path)) if movie else read_file(Path(path))
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return images
