"""Every array library goes through one wrapper."""

import dask.array as da
import numpy as np
import pytest
import zarr
from scenery import noisy_blobs

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImageArray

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
