"""Odd metadata from other programs never keeps a file's pixels from being read and written."""

import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from copies import copy, read
from PIL.PngImagePlugin import PngInfo

from napari_prdenoise.io.metadata import Step

STACK = np.random.default_rng(0).integers(0, 256, (2, 20, 24), np.uint8)


def copied(source, name="out.tif"):
    """The header of a copy, whose pixels must be the source's."""
    [(data, header)] = read(copy(source, source.with_name(name)))
    np.testing.assert_array_equal(data, STACK)
    return header


@pytest.mark.parametrize("comment", ["Created with GIMP", "12"])
def test_a_pngs_comment_is_not_our_record(tmp_path, comment):
    texts = PngInfo()
    texts.add_text("comment", comment)
    PIL.Image.fromarray(STACK[0]).save(tmp_path / "a.png", pnginfo=texts)
    [(data, header)] = read(tmp_path / "a.png")
    np.testing.assert_array_equal(data, STACK[0])
    assert header.provenance == {}


@pytest.mark.parametrize(
    ("metadata", "axes", "names"),
    [
        ({"axes": "zyx"}, "ZYX", ()),
        ({"axes": "NHW"}, "QYX", ()),
        ({"axes": "TYX", "steps": 100, "name": 7, "channel_names": None}, "TYX", ()),
        ({"axes": "CYX", "channel_names": [405, 488]}, "CYX", ("405", "488")),
    ],
    ids=str,
)
def test_what_a_script_told_tifffile_to_store(tmp_path, metadata, axes, names):
    tifffile.imwrite(tmp_path / "a.tif", STACK, metadata=metadata)
    header = copied(tmp_path / "a.tif", "out.ome.tif")
    assert (header.axes, header.channel_names) == (axes, names)


@pytest.mark.parametrize(
    ("old", "new", "size"),
    [
        ('"0.25"', '"0,25"', Step(0.25, "µm")),
        ('"0.25"', '""', None),
        ('"0.25"', '"Infinity"', None),
        ('Color="255"', 'Color="#FF0000"', Step(0.25, "µm")),
        ('DeltaT="1.5"', 'DeltaT="1,5"', Step(0.25, "µm")),
    ],
)
def test_faulty_numbers_in_ome_xml(tmp_path, old, new, size):
    path = tmp_path / "a.ome.tif"
    info = {"axes": "TYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
    info |= {"Channel": {"Color": [255]}, "Plane": {"DeltaT": [0, 1.5]}}
    tifffile.imwrite(path, STACK, metadata=info)
    xml = tifffile.tiffcomment(path)
    assert old in xml
    tifffile.tiffcomment(path, xml.replace(old, new).encode())
    assert copied(path).steps.get("X") == size


@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif", "out.zarr"])
@pytest.mark.parametrize("scale", [-0.5, 0])
def test_a_store_with_mirrored_axes_or_no_scale(tmp_path, name, scale):
    group = zarr.create_group(tmp_path / "a.zarr")
    group.create_array("0", data=STACK)
    axes = [{"name": letter, "type": "space", "unit": "micrometer"} for letter in "zyx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [scale] * 3}]}
    group.attrs["multiscales"] = [{"axes": axes, "datasets": [level]}]
    size = scale if name == "out.zarr" else abs(scale)  # A TIFF cannot mirror an axis.
    expected = dict.fromkeys("ZYX", Step(size, "µm")) if scale else {}
    assert copied(tmp_path / "a.zarr", name).steps == expected


def test_a_calibration_functions_unit_outside_ascii(tmp_path):
    path = tmp_path / "a.tif"
    info = {"axes": "ZYX", "cf": 0, "c0": 1.0, "c1": 2.0, "vunit": "degrees"}
    tifffile.imwrite(path, STACK, imagej=True, metadata=info)
    text = tifffile.tiffcomment(path).replace("degrees", "°C")
    tifffile.tiffcomment(path, text.encode("latin-1"))
    assert copied(path).native["imagej"]["vunit"] == "\\u00B0C"
