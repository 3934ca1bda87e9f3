import numpy as np
import onnxruntime
import pytest
import tifffile
from napari.layers._layer_actions import _split_stack
from scenery import agreement, noisy_blobs

import napari_prdenoise as prd
from napari_prdenoise.io.formats import open_images

STACK = (noisy_blobs((3, 2, 40, 50)) * 16).astype(np.uint16)


@pytest.fixture
def denoise_and_save(viewer, widget, finish, answer):
    """Denoises every layer, and saves all the results."""

    def denoise_and_save(path):
        sources = list(viewer.layers)
        viewer.layers.select_all()
        widget.button.native.click()
        finish(widget)
        results = [layer for layer in viewer.layers if layer not in sources]
        viewer.layers.selection = results
        answer(path)
        widget.save_button.native.click()
        finish(widget)
        return results

    return denoise_and_save


@pytest.mark.parametrize("name", ["b.tif", "b.ome.tif", "b.ome.zarr"])
def test_selected_channels_are_saved_as_one_hyperstack(viewer, denoise_and_save, tmp_path, name):
    info = {"axes": "ZCYX", "unit": "um", "spacing": 0.4}
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, resolution=(4, 4), metadata=info)
    viewer.open(
        tmp_path / "a.tif", channel_axis=1, name=["DNA", "Actin"], colormap=["blue", "yellow"]
    )
    results = denoise_and_save(tmp_path / name)
    [(data, header)] = open_images(tmp_path / name)
    np.testing.assert_array_equal(data, np.stack([layer.data for layer in results], 1))
    assert (header.axes, header.channel_names) == ("ZCYX", ("DNA", "Actin"))
    assert header.colours == ("0000FF", "FFFF00")
    assert (header.steps["Z"], header.steps["X"]) == ((0.4, "µm"), (0.25, "µm"))
    assert str(tmp_path) not in str(header.provenance)


def test_selected_results_of_different_shapes_are_a_series_each(viewer, denoise_and_save, tmp_path):
    viewer.add_image(STACK[0, 0])
    viewer.add_image(STACK[0, 1, :30])
    results = denoise_and_save(tmp_path / "b.tif")
    images = open_images(tmp_path / "b.tif")
    assert len(images) == len(results) == 2
    assert {np.asarray(x).tobytes() for x, _ in images} == {x.data.tobytes() for x in results}


def test_a_result_never_replaces_its_source(viewer, widget, denoise_and_save, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0, 0])
    viewer.open(tmp_path / "a.tif")
    denoise_and_save(tmp_path / "a.tif")
    assert "is an input" in widget.progress.status.value
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), STACK[0, 0])


def test_a_calibration_function_is_saved_as_the_command_saves_it(
    viewer, denoise_and_save, run, tmp_path
):
    quadratic = {"cf": 1, "c0": 1.0, "c1": 2.0, "c2": 0.01, "vunit": "OD"}
    tifffile.imwrite(tmp_path / "a.tif", STACK[0, 0], imagej=True, metadata=quadratic)
    viewer.open(tmp_path / "a.tif")
    denoise_and_save(tmp_path / "b.tif")
    run("denoise", tmp_path / "a.tif", "-o", tmp_path / "c.tif")
    with tifffile.TiffFile(tmp_path / "b.tif") as tiff:
        assert quadratic.items() <= tiff.imagej_metadata.items()
        np.testing.assert_array_equal(
            tiff.asarray(), tifffile.imread(tmp_path / "c.tif"), strict=True
        )


def test_split_channels_are_saved_together_after_their_file_has_gone(
    viewer, widget, finish, answer, tmp_path
):
    info = {"axes": "CZYX", "PhysicalSizeZ": 0.4, "Channel": {"Name": ["DAPI", "GFP", "RFP"]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", STACK, photometric="minisblack", metadata=info)
    viewer.open(tmp_path / "a.ome.tif")
    _split_stack(viewer.layers)
    viewer.layers[1].name, widget.settings.strength.value = "Actin", 0
    widget.button.native.click()
    finish(widget)
    (tmp_path / "a.ome.tif").unlink()
    viewer.layers.select_all()
    answer(tmp_path / "b.tif")
    widget.save_button.native.click()
    finish(widget)
    [(data, header)] = open_images(tmp_path / "b.tif")
    np.testing.assert_array_equal(data, STACK.swapaxes(0, 1))
    assert (header.axes, header.channel_names) == ("ZCYX", ("DAPI", "Actin", "RFP"))
    assert header.steps["Z"] == (0.4, "µm")


def test_the_model_is_exported_with_the_layer_as_sample(viewer, widget, finish, answer, tmp_path):
    viewer.add_image(STACK[0, 0])
    answer(tmp_path / "a.onnx")
    widget.export_button.native.click()
    finish(widget)
    assert widget.progress.status.value.startswith("Saved the model")
    assert "fixed from the sample" in widget.progress.status.value
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    [result] = session.run(None, {"noisy": STACK[:1, :1].astype("f4")})
    assert agreement(result[0, 0], prd.denoise(STACK[0, 0])) > 50
