"""The work of reading grows only as the file does. These tests count it, rather than time it."""

import itertools
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
import tifffile
import zarr

from napari_prdenoise.arrays import ImageArray, blocks, regions
from napari_prdenoise.io.formats import open_images
from napari_prdenoise.io.tiff import pixels

MOVIE = np.random.default_rng(0).integers(0, 4096, (40, 6, 32, 32), np.uint16)


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


@pytest.mark.parametrize("chunks", [(40, 1, 16, 16), (7, 4, 32, 20), (1, 6, 32, 32)])
@pytest.mark.parametrize("time_first", [False, True])
def test_a_store_of_deep_chunks_is_decoded_once_in_any_order(
    tmp_path, monkeypatch, chunks, time_first
):
    store = zarr.create_array(tmp_path / "a.zarr", data=MOVIE, chunks=chunks)
    places = sorted(np.ndindex(40, 6), key=lambda place: place[:: -1 if time_first else 1])
    reads = count_calls(monkeypatch, zarr.Array, "__getitem__")
    [opened] = open_images(tmp_path / "a.zarr")
    for image, (t, z) in itertools.product((opened.wrapped(), ImageArray.of(store)), places):
        region = np.s_[t : t + 1, z : z + 1, 0:32, 0:32]
        np.testing.assert_array_equal(image.read(region), MOVIE[region])
    assert sum(regions.size_of(region) for _, region in reads) == 2 * MOVIE.size


def test_blocks_that_were_read_give_their_room_to_the_next():
    image = ImageArray.of(zarr.create_array({}, data=MOVIE, chunks=(2, 6, 32, 32)))
    with pytest.MonkeyPatch.context() as patch:
        caches = count_calls(patch, blocks._Cache, "_put")
        for t in range(40):
            image.read(np.s_[t : t + 1, 0:6, 0:32, 0:32])
    assert (len(caches), len(caches[0][0]._held)) == (20, 1)


def test_a_disk_with_no_room_for_blocks_only_costs_time(monkeypatch):
    monkeypatch.setattr(blocks, "SHARE_OF_DISK", 0)
    image = ImageArray.of(zarr.create_array({}, data=MOVIE, chunks=(7, 4, 32, 32)))
    for region in (np.s_[3:30, 2:6, 1:9, 0:32], regions.whole(MOVIE.shape)):
        np.testing.assert_array_equal(image.read(region), MOVIE[region])


def test_one_compressed_strip_is_decoded_once(tmp_path, monkeypatch):
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 1000)
    plane = MOVIE.reshape(-1, 32)
    tifffile.imwrite(tmp_path / "a.tif", plane, compression="zlib", rowsperstrip=len(plane))
    reads = count_calls(monkeypatch, pixels, "_read_coded")
    [(data, _)] = open_images(tmp_path / "a.tif")
    bands = [data[band] for band in regions.chunks(plane.shape, "YX")]
    np.testing.assert_array_equal(np.vstack(bands), plane)
    assert (len(bands), len(reads)) == (15, 1)


def test_many_series_are_parsed_once_and_hold_no_file_open(tmp_path, monkeypatch):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for stack in MOVIE:
            tiff.write(stack, compression="zlib", metadata={"axes": "ZYX"})
    parses, before = (
        count_calls(monkeypatch, ElementTree, "fromstring"),
        psutil.Process().open_files(),
    )
    images = open_images(tmp_path / "a.ome.tif")
    np.testing.assert_array_equal([data for data, _ in images], MOVIE)
    assert not [f for f in psutil.Process().open_files() if f not in before and "a.ome" in f.path]
    assert len(parses) <= 2


CAPPED = """
import resource, sys, pathlib, psutil
from napari_prdenoise.io.formats import open_images
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**28,) * 2)
[(data, _)] = open_images(pathlib.Path(sys.argv[1]))
print(data[999:, :, :].sum())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_a_tiff_larger_than_the_address_space_is_read(tmp_path):
    stack = tifffile.memmap(tmp_path / "a.tif", shape=(1000, 1024, 1024), dtype=np.uint8)
    stack[-1] = 1
    stack.flush()
    text = subprocess.check_output([sys.executable, "-c", CAPPED, tmp_path / "a.tif"], text=True)
    assert int(text) == 1024**2
