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
    assert (image.shape, image.dtype, image.axes) == (STACK.shape, STACK.dtype, "QYX")
    assert image.named_axes == stack[1]
    np.testing.assert_array_equal(image.read(region), STACK[region])
    np.testing.assert_array_equal(image.read_planes(region), STACK[region])


def test_each_library_is_denoised_alike(stack):
    np.testing.assert_array_equal(prd.denoise(stack[0], axes="TYX"), prd.denoise(STACK, axes="TYX"))


@pytest.mark.parametrize("dims", [("dim_0", "dim_1", "dim_2"), ("x", "y", "X"), ("t", "y", "w")])
def test_names_that_do_not_give_y_and_x_once_spell_no_axes(dims):
    assert ImageArray(STACK, "QYX", dims).named_axes is None
