"""Where an uncertainty map goes, and how it is shown."""

from pathlib import Path

import numpy as np
import pytest
import zarr
from scenery import noisy_blobs

from napari_prdenoise.workflows.save import map_path


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("a.1.tif", "a.1_uncertainty.tif"),
        ("a.OME.TIF", "a_uncertainty.OME.TIF"),
        ("a.ome.zarr", "a_uncertainty.ome.zarr"),
        ("a.png", "a_uncertainty.tif"),
    ],
)
def test_a_map_goes_beside_its_result(result, expected):
    assert map_path(Path("out", result)) == Path("out", expected)


def test_a_map_is_not_shown_in_the_window_of_its_source(tmp_path, run):
    window = {"min": 0, "max": 65535, "start": 1000, "end": 1300}
    omero = {"channels": [{"label": "GFP", "color": "00FF00", "window": window}]}
    pyramid = {"axes": ["y", "x"], "datasets": [{"path": "0"}]}
    attributes = {"multiscales": [pyramid], "omero": omero}
    group = zarr.create_group(tmp_path / "in.zarr", zarr_format=2, attributes=attributes)
    group.create_array("0", data=1000 + noisy_blobs((40, 50), dtype=np.uint16))
    assert run("denoise", tmp_path / "in.zarr", "-o", tmp_path / "a.zarr", "--uncertainty")[0] == 0
    assert zarr.open_group(tmp_path / "a.zarr").attrs["omero"] == omero
    errors = zarr.open_group(tmp_path / "a_uncertainty.zarr")
    [channel] = errors.attrs["omero"]["channels"]
    assert (channel["label"], channel["color"]) == ("GFP", "00FF00")
    assert channel["window"]["end"] == errors["0"][:].max()
