"""HDF5, through h5py. The format does not say which arrays are images."""

from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  It adds LZ4 and other kinds of compression to h5py.
import numpy as np

from napari_prdenoise.arrays import ImageArray, Region
from napari_prdenoise.arrays.blocks import decoded_once
from napari_prdenoise.arrays.views import LazyArray
from napari_prdenoise.io.metadata import FileImage, Header, Step, as_text, in_file_order, with_note
from napari_prdenoise.io.stamps import refuse_changed, stamp

# An array with a shorter side than this is a table.
SHORTEST_SIDE = 16


class Dataset(LazyArray):
    """An array in a file that is open only while it is read."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset.shape, dataset.dtype.newbyteorder("="))
        self._path, self._name = Path(dataset.file.filename).resolve(), dataset.name
        self._stamp, self.chunks = stamp(self._path), dataset.chunks

    def read(self, region: Region) -> np.ndarray:
        """A region's pixels, decoded from the file."""
        refuse_changed(self._path, self._stamp, stamp(self._path))
        with h5py.File(self._path, "r") as file:
            return file[self._name][region].astype(self.dtype, copy=False)


def _axes(dataset: Any) -> str | None:
    """An image's axes, by its dimensions' labels or its shape. None for anything else."""
    if dataset.dtype.kind not in "iuf" or dataset.ndim < 2 or not dataset.size:
        return None
    axes = ImageArray.of(dataset).axes
    if axes == "QYX" and "element_size_um" in dataset.attrs:
        axes = "ZYX"
    return axes if min(dataset.shape[axes.index(a)] for a in "YX") >= SHORTEST_SIDE else None


def _read_image(dataset: Any, axes: str, attributes: str) -> FileImage:
    # Fiji and ilastik give the sizes in this attribute.
    sizes = np.ravel(dataset.attrs.get("element_size_um", []))[::-1].tolist()
    data = Dataset(dataset)
    header = Header(
        data.shape,
        data.dtype,
        axes,
        name=dataset.name.lstrip("/"),
        steps={a: Step(size, "µm") for a, size in zip("XYZ", sizes, strict=False) if size > 0},
        native={"ome": {}},
        maker={"HDF5 attributes": attributes},
    )
    return in_file_order(decoded_once(data, axes), header)


def read(path: Path) -> list[FileImage]:
    """Every array of numbers that has the shape of an image."""
    with h5py.File(path, "r") as file:
        entries = [file]
        file.visititems(lambda _, entry: entries.append(entry))
        attributes = as_text({entry.name: dict(entry.attrs) for entry in entries if entry.attrs})
        found = [(entry, _axes(entry)) for entry in entries if isinstance(entry, h5py.Dataset)]
        images = [_read_image(dataset, axes, attributes) for dataset, axes in found if axes]
        return with_note(images, [dataset.name[1:] for dataset, axes in found if not axes])
