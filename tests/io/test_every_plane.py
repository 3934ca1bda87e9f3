"""Whatever a TIFF's metadata says, each plane in it is read once, and none is made up."""

import json
import pickle
import struct

import numpy as np
import PIL.Image
import pytest
import tifffile
from copies import read
from hypothesis import given
from hypothesis import strategies as st
from scenery import TINY_DEFAULT, noisy_blobs

from napari_prdenoise.io.formats import open_images
from napari_prdenoise.io.metadata import Step

PLANES = (noisy_blobs((48, 20, 24)) * 16).astype(np.uint16)


def assert_each_plane_once(images, planes):
    found = [plane.tobytes() for data, _ in images for plane in data.reshape(-1, *planes[0].shape)]
    assert sorted(found) == sorted(plane.tobytes() for plane in planes)


def write_pages(path, preamble, planes, texts):
    """A BigTIFF or TIFF as acquisition programs write it. Gives where each page starts.

    `preamble` follows the signature and the first page's offset. Pixels start 162 bytes after a
    classic page, as Micro-Manager's do. `texts` are the first page's tags.
    """
    big = preamble.startswith(b"\x01\x03\x03\x07")
    word, count = ("Q", "Q") if big else ("I", "H")
    start = b"II+\0\x08\0\0\0" if big else b"II*\0"
    contents = bytearray(start + bytes(struct.calcsize(word)) + preamble)
    link, starts = len(start), []
    for plane in planes:
        extra = []
        for code, text in texts.items():
            extra.append((code, 2, len(text) + 1, len(contents)))
            contents += text.encode() + bytes(2 - len(text) % 2)
        starts.append(len(contents))
        struct.pack_into(f"<{word}", contents, link, starts[-1])
        pixels = starts[-1] + (300 if big else 162)
        values = {256: plane.shape[1], 257: len(plane), 258: 16, 259: 1, 262: 1, 273: pixels}
        values |= {277: 1, 278: len(plane), 279: plane.nbytes}
        tags = sorted([(code, 4, 1, value) for code, value in values.items()] + extra)
        contents += struct.pack(f"<{count}", len(tags))
        contents += b"".join(struct.pack(f"<HH{word}{word}", *tag) for tag in tags)
        link = len(contents)
        contents += bytes(pixels - link) + plane.tobytes()
    path.write_bytes(contents)
    return starts


def scanimage(path, count, **settings):
    lines = (f"SI.{name.replace('_', '.')} = {value}" for name, value in settings.items())
    text = "\n".join(["SI.LINE_FORMAT_VERSION = 1", *lines]) + "\n"
    preamble = struct.pack("<IIII", 117637889, 4, len(text) + 1, 0) + text.encode() + b"\0"
    write_pages(path, preamble, PLANES[:count], {270: "frameNumbers = 1", 305: text})
    return read(path)


FAST = {"hStackManager_numSlices": 3, "hFastZ_enable": "true", "hRoiManager_scanFrameRate": 30}


@pytest.mark.parametrize(
    ("count", "channels", "settings", "expected"),
    [
        (25, "1", {"hStackManager_framesPerSlice": 10}, [("TYX", 25)]),
        (25, "1", {"hStackManager_framesPerSlice": "Inf"}, [("TYX", 25)]),
        (24, "[1;2]", {"hStackManager_framesPerSlice": 1000}, [("TCYX", 12, 2)]),
        (25, "[1;2]", {"hStackManager_framesPerSlice": 1000}, [("TCYX", 12, 2), ("YX",)]),
        (24, "1", FAST, [("TZYX", 8, 3)]),
        (26, "1", FAST, [("TZYX", 8, 3), ("ZYX", 2)]),
        (24, "1", FAST | {"hFastZ_numDiscardFlybackFrames": 1}, [("TZYX", 6, 4)]),
        (24, "1", FAST | {"hStackManager_enable": "false"}, [("TYX", 24)]),
        (
            12,
            "1",
            {"hStackManager_framesPerSlice": 4, "hStackManager_numSlices": 3},
            [("ZTYX", 3, 4)],
        ),
    ],
)
def test_scanimage(tmp_path, count, channels, settings, expected):
    images = scanimage(tmp_path / "a.tif", count, hChannels_channelSave=channels, **settings)
    assert [(header.axes, *header.shape[:-2]) for _, header in images] == expected
    in_order = np.concatenate([data.reshape(-1, 20, 24) for data, _ in images])
    np.testing.assert_array_equal(in_order, PLANES[:count])
    if settings == FAST:
        assert images[0][1].steps["T"] == Step(0.1, "s")


def micro_manager(path, places, **sizes):
    """`places` gives each plane's channel, slice, frame and position."""
    summary = {"MicroManagerVersion": "2.0.1", "ChNames": ["DAPI", "GFP"], "Interval_ms": 5000}
    text = json.dumps(summary | sizes).encode()

    def write(index_map):
        preamble = struct.pack("<8I", 54773648, index_map, 0, 0, 0, 0, 2355492, len(text)) + text
        texts = {270: "ImageJ=1.51s\nunit=um\nspacing=0.5\n", 51123: '{"Camera": "Demo"}'}
        return write_pages(path, preamble, PLANES[: len(places)], texts)

    write(0)
    starts = write(path.stat().st_size)
    with path.open("ab") as file:
        file.write(struct.pack("<II", 3453623, len(places)))
        file.write(np.column_stack([places, starts]).astype("<u4").tobytes() + bytes(200))
    return read(path)


def test_micro_managers_positions_are_series(tmp_path):
    places = [place[::-1] for place in np.ndindex(2, 4, 3, 2)]
    sizes = {"Positions": 2, "Frames": 4, "Slices": 3, "Channels": 2}
    images = micro_manager(tmp_path / "a_MMStack.tif", places, **sizes)
    np.testing.assert_array_equal([data for data, _ in images], PLANES.reshape(2, 4, 3, 2, 20, 24))
    for _, header in images:
        assert (header.axes, header.channel_names) == ("TZCYX", ("DAPI", "GFP"))
        assert (header.steps["T"], header.steps["Z"]) == (Step(5, "s"), Step(0.5, "µm"))


def test_micro_managers_files_of_one_acquisition_are_written_once(tmp_path, run):
    for p in range(2):
        places = [(0, 0, t, p) for t in range(3 + p)]
        micro_manager(tmp_path / f"a_MMStack_{p}.tif", places, Positions=2, Frames=4, Prefix="a")
    status, text = run("denoise", tmp_path, "-o", tmp_path / "out", "--strength", 0)
    assert status == 0 and "1 written" in text and "incomplete" in text
    images = read(tmp_path / "out/a_MMStack_0.tif")
    assert [data.tolist() for data, _ in images] == [PLANES[:3].tolist(), PLANES[:4].tolist()]


def test_a_stopped_acquisition_keeps_its_planes_and_says_so(tmp_path, run):
    places = [(c, 0, t, 0) for t in range(6) for c in range(2)][:11]
    images = micro_manager(tmp_path / "a_MMStack.tif", places, Frames=10, Channels=2)
    assert [header.channel_names for _, header in images] == [("DAPI", "GFP"), ("DAPI",)]
    status, text = run(
        "denoise", tmp_path / "a_MMStack.tif", "-o", tmp_path / "b.tif", "--strength", 0
    )
    assert status == 0 and "incomplete. Its 11 planes" in text
    assert_each_plane_once(read(tmp_path / "b.tif"), PLANES[:11].astype(np.float32))


def test_a_channel_that_skips_frames_is_a_movie_of_its_own(tmp_path):
    places = [(c, 0, t, 0) for t in range(6) for c in range(2) if c == 0 or t % 2 == 0]
    images = micro_manager(tmp_path / "a_MMStack.tif", places, Frames=6, Channels=2)
    found = [(h.axes, h.shape[0], h.channel_names, h.steps["T"].size) for _, h in images]
    assert found == [("TYX", 6, ("DAPI",), 5), ("TYX", 3, ("GFP",), 10)]
    assert_each_plane_once(images, PLANES[:9])


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_appended_frames_are_one_stack(tmp_path, compression):
    for plane in PLANES:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True, compression=compression)
    [(data, _)] = read(tmp_path / "a.tif")
    np.testing.assert_array_equal(data, PLANES)


@pytest.mark.parametrize("dialect", ["imagej", "ome"])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_planes_that_the_metadata_leaves_out_are_kept(tmp_path, dialect, compression):
    path, options = tmp_path / "a.tif", {"compression": compression, dialect: True}
    tifffile.imwrite(path, PLANES[:6], metadata={"axes": "ZYX"}, **options)
    text = tifffile.tiffcomment(path).replace('Z="6"', 'Z="4"').replace("=6", "=4")
    tifffile.tiffcomment(path, text.replace('PlaneCount="6"', 'PlaneCount="4"'))
    images = read(path)
    assert_each_plane_once(images, PLANES[:6])
    assert "leaves out 2" in images[1][1].note


@pytest.mark.parametrize("rows", [21, 40, 2**31])
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("one_strip", [False, True])
def test_a_tiff_that_claims_more_rows_than_it_holds_is_refused(
    tmp_path, run, rows, compression, one_strip
):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, PLANES[0], compression=compression, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name in ("ImageLength", "RowsPerStrip")[: 1 + one_strip]:
            tiff.pages[0].tags[name].overwrite(rows)
    with path.open("ab") as file:
        file.write(bytes(5000))
    assert run("denoise", path, "-o", tmp_path / "b.tif")[0] == 1
    assert list(tmp_path.iterdir()) == [path]


@given(
    st.sampled_from(
        [{}, {"tile": (16, 16)}, {"rowsperstrip": 3}, {"volumetric": True, "tile": (2, 16, 16)}]
    ),
    st.sampled_from([None, "zlib"]),
    st.sampled_from("<>"),
    st.integers(0, 3),
    st.integers(0, 19),
)
def test_any_region_is_read_right_in_another_process(
    tmp_path_factory, layout, compression, order, first, top
):
    path, stack = tmp_path_factory.mktemp("tiff") / "a.tif", PLANES.reshape(1, 4, 12, 20, 24)
    options = {"compression": compression, "byteorder": order, "photometric": "minisblack"}
    tifffile.imwrite(path, stack, **options, **layout)
    region = np.s_[:, first:, 5:8, top:, 7:20]
    [(data, _)] = open_images(path)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(data))[region], stack[region])


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_a_gray_palette_that_reserves_some_colours_is_gray(tmp_path, suffix):
    palette = np.repeat(np.arange(256, dtype=np.uint8)[:, None], 3, 1)
    palette[9:240:9] = np.random.default_rng(0).integers(0, 3, (26, 3)) * 127
    gray = noisy_blobs(dtype=np.uint8)
    gray += gray % 9 == 0
    gray[:4, :10] = 18
    picture = PIL.Image.fromarray(gray)
    picture.putpalette(palette.tobytes())
    picture.save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read(tmp_path / f"a.{suffix}")[0][0], gray)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("awkward/scanimage_25_frames.tif", [("TYX", 25)]),
        ("awkward/scanimage_stopped.tif", [("TCYX", 12, 2)]),
        ("awkward/scanimage_volumes.tif", [("TZYX", 8, 3)]),
        ("awkward/positions_MMStack.ome.tif", [("TZCYX", 4, 3, 2)] * 2),
        ("awkward/stopped_MMStack.ome.tif", [("TCYX", 5, 2), ("YX",)]),
        ("awkward/appended_frames.tif", [("QYX", 40)]),
        ("awkward/quadratic_calibration.tif", [("YX",)]),
        ("awkward/six_channels_last.tif", [("CYX", 6)]),
        ("instruments/zeiss_sem_grains.tif", [("YX",)]),
    ],
)
def test_awkward_files_come_out_whole(data_folder, tmp_path, run, name, expected):
    options = "--strength", 0, "--model", TINY_DEFAULT
    assert run("denoise", data_folder / name, "-o", tmp_path / "a.tif", *options)[0] == 0
    images = read(tmp_path / "a.tif")
    assert [(header.axes, *header.shape[:-2]) for _, header in images] == expected
    with tifffile.TiffFile(data_folder / name) as tiff:
        pages = np.array([page.asarray() for page in tiff.pages], images[0][0].dtype)
    assert_each_plane_once(images, np.moveaxis(pages, -1, 0) if "six" in name else pages)
    header = images[0][1]
    if "MMStack" in name:
        assert (header.channel_names, header.steps["T"]) == (("DAPI", "GFP"), (5, "s"))
        assert header.steps["X"] == (pytest.approx(0.2), "µm")
    if "volumes" in name:
        assert header.steps["T"] == (pytest.approx(0.1), "s")
