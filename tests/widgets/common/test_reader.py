import mrc
import numpy as np
import pytest
import tifffile
from scenery import noisy_blobs

import napari_prdenoise as prd
from napari_prdenoise.jobs import drain
from napari_prdenoise.widgets.common import controls
from napari_prdenoise.widgets.common.sources import reader, viewable
from napari_prdenoise.widgets.denoise.layer_picker import CHANNELS

STACK = (noisy_blobs((3, 2, 40, 50)) * 16).astype(np.uint16)


def write_series(path, count):
    with tifffile.TiffWriter(path, ome=True) as file:
        for i in range(count):
            channels = {"Name": ["DAPI", "GFP"]}
            notes = {"axes": "ZCYX", "Name": f"well {i}", "Channel": channels}
            sizes = {"PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2, "PhysicalSizeZ": 1.5}
            file.write(STACK + i, metadata=notes | sizes)
    return path


@pytest.fixture
def open_file(widget, finish, monkeypatch):
    def open_file(path):
        monkeypatch.setattr(controls, "ask_file", lambda *_: path)
        widget.open_button.native.click()
        finish(widget)

    return open_file


@pytest.fixture
def denoise_and_save(widget, finish, answer):
    def denoise_and_save(path):
        answer(path)
        for button in (widget.button, widget.save_button):
            button.native.click()
            finish(widget)
        return prd.read_images(path)

    return denoise_and_save


def test_an_opened_stack_is_denoised_and_saved_with_all_its_channels(
    viewer, open_file, widget, denoise_and_save, tmp_path
):
    mrc.save(STACK, str(tmp_path / "cells.dv"), zAxisOrder="zw")
    open_file(tmp_path / "cells.dv")
    layers = list(viewer.layers)
    np.testing.assert_array_equal(np.stack([x.data for x in layers], 1), STACK)
    assert [x.colormap.name for x in layers] == ["green", "magenta"]
    assert layers[0].axis_labels == ("Z", "Y", "X") and widget.layer.value == CHANNELS
    [saved] = denoise_and_save(tmp_path / "a.ome.tif")
    assert (saved.axes, saved.data.shape) == ("ZCYX", STACK.shape)


def test_a_saved_result_opens_again_as_it_was(viewer, open_file, denoise_and_save, tmp_path):
    open_file(write_series(tmp_path / "cells.ome.tif", 1))
    denoise_and_save(tmp_path / "a.ome.tif")
    open_file(tmp_path / "a.ome.tif")
    for channel in ("DAPI", "GFP"):
        result, again = viewer.layers[f"cells {channel} denoised"], viewer.layers[f"a {channel}"]
        np.testing.assert_array_equal(again.data, result.data)
        np.testing.assert_allclose(again.scale, (1.5, 0.2, 0.2))
        assert (again.units, again.colormap.name) == (result.units, result.colormap.name)


def test_one_channel_can_be_chosen(viewer, widget, open_file, denoise_and_save, tmp_path):
    open_file(write_series(tmp_path / "cells.ome.tif", 1))
    widget.layer.value = viewer.layers["cells DAPI"]
    [saved] = denoise_and_save(tmp_path / "a.ome.tif")
    assert (saved.channel_names, saved.data.size) == (("DAPI",), STACK.size / 2)


def test_series_are_not_saved_as_channels(viewer, widget, open_file, denoise_and_save, tmp_path):
    open_file(write_series(tmp_path / "cells.ome.tif", 2))
    assert "has 2 series" in widget.progress.status.value
    shown = [x.name for x in viewer.layers if x.visible]
    assert shown == ["cells well 0 DAPI", "cells well 0 GFP"]
    viewer.layers.select_all()
    saved = denoise_and_save(tmp_path / "a.ome.tif")
    assert {x.name: x.channel_names for x in saved} == {
        "well 0": ("DAPI", "GFP"),
        "well 1": ("DAPI", "GFP"),
    }


def test_large_images_stay_in_their_file_and_series_left_out_are_told(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MOST_SERIES", 2)
    monkeypatch.setattr(viewable, "LARGEST_IN_MEMORY", 100)
    layers, note = drain(reader.read_layers(write_series(tmp_path / "a.ome.tif", 3)))
    assert len(layers) == 4 and "has 3 series" in note and "Only 2 were opened" in note
    np.testing.assert_array_equal(layers[-1][0].compute(), STACK[:, 1])


def test_a_damaged_file_is_refused(viewer, widget, open_file, tmp_path):
    (tmp_path / "a.nd2").write_bytes(b"not an image")
    open_file(tmp_path / "a.nd2")
    assert "a.nd2 cannot be read" in widget.progress.status.value
    assert not viewer.layers and widget.open_button.enabled


@pytest.mark.parametrize("name", ["LLS7_small.czi", "example-cerevisiae.nd2", "toxo.dv"])
def test_an_instruments_file_has_its_channels_and_calibration(viewer, open_file, data_folder, name):
    [image] = prd.read_images(path := data_folder / "instruments" / name)
    open_file(path)
    layers = list(viewer.layers)
    assert [x.name for x in layers] == [f"{path.stem} {x}" for x in image.channel_names]
    np.testing.assert_array_equal(
        np.stack([x.data for x in layers], image.axes.index("C")), image.data
    )
    sizes = [image.steps[letter].size for letter in image.axes.replace("C", "")]
    np.testing.assert_allclose(layers[0].scale, sizes)


def test_the_name_to_save_under_is_of_no_one_channel(
    widget, open_file, finish, monkeypatch, tmp_path
):
    open_file(write_series(tmp_path / "cells.ome.tif", 1))
    widget.run()
    finish(widget)
    names = []
    monkeypatch.setattr(controls, "ask_path", lambda _, title, name, formats: names.append(name))
    widget.save_button.native.click()
    assert names == ["cells denoised"]
