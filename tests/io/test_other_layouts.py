"""Instruments' formats in layouts that the sample files lack. The files are made here."""

import struct

import h5py
import hdf5plugin
import mrc
import mrcfile
import numpy as np
import PIL.Image
import pytest
import tifffile
from copies import copy, read
from pylibCZIrw import czi

from napari_prdenoise.io.metadata import Step
from napari_prdenoise.workflows.tasks import list_tasks

PLANES = np.random.default_rng(0).integers(0, 4096, (24, 20, 26), np.uint16)
RGB = np.random.default_rng(0).integers(0, 256, (20, 26, 3), np.uint8)


def through(path):
    """What an OME-TIFF that was written from a file holds."""
    return read(copy(path, path.with_name("out.ome.tif")))


def assert_pixels(images, expected):
    for (data, _), own in zip(images, expected, strict=True):
        np.testing.assert_array_equal(data, own, strict=True)


def test_a_czi_mosaic_with_a_colour_and_a_gray_channel(tmp_path):
    with czi.create_czi(str(tmp_path / "é.czi"), compression_options="zstd1:") as file:
        for i in range(2):
            file.write(np.ascontiguousarray(RGB[::-1, :, ::-1] + i), (-40 + 26 * i, 7), {"C": 0})
        file.write(PLANES[0], (-40, 7), {"C": 1})
        file.write_metadata(channel_names={0: "Bright", 1: "DAPI"}, scale_x=2e-7, scale_y=2e-7)
    images = through(tmp_path / "é.czi")
    assert_pixels(images, [np.hstack([RGB[::-1], RGB[::-1] + 1]), PLANES[0]])
    assert [header.channel_names for _, header in images] == [("Bright",), ("DAPI",)]
    assert images[0][1].steps["X"] == (pytest.approx(0.2), "µm")


def test_czi_scenes_of_different_depths_and_a_channel_at_one_depth(tmp_path):
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for z in range(3):
            file.write(PLANES[z], plane={"Z": z})
        file.write(PLANES[3], plane={"Z": 1, "C": 1})
        for z in range(2):  # This scene overlaps the first.
            file.write(PLANES[4 + z], (5, 5), {"Z": z}, scene=1)
    assert_pixels(through(tmp_path / "a.czi"), [PLANES[:3], PLANES[3], PLANES[4:6]])


def lif_entry(number, dimensions, channels, more=""):
    """A dimension is its number, length and stride, and a channel its tag, bits and offset."""
    lines = [
        f'<DimensionDescription DimID="{kind}" NumberOfElements="{n}" Origin="0" '
        f'Length="{(n - 1) * 5e-7}" Unit="m" BitInc="0" BytesInc="{stride}"/>'
        for kind, n, stride in dimensions
    ]
    colours = [
        f'<ChannelDescription DataType="0" ChannelTag="{tag}" Resolution="{bits}" Min="0" Max="1" '
        f'NameOfMeasuredQuantity="" Unit="" LUTName="Cyan" IsLUTInverted="0" BytesInc="{offset}" '
        'BitInc="0"/>'
        for tag, bits, offset in channels
    ]
    return (
        f'<Element Name="Series"><Data><Image><ImageDescription><Channels>{"".join(colours)}'
        f"</Channels><Dimensions>{''.join(lines)}</Dimensions></ImageDescription>{more}</Image>"
        f'</Data><Memory MemoryBlockID="M{number}"/></Element>'
    )


def test_lif_tiles_colour_interleaved_lines_and_a_stopped_movie_under_one_name(tmp_path):
    plane, size, gray = [(1, 26, 2), (2, 20, 52)], PLANES[0].nbytes, [(0, 16, 0)]
    tiles = "".join(f'<Tile PosX="{i}e-3" PosY="0"/>' for i in range(2))
    stage = f'<Attachment Name="TileScanInfo">{tiles}</Attachment>'
    entries = [
        ([*plane, (3, 3, size), (10, 2, 3 * size)], gray, stage),
        ([(1, 26, 3), (2, 20, 84)], [(3, 8, 0), (2, 8, 1), (1, 8, 2)]),
        ([(1, 26, 2), (2, 20, 104)], [(0, 16, 0), (0, 16, 52)]),
        ([*plane, (4, 9, size)], gray),
        ([(1, 26, 2)], gray),
    ]  # fmt: skip
    padded = np.pad(RGB[..., ::-1], [(0, 0), (0, 2), (0, 0)])
    blocks = [PLANES[:6], padded, PLANES[:2].swapaxes(0, 1), PLANES[:4], PLANES[0, 0]]
    children = "".join(lif_entry(i, *entry) for i, entry in enumerate(entries))
    xml = (
        f'<Header Version="2"><Element Name="a"><Children>{children}</Children></Element></Header>'
    )
    contents = struct.pack("<IIBI", 112, 0, 42, len(xml)) + xml.encode("utf-16-le")
    for i, block in enumerate(blocks):
        contents += struct.pack("<IIBQBI", 112, 0, 42, block.nbytes, 42, 2)
        contents += f"M{i}".encode("utf-16-le") + block.tobytes()
    (tmp_path / "a.lif").write_bytes(contents)
    images = through(tmp_path / "a.lif")
    assert_pixels(images, [PLANES[:3], PLANES[3:6], RGB, PLANES[:2], PLANES[:4]])
    second = images[1][1]
    assert (second.name, second.axes, second.steps["Z"]) == ("Series M2", "ZYX", Step(0.5, "µm"))
    assert float(second.planes[0]["PositionX"]) == 1000
    notes = [header.note for _, header in read(tmp_path / "a.lif")]
    assert "left out: Series" in notes[0] and "incomplete" in notes[-1]


@pytest.mark.parametrize(
    ("name", "data", "axes"),
    [
        ("a.mrc", PLANES[0].astype(">f4"), "YX"),
        ("a.mrcs", PLANES, "QYX"),
        ("a.mrc", PLANES.reshape(2, 12, 20, 26), "QZYX"),
    ],
)
def test_mrc(tmp_path, name, data, axes):
    mrcfile.write(tmp_path / name, data, voxel_size=1.5)
    [(result, header)] = through(tmp_path / name)
    np.testing.assert_array_equal(result, data)
    assert (header.axes, header.steps["X"]) == (axes, Step(1.5, "Å"))


@pytest.mark.parametrize(("flags", "dtype"), [(0, "u1"), (1, "i1")])
def test_imods_bytes(tmp_path, flags, dtype):
    mrcfile.write(tmp_path / "a.mrc", RGB[..., 0].astype("i1"))
    with (tmp_path / "a.mrc").open("r+b") as file:
        file.seek(152)
        file.write(struct.pack("<ii", 1146047817, flags))
    assert_pixels(read(tmp_path / "a.mrc"), [RGB[..., 0].astype(dtype)])


def test_a_deltavision_stack_under_the_suffix_mrc(tmp_path):
    stack = PLANES.reshape(12, 2, 20, 26)
    mrc.save(stack, str(tmp_path / "a.mrc"), zAxisOrder="zw")
    [(result, header)] = through(tmp_path / "a.mrc")
    assert header.axes == "ZCYX"
    np.testing.assert_array_equal(result, stack)


def test_hdf5_gives_every_image_and_names_the_rest(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        movie = file.create_dataset("a/movie", data=PLANES, chunks=(8, 10, 13), compression="gzip")
        movie.dims[0].label = "time"
        file["b"], file["c"], file["table"] = PLANES.astype(">u2"), RGB, np.ones((500, 3))
        file["b"].attrs["element_size_um"] = [2, 0.5, 0.25]
    images = through(tmp_path / "a.h5")
    assert_pixels(images, [PLANES, PLANES, RGB])
    assert [(h.name, h.axes) for _, h in images] == [("a/movie", "TYX"), ("b", "ZYX"), ("c", "YXS")]
    assert [images[1][1].steps[letter].size for letter in "ZYX"] == [2, 0.5, 0.25]
    assert "left out: table" in read(tmp_path / "a.h5")[0][1].note


def test_imaris_without_its_padding(tmp_path):
    def describe(group, **values):
        for key, value in values.items():
            group.attrs[key] = np.frombuffer(str(value).encode(), "S1")

    movie = PLANES.reshape(2, 2, 6, 20, 26)
    with h5py.File(tmp_path / "a.ims", "w") as file:
        for t, c in np.ndindex(2, 2):
            group = file.create_group(f"DataSet/ResolutionLevel 0/TimePoint {t}/Channel {c}")
            padded = np.pad(movie[t, c], [(0, 2), (0, 12), (0, 6)])
            group.create_dataset("Data", data=padded, chunks=(4, 16, 16), **hdf5plugin.LZ4())
            describe(group, ImageSizeX=26, ImageSizeY=20, ImageSizeZ=6)
        info = file.create_group("DataSetInfo")
        extent = {"ExtMin0": -3, "ExtMax0": 10, "ExtMax1": 10, "ExtMax2": 12}
        describe(info.create_group("Image"), Unit="um", **extent)
        describe(info.create_group("Channel 0"), Name="GFP", Color="0.000 1.000 0.000")
        describe(info.create_group("Channel 1"), Name="é", Color="1 0 1")
        times = {"TimePoint1": "2020-01-01 23:59:59.000", "TimePoint2": "2020-01-02 00:00:01.500"}
        describe(info.create_group("TimeInfo"), **times)
    [(result, header)] = through(tmp_path / "a.ims")
    np.testing.assert_array_equal(result, movie)
    assert (header.channel_names, header.colours) == (("GFP", "é"), ("00FF00", "FF00FF"))
    assert [header.steps[letter].size for letter in "TZYX"] == [2.5, 2, 0.5, 0.5]


@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_bmp(tmp_path, mode):
    picture = PIL.Image.fromarray(RGB).convert(mode)
    picture.save(tmp_path / "a.bmp")
    expected = np.asarray(picture.convert("L" if mode == "L" else "RGB"))
    assert_pixels(through(tmp_path / "a.bmp"), [expected])


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_an_lsm_of_two_positions(tmp_path, compression):
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    values = {"MagicNumber": 67127628, "StructureSize": info.nbytes, "VoxelSizeZ": 2e-6}
    sizes = {"X": 26, "Y": 20, "Z": 3, "Channels": 4, "Time": 1, "P": 2, "M": 1}
    for key, value in (values | {f"Dimension{a}": n for a, n in sizes.items()}).items():
        info[key] = value
    options = {"photometric": "minisblack", "planarconfig": "separate", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.lsm") as tiff:
        for plane in PLANES.reshape(6, 4, 20, 26):
            tags = [(34412, "B", info.nbytes, info.tobytes(), True)]
            tiff.write(plane, extratags=tags, compression=compression, **options)
            tiff.write(RGB, subfiletype=1, metadata=None)
    images = through(tmp_path / "a.lsm")
    assert_pixels(images, PLANES.reshape(2, 3, 4, 20, 26))
    assert (images[1][1].axes, images[1][1].steps["Z"]) == ("ZCYX", Step(2, "µm"))


def test_an_stk_stack(tmp_path):
    """It has one page, and the other planes follow that one's bytes."""
    path, count = tmp_path / "a.stk", len(PLANES)
    uic2 = np.tile([3, 2, 2455000, 0, 2455000, 0], count).tolist()
    end = 2**16  # The pixel size and its unit lie here.
    uic1 = [3, 1, 4, end, 5, end, 6, end + 8]
    tags = [(33628, "I", len(uic1), uic1, True), (33629, "I", len(uic2), uic2, True)]
    tifffile.imwrite(path, PLANES[0], extratags=tags, metadata=None)
    contents = path.read_bytes() + PLANES[1:].tobytes()
    for code, kind, values, entries in ((33628, 4, uic1, 4), (33629, 5, uic2, count)):
        old = struct.pack("<HHI", code, 4, len(values))
        contents = contents.replace(old, struct.pack("<HHI", code, kind, entries), 1)
    path.write_bytes(contents.ljust(end, b"\0") + struct.pack("<III3s", 1, 4, 3, b"um"))
    [(result, header)] = through(path)
    np.testing.assert_array_equal(result, PLANES)
    assert (header.axes, header.steps["Z"]) == ("ZYX", Step(1.5, "µm"))
    assert header.steps["X"] == Step(0.25, "µm")


def test_a_qptiff_stays_a_pyramid_with_its_stains(tmp_path):
    options = {"software": "PerkinElmer-QPI", "metadata": None, "tile": (16, 16)}
    options |= {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}
    stains = [
        f"<D><Name>{n}</Name><Color>0,{c},255</Color></D>" for n, c in (("DAPI", 0), ("CD8", 255))
    ]
    pages = [*PLANES[:2], RGB[:8, :8], *PLANES[:2, ::2, ::2]]
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as tiff:
        for page, text in zip(pages, [*stains, "<D/>", *stains], strict=True):
            tiff.write(page, description=text, **options)
    images = through(tmp_path / "a.qptiff")
    assert_pixels(images, [PLANES[:2], RGB[:8, :8]])
    header = images[0][1]
    assert (header.channel_names, header.colours) == (("DAPI", "CD8"), ("0000FF", "00FFFF"))
    assert header.steps["X"] == (pytest.approx(5e-5), "cm")
    with tifffile.TiffFile(tmp_path / "out.ome.tif") as tiff:
        assert tiff.pages[0].is_tiled


def test_results_of_formats_that_are_only_read_are_ome_and_kept_apart(tmp_path):
    for name in ("a.czi", "a.nd2", "a.ome.tif", "b.LIF"):
        (tmp_path / name).touch()
    names = [task.output.name for task in list_tasks([tmp_path], tmp_path / "out", None)[0]]
    assert names == ["a.czi.ome.tif", "a.nd2.ome.tif", "a.ome.tif", "b.ome.tif"]
