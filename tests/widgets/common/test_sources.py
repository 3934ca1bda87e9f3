"""A layer's axes and calibration are found however it was opened or split."""

from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from napari.layers._layer_actions import _duplicate_layer, _split_stack
from napari.layers._source import layer_source
from napari.layers.utils.stack_utils import stack_to_images
from scenery import noisy_blobs, noisy_photo

from napari_prdenoise.widgets.common import Source
from napari_prdenoise.widgets.common.sources import lineage

# Z and C are equally long, so only the pixels tell which of them a layer lacks.
STACK = noisy_blobs((2, 2, 20, 30), dtype=np.uint16)
STEPS = {"Z": (0.4, "µm"), "Y": (0.25, "µm"), "X": (0.25, "µm")}
PLANE = {letter: STEPS[letter] for letter in "YX"}


@pytest.fixture
def model(monkeypatch):
    """A viewer without a window, whose layers are followed as a dock follows them."""
    monkeypatch.setattr(lineage, "_removed", [])
    monkeypatch.setattr(lineage, "get_open_history", list)
    model = ViewerModel()
    model.layers.events.inserted.connect(lineage.follow_splits)
    model.layers.events.removed.connect(lineage.follow_splits)
    return model


@pytest.fixture
def path(tmp_path):
    """A file of two series of one shape, of which the second has STEPS."""
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for data, times in [(STACK + 1, 2), (STACK, 1)]:
            info = {f"PhysicalSize{letter}": times * size for letter, (size, _) in STEPS.items()}
            info |= {"axes": "ZCYX", "Channel": {"Name": ["DAPI", "GFP"]}}
            tiff.write(data, photometric="minisblack", metadata=info)
    return tmp_path / "a.ome.tif"


def add(model, path, data=STACK, **options):
    """As a reader does that gives napari nothing but the pixels."""
    with layer_source(path=str(path)):
        return model.add_image(data, name="a.ome", **options)


def known(layer):
    header = Source.of(layer).header()
    return header.axes, header.steps, header.channel_names


def test_a_second_series_and_its_duplicate(model, path):
    add(model, path)
    _duplicate_layer(model.layers)
    assert [known(layer) for layer in model.layers] == [("ZCYX", STEPS, ("DAPI", "GFP"))] * 2


def test_channels_that_were_split_on_opening(model, path):
    layers = add(model, path, channel_axis=1)
    assert [known(x) for x in layers] == [("ZYX", STEPS, (name,)) for name in ("DAPI", "GFP")]


def test_a_channel_of_a_later_scene_as_ndevio_adds_it(model, path):
    layer = model.add_image(STACK[:, 1], metadata={"bioimage": SimpleNamespace(path=str(path))})
    assert known(layer) == ("ZYX", STEPS, ("GFP",))


def test_channels_whose_pixels_were_changed_go_by_their_shape(model, path):
    assert known(add(model, path, STACK[:, 0] * 2.0))[0] == "ZYX"


def test_split_stack_once_and_again(model, path):
    add(model, path)
    _split_stack(model.layers)
    assert [known(layer) for layer in model.layers] == [("CYX", PLANE, ("DAPI", "GFP"))] * 2
    model.layers.selection.active = model.layers[0]
    _split_stack(model.layers)
    assert known(model.layers[-1]) == ("YX", PLANE, ("GFP",))


def test_a_stack_that_is_split_along_its_channels_and_kept(model, path):
    model.layers.extend(stack_to_images(add(model, path), 1))
    assert known(model.layers[-1]) == ("ZYX", STEPS, ("GFP",))


@pytest.mark.parametrize("same", [True, False])
def test_a_layer_that_was_split_unseen_is_looked_for_in_recent_folders(
    model, path, monkeypatch, same
):
    monkeypatch.setattr(lineage, "get_open_history", lambda: [str(path.parent)])
    layer = stack_to_images(add(ViewerModel(), path, STACK if same else STACK + 5), 1)[0]
    assert known(layer) == (("ZYX", STEPS, ("DAPI",)) if same else ("QYX", {}, ()))
    assert Source.of(layer).path == (path if same else None)


def test_labels_and_units_outlast_a_split_without_a_file(model):
    units = ("pixel", "um", "um", "um")
    model.add_image(STACK, axis_labels="czyx", scale=(1, 0.4, 0.25, 0.25), units=units)
    _split_stack(model.layers)
    assert known(model.layers[0]) == ("ZYX", STEPS, ())


def test_split_rgb_keeps_the_pixel_size(model, tmp_path):
    photo = noisy_photo()[:40, :50]
    tifffile.imwrite(
        tmp_path / "a.tif", photo, resolution=(4, 4), imagej=True, metadata={"unit": "um"}
    )
    add(model, tmp_path / "a.tif", photo, rgb=True)
    _split_stack(model.layers)
    assert [known(layer) for layer in model.layers] == [("YX", PLANE, ())] * 3
