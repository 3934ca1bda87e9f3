"""Every array library goes through one wrapper."""

import dask.array as da
import numpy as np
import pytest
import zarr
from scenery import TINY, agreement, counted, noisy_blobs

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImageArray, blocks, regions

STACK, DIMS = noisy_blobs((3, 40, 50)), ("time", "y", "x")


@pytest.fixture(params=["numpy", "dask", "zarr", "xarray", "hdf5"])
def stack(request, tmp_path):
    """The stack in one library, and the letters that its dimension names spell."""
    if request.param == "hdf5":
        with pytest.importorskip("h5py").File(tmp_path / "stack.h5", "w") as file:
            dataset = file.create_dataset("stack", data=STACK)
            for dimension, name in zip(dataset.dims, DIMS, strict=True):
                dimension.label = name
            yield dataset, "TYX"
    elif request.param == "xarray":
        yield pytest.importorskip("xarray").DataArray(STACK, dims=DIMS), "TYX"
    elif request.param == "zarr":
        yield zarr.create_array({}, data=STACK, dimension_names=DIMS), "TYX"
    else:
        yield da.from_array(STACK) if request.param == "dask" else STACK, None


def test_each_library_is_read_alike_and_tells_its_dimension_names(stack):
    image, region = ImageArray.of(stack[0]), np.s_[1:2, 5:20, 0:50]
    assert (image.shape, image.dtype, image.axes) == (STACK.shape, STACK.dtype, stack[1] or "QYX")
    np.testing.assert_array_equal(image.read(region), STACK[region])
    np.testing.assert_array_equal(image.read_planes(region), STACK[region])


def test_each_library_is_denoised_alike(stack):
    np.testing.assert_array_equal(prd.denoise(stack[0], axes="TYX"), prd.denoise(STACK, axes="TYX"))


@pytest.mark.parametrize(
    ("dims", "shape", "axes"),
    [
        (("dim_0", "dim_1", "dim_2"), (3, 40, 50), "QYX"),
        (("x", "y", "X"), (3, 40, 50), "QYX"),
        (("time", "row", "col"), (3, 40, 50), "TYX"),
        (("y", "x", "rgb"), (40, 50, 3), "YXS"),
        (("Y", "X", "Z"), (20, 30, 40), "YXZ"),
        (("x", "channel", "y"), (20, 30, 40), "XCY"),
    ],
)
def test_the_names_are_the_axes(dims, shape, axes):
    image = pytest.importorskip("xarray").DataArray(np.zeros(shape, np.uint8), dims=dims)
    assert ImageArray.of(image).axes == axes
    assert ImageArray.of(image, "QYX").axes == "QYX"


def test_named_axes_are_denoised_as_if_they_were_given():
    image = pytest.importorskip("xarray").DataArray(STACK.transpose(1, 0, 2), dims=list("ytx"))
    np.testing.assert_array_equal(prd.denoise(image), prd.denoise(image.data, axes="YTX"))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((96, 96, 6), "YXC"),
        ((512, 512, 40), "YXC"),
        ((5, 300, 400, 30), "QYXC"),
        ((35, 148, 187), "QYX"),
        ((128, 128, 64), "QYX"),
        ((5000, 128, 16), "QYX"),
        ((10, 512, 40), "QYX"),
    ],
)
def test_channels_that_come_last_are_recognised(shape, axes):
    assert ImageArray.of(np.broadcast_to(np.uint8(0), shape)).axes == axes


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(regions, "CHUNK_PIXELS", 32 * 32)
    monkeypatch.setattr(blocks, "GROUP", 1)


MOVIE = noisy_blobs((12, 32, 32))


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("chunks", [(12, 16, 16), ((3, 7, 2), 32, (20, 12))])
def test_a_dask_array_chunked_along_time_is_not_decoded_for_each_plane(chunks):
    movie, decoded = counted(MOVIE, chunks)
    result = prd.denoise(movie, TINY, axes="TYX", context=None)
    planes = [plane.compute() for plane in result]
    assert agreement(np.stack(planes), prd.denoise(MOVIE, TINY, axes="TYX", context=None)) > 100
    assert sum(decoded) <= 4 * MOVIE.size


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("persisted", [False, True])
def test_deep_dask_chunks_run_on_a_cluster_that_starts_before_or_after(persisted):
    from distributed import Client

    movie = da.from_array(MOVIE, (12, 16, 16))
    result = prd.denoise(movie, TINY, context=None)
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None):
        result = (
            prd.denoise(movie.persist(), TINY, context=None) if persisted else result
        ).compute()
    assert agreement(result, prd.denoise(MOVIE, TINY, context=None)) > 100


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("chunks", [(1, 32, 32), (12, 16, 16)])
def test_an_xarray_in_a_file_is_read_lazily_without_dask(tmp_path, monkeypatch, chunks):
    xarray = pytest.importorskip("xarray")
    named = xarray.DataArray(MOVIE, dims=DIMS, name="a")
    options = {"consolidated": False, "zarr_format": 2}
    named.to_dataset().to_zarr(tmp_path, encoding={"a": {"chunks": chunks}}, **options)
    opened = xarray.open_zarr(tmp_path, chunks=None, **options)["a"]
    reads, read = [], zarr.Array.__getitem__
    monkeypatch.setattr(zarr.Array, "__getitem__", lambda *a: reads.append(read(*a)) or reads[-1])
    result = prd.denoise(opened, TINY, context=None)
    assert isinstance(result, da.Array)
    planes = [plane.compute() for plane in result]
    assert agreement(np.stack(planes), prd.denoise(named, TINY, context=None)) > 100
    assert max(block.size for block in reads) == np.prod(chunks)
    assert sum(block.size for block in reads) <= 3 * MOVIE.size
