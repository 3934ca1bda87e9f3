"""Files as instruments wrote them, against each format's own reader."""

import json
import pickle
import subprocess
import sys

import liffile
import mrc
import mrcfile
import nd2
import numpy as np
import ome_types
import psutil
import pytest
import tifffile
from copies import copy, read, texts
from nd2 import structures
from pylibCZIrw import czi
from rsciio import digitalmicrograph
from scenery import TINY

from napari_prdenoise.io import units
from napari_prdenoise.io.formats import header_as_stored, open_images

# Each series' axes and shape, the first one's steps in µm or s, and its channels.
FILES = {
    "CellDivision_T3_Z6_CH1_X300_Y200_DCV_ZSTD.czi": (
        [("TZYX", 3, 6, 200, 300)], {"X": 0.090577, "Z": 0.32, "T": 60.075}, ["LED555"]),
    "DAPI_GFP.czi": ([("CYX", 2, 640, 640)], {}, ["DAPI", "GFP"]),
    "LLS7_small.czi": (
        [("TZCYX", 2, 3, 2, 64, 64)], {"X": 0.144992, "Z": 0.144992, "T": 90.038},
        ["LatticeLightsheet 1-T1", "LatticeLightsheet 2-T2"]),
    "S3_1Pos_2Mosaic_T1_Z1_CH1.czi": (
        [("YX", 122, 295), ("YX", 64, 64), ("YX", 237, 352)], {"X": 1.6}, ["DAPI"]),
    "example-cerevisiae.nd2": ([("CYX", 2, 256, 256)], {"X": 0.108333}, None),
    "example-timelapse.nd2": ([("TYX", 53, 64, 64)], {"X": 0.325, "T": 0.50016}, None),
    "xz-example.lif": (
        [("TCYX", 20, 2, 128, 128), ("ZCYX", 23, 2, 128, 128), ("CYX", 2, 512, 512)],
        {"X": 0.14028, "T": 0.53}, []),
    "toxo.dv": ([("CZYX", 2, 17, 128, 128)], {"X": 0.13262, "Z": 0.3}, ["525 nm", "632 nm"]),
    "dmTest_3D_int16_64_65_66.dm4": ([("ZYX", 66, 65, 64)], {"X": 2e-6, "Y": 3e-3, "Z": 4}, []),
    "temp.mrc": ([("ZYX", 3, 128, 128)], {"X": 2e-4, "Z": 2e-4}, []),
    "zeiss.lsm": ([("YX", 512, 512)], {"X": 0.6919}, ["ChS1"]),
    "aperio.svs": (
        [("YXS", *size, 3) for size in [(2967, 2220), (768, 574), (463, 387), (431, 1280)]],
        {"X": 0.499}, []),
    "fei_sem.tif": ([("YX", 471, 512)], {"X": 3.3724}, []),
    "metaseries.TIF": ([("YX", 256, 256)], {"X": 1.3672}, None),
    # Its scale bar of 200 nm is 17 pixels long. The tag that says 5.825 nm is for 1024 columns.
    "zeiss_sem_grains.tif": ([("YX", 384, 512)], {"X": 0.01165}, []),
}  # fmt: skip


@pytest.fixture
def instruments(data_folder):
    return data_folder / "instruments"


def czi_scenes(path):
    with czi.open_czi(str(path)) as file:
        sizes = [file.total_bounding_box[letter][1] for letter in "TZC"]
        planes = [dict(zip("TZC", place, strict=True)) for place in np.ndindex(*sizes)]
        scenes = file.scenes_bounding_rectangle_no_pyramid or {None: None}
        return [[file.read(box, plane, i) for plane in planes] for i, box in scenes.items()]


def own_reading(path):
    match path.suffix:
        case ".czi":
            return czi_scenes(path)
        case ".nd2":
            return [nd2.imread(path)]
        case ".lif":
            with liffile.LifFile(path) as file:
                return [image.asarray() for image in file.images]
        case ".dv":
            with mrc.DVFile(path) as file:
                return [file.asarray()]
        case ".mrc":
            with pytest.warns(RuntimeWarning), mrcfile.open(path, permissive=True) as file:
                return [file.data]
        case ".dm4":
            return [signal["data"] for signal in digitalmicrograph.file_reader(path)]
    with tifffile.TiffFile(path) as tiff:
        return [series.asarray() for series in tiff.series[: 1 if tiff.is_lsm else None]]


def assert_right(result, source):
    layouts, steps, channels = FILES[source.name]
    images = read(result)
    assert [(header.axes, *header.shape) for _, header in images] == layouts
    for (data, _), expected in zip(images, own_reading(source), strict=True):
        np.testing.assert_array_equal(data, np.squeeze(expected).reshape(data.shape))
    header = images[0][1]
    assert bool(header.steps) == bool(steps)
    for letter, size in steps.items():
        found = units.convert(header.steps[letter], "s" if letter == "T" else "µm")
        assert found == pytest.approx(size, rel=1e-4)
    if source.suffix == ".nd2":
        with nd2.ND2File(source) as file:
            channels = [entry.channel.name for entry in file.metadata.channels]
    assert channels is None or list(header.channel_names) == channels


def test_a_mixed_folder_from_the_command(instruments, tmp_path, run):
    """The slide would take half a minute, so it is left to the next test."""
    (tmp_path / "in").mkdir()
    sources = [instruments / name for name in FILES if not name.endswith(".svs")]
    for path in sources:
        (tmp_path / "in" / path.name).symlink_to(path)
    options = "--strength", 0, "--model", TINY, "--context", "none"
    status, text = run("denoise", tmp_path / "in", "-o", tmp_path / "out", *options)
    assert status == 0 and "14 written" in text and "with Z as Y" in text, text
    for path in sources:
        name = path.name if path.suffix.lower() == ".tif" else f"{path.stem}.ome.tif"
        assert_right(tmp_path / "out" / name, path)
        if name != path.name:
            assert texts(ome_types.from_tiff(tmp_path / "out" / name, validate=True))
    for name, flag in (("fei_sem.tif", "fei"), ("zeiss_sem_grains.tif", "sem")):
        with (
            tifffile.TiffFile(instruments / name) as a,
            tifffile.TiffFile(tmp_path / "out" / name) as b,
        ):
            assert getattr(b, f"{flag}_metadata") == getattr(a, f"{flag}_metadata")
    with tifffile.TiffFile(tmp_path / "out/metaseries.TIF") as tiff:
        assert "B02 : Site 1" in tiff.imagej_metadata["Info"]


def test_a_slide(instruments, tmp_path):
    result = copy(instruments / "aperio.svs", tmp_path / "a.ome.tif")
    assert_right(result, instruments / "aperio.svs")
    assert "ScanScope ID = CPAPERIOCS" in texts(ome_types.from_tiff(result))["Aperio"]
    assert not read(result)[2][1].steps  # The label has another scale.


def test_times_places_colours_and_the_makers_record_survive_both_formats(instruments, tmp_path):
    source = instruments / "example-timelapse.nd2"
    store = copy(source, tmp_path / "a.ome.zarr")
    assert_right(store, source)
    ome = ome_types.from_tiff(copy(store, tmp_path / "b.ome.tif"), validate=True)
    with nd2.ND2File(source) as file:
        expected, keys = file.ome_metadata().images[0].pixels, file.unstructured_metadata().keys()
    pixels = ome.images[0].pixels
    assert pixels.channels[0].color == expected.channels[0].color
    for plane, own in zip(pixels.planes, expected.planes, strict=True):
        assert (plane.the_t, 1000 * plane.delta_t) == (own.the_t, pytest.approx(own.delta_t))
        assert plane.position_x == pytest.approx(own.position_x)
    assert json.loads(texts(ome)["Nikon ND2"]).keys() >= keys


def test_a_czi_keeps_its_scenes_and_its_whole_description(instruments, tmp_path):
    source = instruments / "S3_1Pos_2Mosaic_T1_Z1_CH1.czi"
    ome = ome_types.from_tiff(copy(source, tmp_path / "a.tif"))
    assert [image.name for image in ome.images] == ["TR1", "P1", "TR2"]
    assert ome.images[1].pixels.planes[0].position_y == 13020
    with czi.open_czi(str(source)) as file:
        assert texts(ome)["Zeiss CZI"].split() == file.raw_metadata.split()
    assert len(ome.structured_annotations) == 1


def test_an_xz_scan_has_its_z_step_down_the_rows(instruments):
    images = open_images(instruments / "xz-example.lif")
    header = images[1].header
    assert header.steps["Y"].size == pytest.approx(17.8154 / 127)
    assert header.steps["Z"].size == pytest.approx(5.039354 / 22)
    assert header.colours == ("00FF00", "FF0000")


def test_an_nd2_of_two_positions_that_stopped_early(instruments, monkeypatch):
    source = instruments / "example-timelapse.nd2"
    frames = nd2.imread(source)
    with nd2.ND2File(source) as file:
        [time] = file.experiment
    points = [structures.Position((0, 0, 0), name=name) for name in ("left", None)]
    stage = structures.XYPosLoop(2, 1, structures.XYPosLoopParams(False, points))
    time.count = 30
    monkeypatch.setattr(nd2.ND2File, "experiment", [time, stage])
    (left, header), (right, other) = read(source)
    np.testing.assert_array_equal(left, frames[::2])
    np.testing.assert_array_equal(right, frames[1::2])
    assert (header.name, other.name) == ("left", "P2") and "Its 53 planes" in header.note
    assert header.steps["T"].size == pytest.approx(1.00032)


@pytest.mark.parametrize("suffix", ["czi", "nd2", "lif", "dv", "dm4", "mrc", "lsm"])
def test_regions_workers_and_damage(instruments, tmp_path, suffix):
    source = min(instruments.glob(f"*.{suffix}"))
    path = tmp_path / source.name
    path.write_bytes(source.read_bytes())
    images = open_images(path)
    data, header = images[0]
    assert header_as_stored(path).shape == header.shape
    region = tuple(slice(size // 2, size - size // 4) for size in data.shape)
    sent = pickle.loads(pickle.dumps(data))
    np.testing.assert_array_equal(sent[region], np.asarray(data)[region])
    del images, data
    assert not [file for file in psutil.Process().open_files() if file.path == str(path)]
    path.write_bytes(source.read_bytes()[: source.stat().st_size // 3])
    with pytest.raises(OSError, match="moved or changed"):
        sent[region]
    with pytest.raises(ValueError, match="cannot be read"):
        open_images(path)


@pytest.mark.parametrize(
    ("name", "library", "package"),
    [
        ("a.czi", "pylibCZIrw.czi", "pylibCZIrw"),
        ("a.dm3", "rsciio.digitalmicrograph", "rosettasciio"),
    ],
)
def test_a_reader_that_is_not_installed_is_named(
    tmp_path, run, monkeypatch, name, library, package
):
    extra = "czi" if name == "a.czi" else "dm"
    monkeypatch.delitem(sys.modules, f"napari_prdenoise.io.instruments.{extra}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / name).touch()
    status, text = run("denoise", tmp_path / name, "-o", tmp_path / "out")
    assert status == 1 and f"extra '{extra}'" in text and f"pip install {package}" in text


def test_no_reader_is_imported_before_a_file_needs_it():
    code = "import sys, napari_prdenoise.cli, napari_prdenoise.workflows.tasks; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    readers = {"pylibCZIrw", "nd2", "liffile", "mrc", "mrcfile", "rsciio", "h5py", "hdf5plugin"}
    assert "tifffile" in loaded and not loaded & {*readers, "ome_types", "yaozarrs"}
