"""Our files open, with their axes and calibration, in the programs that people take them to."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from napari.components import ViewerModel
from napari_ome_zarr._reader import napari_get_reader
from scenery import noisy_blobs

IMAGEJ = Path("/usr/share/java/ij.jar")
STACK = (noisy_blobs((4, 3, 2, 20, 24)) * 16).astype(np.uint16)
RAMP = np.arange(256, dtype=np.uint8)
RED, CYAN = np.outer([1, 0, 0], RAMP).astype("u1"), np.outer([0, 1, 1], RAMP).astype("u1")


@pytest.fixture
def hyperstack(tmp_path):
    info = {"axes": "TZCYX", "unit": "um", "spacing": 0.4, "finterval": 250, "tunit": "ms"}
    info |= {"Labels": ["Actin", "DNA"] * 12, "LUTs": [RED, CYAN]}
    tifffile.imwrite(tmp_path / "in.tif", STACK, imagej=True, resolution=(8, 4), metadata=info)
    return tmp_path / "in.tif"


@pytest.mark.skipif(
    not (IMAGEJ.exists() and shutil.which("javac")), reason="needs Debian's libij-java and a JDK"
)
def test_imagej(run, tmp_path, hyperstack):
    quartic = {"cf": 3, "c0": 1.0, "c1": 2.0, "c2": 0.01, "c3": 1e-6, "c4": 1e-9, "zeroclip": True}
    tifffile.imwrite(
        tmp_path / "od.tif", STACK[0, 0, 0], imagej=True, metadata=quartic | {"vunit": "OD"}
    )
    assert run("denoise", hyperstack, tmp_path / "od.tif", "-o", tmp_path / "out")[0] == 0
    paths = tmp_path / "out/in.tif", tmp_path / "out/od.tif"
    command = (
        "java",
        "-Djava.awt.headless=true",
        "-cp",
        IMAGEJ,
        Path(__file__).with_name("Describe.java"),
    )
    text = subprocess.run([*command, *paths], capture_output=True, text=True, check=True).stdout
    stack, calibrated = (line.split("\t") for line in text.splitlines())
    assert stack[:9] == ["4", "3", "2", "0.125", "0.25", "0.4", "micron", "250.0", "ms"]
    assert float(stack[9]) == tifffile.imread(paths[0])[-1, -1, -1, 2, 3]
    assert stack[10:12] == ["DNA", "true"]
    value = float(tifffile.imread(paths[1])[2, 3])
    assert float(calibrated[9]) == pytest.approx(np.polyval([1e-9, 1e-6, 0.01, 2, 1], value))
    with tifffile.TiffFile(paths[1]) as tiff:
        assert tiff.imagej_metadata["zeroclip"] is True


def layers_of(path):
    viewer = ViewerModel()
    for data, options, _ in napari_get_reader(str(path))(str(path)):
        viewer.add_image(data, **options)
    return viewer.layers


def test_napari_ome_zarr_shows_named_channels_in_their_colours(run, tmp_path, hyperstack):
    assert run("denoise", hyperstack, "-o", tmp_path / "a.zarr", "--strength", 0)[0] == 0
    layers = layers_of(tmp_path / "a.zarr")
    assert [layer.name.split()[-1] for layer in layers] == ["Actin", "DNA"]
    assert [layer.colormap.colors[-1, :3].tolist() for layer in layers] == [[1, 0, 0], [0, 1, 1]]
    for c, layer in enumerate(layers):
        assert layer.scale.tolist() == [250, 0.4, 0.25, 0.125]
        assert tuple(layer.axis_labels) == tuple("tzyx")
        np.testing.assert_array_equal(
            layer.data[0] if layer.multiscale else layer.data, STACK[:, :, c]
        )


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_napari_ome_zarr_opens_a_store_of_several_images(run, tmp_path, zarr_format):
    root = zarr.create_group(tmp_path / "in.zarr", zarr_format=zarr_format)
    for i in range(2):
        root.create_array(f"{i}/0", data=STACK[i, :, 0])
        level = {"path": "0", "coordinateTransformations": [{"scale": [2, 0.5, 0.5 + i]}]}
        root[str(i)].attrs["multiscales"] = [{"axes": list("zyx"), "datasets": [level]}]
    assert run("denoise", tmp_path / "in.zarr", "-o", tmp_path / "a.zarr", "--strength", 0)[0] == 0
    assert zarr.open_group(tmp_path / "a.zarr").metadata.zarr_format == zarr_format
    assert (
        len(ome_types.from_xml(tmp_path / "a.zarr/OME/METADATA.ome.xml", validate=True).images) == 2
    )
    layers = layers_of(tmp_path / "a.zarr")
    assert [layer.scale.tolist() for layer in layers] == [[2, 0.5, 0.5], [2, 0.5, 1.5]]
    for i, layer in enumerate(layers):
        np.testing.assert_array_equal(
            layer.data[0] if layer.multiscale else layer.data, STACK[i, :, 0]
        )
