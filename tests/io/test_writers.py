import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from ome_zarr_models.v04.image import Image as ValidatedImage
from scenery import noisy_blobs

from napari_prdenoise.arrays import regions
from napari_prdenoise.arrays.binning import pyramid
from napari_prdenoise.io.formats import create_images, open_images
from napari_prdenoise.io.metadata import Header


def write(path, image, axes, **fields):
    with create_images(path, [Header(image.shape, image.dtype, axes, **fields)], False) as [put]:
        for chunk in regions.chunks(image.shape, axes):
            put(chunk, image[chunk])


@pytest.mark.parametrize(
    ("name", "axes", "count"),
    [
        ("a.tif", "TCYX", 1),
        ("a.tif", "TCYX", 2),
        ("a.tif", "QCYX", 2),
        ("a.ome.tif", "TCYX", 1),
        ("a.zarr", "TCYX", 1),
        ("a.zarr", "TCYX", 2),
        ("a.png", "YX", 1),
    ],
)
def test_chunks_come_in_any_order_and_the_last_record_is_kept(
    tmp_path, monkeypatch, name, axes, count
):
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 1000)
    image = noisy_blobs((3, 2, 1100, 9)[-len(axes) :], dtype=np.uint8)
    records = [{"spike_pixels": 0, "model": "é <&>"} for _ in range(count)]
    headers = [Header(image.shape, image.dtype, axes, provenance=record) for record in records]
    chunks = sorted(regions.chunks(image.shape, axes), key=lambda c: [s.start for s in c[::-1]])
    with create_images(tmp_path / name, headers, False) as writers:
        for i, put in enumerate(writers):
            for chunk in chunks:
                records[i]["spike_pixels"] += 10**9 + i
                put(chunk, image[chunk] + i)
    images = open_images(tmp_path / name)
    assert [header.provenance for _, header in images] == records
    np.testing.assert_array_equal([data for data, _ in images], [image + i for i in range(count)])


def test_a_jpeg_keeps_its_last_record(tmp_path):
    record = {"software": "napari-prdenoise", "spike_pixels": 0}
    header = Header((8, 8), np.dtype("u1"), "YX", provenance=record)
    with create_images(tmp_path / "a.jpg", [header], False) as [put]:
        record["spike_pixels"] = 7
        put(np.s_[0:8, 0:8], np.zeros((8, 8), "u1"))
    [(_, header)] = open_images(tmp_path / "a.jpg")
    assert header.provenance == record


@pytest.mark.parametrize("name", ["a.ome.tif", "a.ome.zarr"])
@pytest.mark.parametrize("axes", ["QCYX", "QQYX", "QZYX"])
def test_unknown_axes_are_still_unknown_when_read_back(tmp_path, name, axes):
    image = noisy_blobs((3, 2, 8, 9))
    write(tmp_path / name, image, axes)
    [(data, header)] = open_images(tmp_path / name)
    assert header.axes == axes
    np.testing.assert_array_equal(data, image)


@pytest.mark.parametrize(("shape", "axes"), [((2, 1301, 603), "CYX"), ((1301, 603, 3), "YXS")])
def test_a_pyramid_stays_a_tiled_pyramid(tmp_path, monkeypatch, shape, axes):
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 1000)
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    levels = pyramid(image, axes)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(image, subifds=1, tile=(128, 128), metadata={"axes": axes})
        tiff.write(levels[1], subfiletype=1, tile=(128, 128), metadata=None)
    [(data, header)] = open_images(tmp_path / "a.ome.tif")
    write(tmp_path / "b.tif", np.asarray(data), axes, is_pyramid=header.is_pyramid)
    ome_types.from_tiff(tmp_path / "b.tif", validate=True)
    with tifffile.TiffFile(tmp_path / "b.tif") as tiff:
        for level, expected in zip(tiff.series[0].levels, levels, strict=True):
            assert level.keyframe.is_tiled
            np.testing.assert_array_equal(level.asarray(), expected)


def test_ome_zarr_0_4_stays_0_4(tmp_path, run):
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=2)
    group.create_array("0", data=noisy_blobs((2, 20, 24)))
    group.attrs["multiscales"] = [{"axes": list("cyx"), "datasets": [{"path": "0"}]}]
    assert run("denoise", tmp_path / "a.zarr", "-o", tmp_path / "b.zarr")[0] == 0
    result = zarr.open_group(tmp_path / "b.zarr", mode="r", zarr_format=2)
    assert ValidatedImage.from_zarr(result).attributes.multiscales[0].version == "0.4"
    assert (tmp_path / "b.zarr/0/1/0/0").is_file()
