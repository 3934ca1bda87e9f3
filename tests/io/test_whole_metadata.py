"""What a source's OME metadata holds is in its result, whether or not we know its meaning."""

import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from copies import copy, read, texts
from ome_types import model
from ome_zarr_models.v04.hcs import HCS as Plate04
from ome_zarr_models.v05.hcs import HCS as Plate05

from napari_prdenoise.io.formats import open_images
from napari_prdenoise.io.metadata import with_axes
from napari_prdenoise.jobs import drain
from napari_prdenoise.workflows.save import Output, save

FIELDS = np.random.default_rng(0).integers(0, 4096, (3, 2, 2, 16, 18), np.uint16)
WELLS = [(1, 2), (1, 2), (0, 0)]


@pytest.fixture
def plate(tmp_path):
    """Three fields in two wells, with an objective, a region and each plane's time and place."""
    path = tmp_path / "in.ome.tif"
    planes = {"DeltaT": [0, 1, 5, 6], "PositionX": [7.5] * 4, "ExposureTime": [0.1, 0.2] * 2}
    info = {"axes": "TCYX", "Plane": planes, "Description": "Fixed cells"}
    with tifffile.TiffWriter(path) as tiff:
        for field in FIELDS:
            tiff.write(field, metadata=info | {"Channel": {"PinholeSize": [40, 50]}})
    ome = ome_types.from_tiff(path)
    ome.instruments = [model.Instrument(objectives=[model.Objective(lens_na=1.4)])]
    ome.rois = [model.ROI(union=[model.Point(x=1, y=2)])]
    wells = {place: model.Well(row=place[0], column=place[1]) for place in WELLS}
    for i, (image, place) in enumerate(zip(ome.images, WELLS, strict=True)):
        image.instrument_ref = model.InstrumentRef(id=ome.instruments[0].id)
        image.roi_refs = [model.ROIRef(id=ome.rois[0].id)]
        link = model.ImageRef(id=image.id)
        wells[place].well_samples.append(model.WellSample(index=i, image_ref=link))
    ome.plates = [model.Plate(name="Screen 7", wells=list(wells.values()))]
    tifffile.tiffcomment(path, ome.to_xml().encode())
    return path


@pytest.mark.parametrize("between", ["a.ome.tif", "a.ome.zarr"])
def test_an_ome_tiff_keeps_all_of_its_description(plate, tmp_path, between):
    result = copy(copy(plate, tmp_path / between), tmp_path / "b.tif")
    before, after = ome_types.from_tiff(plate), ome_types.from_tiff(result, validate=True)
    assert (after.instruments, after.rois) == (before.instruments, before.rois)
    assert after.plates[0].name == "Screen 7"
    found = sorted((header.well, data.tolist()) for data, header in read(result))
    assert found == sorted(zip(WELLS, FIELDS.tolist(), strict=True))
    for image in after.images:
        assert image.pixels.planes == before.images[0].pixels.planes
        assert [channel.pinhole_size for channel in image.pixels.channels] == [40, 50]
        assert image.roi_refs and image.instrument_ref
        assert image.description.splitlines()[:-1] == ["Fixed cells"]


def test_a_plate_becomes_a_valid_ome_zarr_plate(plate, tmp_path):
    root = zarr.open_group(copy(plate, tmp_path / "a.zarr"), mode="r")
    wells = Plate05.from_zarr(root).attributes.ome.plate.wells
    assert [well.path for well in wells] == ["B/3", "A/1"]
    np.testing.assert_array_equal(root["B/3/1/0"], FIELDS[1])


def test_an_ome_zarr_plate_keeps_its_layout_and_attributes(tmp_path):
    layout = {"name": "Screen", "version": "0.4", "acquisitions": [{"id": 4}]}
    layout |= {"rows": [{"name": "A"}, {"name": "B"}], "columns": [{"name": "03"}]}
    layout["wells"] = [{"path": "B/03", "rowIndex": 1, "columnIndex": 0}]
    well = {"version": "0.4", "images": [{"path": "f1", "acquisition": 4}]}
    root = zarr.create_group(tmp_path / "in.zarr", zarr_format=2, attributes={"plate": layout})
    image = root.create_group("B/03", attributes={"well": well}).create_group("f1")
    image.create_array("0", data=FIELDS[0, 0, 0])
    pyramid = {"axes": ["y", "x"], "datasets": [{"path": "0"}]}
    image.update_attributes({"multiscales": [pyramid], "drug": "taxol"})
    result = zarr.open_group(copy(tmp_path / "in.zarr", tmp_path / "a.zarr"), mode="r")
    Plate04.from_zarr(result)
    assert (result.attrs["plate"], result["B/03"].attrs["well"]) == (layout, well)
    assert result["B/03/f1"].attrs["drug"] == "taxol"
    ome = ome_types.from_tiff(copy(tmp_path / "in.zarr", tmp_path / "a.ome.tif"), validate=True)
    assert [(well.row, well.column) for well in ome.plates[0].wells] == [(1, 0)]


def test_one_field_with_other_axes_keeps_its_planes_and_leaves_no_loose_link(plate, tmp_path):
    images = open_images(plate)
    drain(save(tmp_path / "a.tif", [Output.of(with_axes(images[2], "ZCYX"), None, {})]))
    ome = ome_types.from_tiff(tmp_path / "a.tif", validate=True)
    planes = [(plane.the_z, plane.the_c, plane.delta_t) for plane in ome.images[0].pixels.planes]
    assert planes == [(0, 0, 0), (0, 1, 1), (1, 0, 5), (1, 1, 6)]
    samples = [sample for well in ome.plates[0].wells for sample in well.well_samples]
    assert [bool(sample.image_ref) for sample in samples] == [False, False, True]


@pytest.mark.parametrize(
    ("old", "new", "kept_as_text"),
    [
        ('LensNA="1.4"', 'LensNA="1.4" Immersion="Silicone"', True),
        ('PositionX="7.5"', 'PositionX="7.5" PositionXUnit="um"', True),
        ("OME/2016-06", "OME/2015-01", False),
    ],
)
def test_a_faulty_or_old_description_costs_nothing(plate, tmp_path, old, new, kept_as_text):
    xml = tifffile.tiffcomment(plate).replace(old, new)
    tifffile.tiffcomment(plate, xml.encode())
    ome = ome_types.from_tiff(copy(plate, tmp_path / "a.tif"), validate=True)
    assert [plane.position_x for plane in ome.images[0].pixels.planes] == [7.5] * 4
    assert len(ome.plates[0].wells) == 2
    if kept_as_text:
        assert new in texts(ome)["The source's OME-XML"]
    else:
        assert ome.instruments[0].objectives[0].lens_na == pytest.approx(1.4)


def test_axes_that_were_folded_into_time_are_not_folded_again(tmp_path):
    tifffile.imwrite(tmp_path / "in.ome.tif", FIELDS[:, :, 0], metadata={"axes": "THYX"})
    [(data, header)] = read(copy(tmp_path / "in.ome.tif", tmp_path / "a.ome.tif"))
    assert header.axes == "THYX"
    np.testing.assert_array_equal(data, FIELDS[:, :, 0])
