import numpy as np
import pytest
from scenery import noisy_blobs, noisy_photo

import napari_prdenoise as prd
from napari_prdenoise.widgets.common.layers import uncertainty_of
from napari_prdenoise.widgets.denoise import widget as denoise


@pytest.mark.parametrize("kind", ["stack", "rgb", "pyramid", "streamed"])
def test_the_map_is_a_hidden_layer_that_lies_on_the_result_and_can_be_saved(
    viewer, widget, finish, answer, tmp_path, monkeypatch, kind
):
    image = noisy_photo() if kind == "rgb" else noisy_blobs((2, 64, 64))
    data = [image, image[:, ::2, ::2]] if kind == "pyramid" else image
    source = viewer.add_image(data, name="cells", scale=(2, 2), units="um")
    if kind == "streamed":
        monkeypatch.setattr(denoise, "fits_in_memory", lambda *_: False)
        answer(tmp_path / "large.ome.zarr")
    widget.settings.uncertainty.value = True
    widget.run()
    finish(widget)
    result = viewer.layers["cells denoised"]
    layer = uncertainty_of(viewer, result)
    assert (layer.name, layer.visible) == ("cells denoised uncertainty", False)
    assert layer.colorbar.visible and "click its eye" in widget.progress.status.value
    np.testing.assert_array_equal(layer.extent.world, source.extent.world)
    expected = prd.denoise(image, uncertainty=True)[1]
    expected = np.sqrt(np.square(expected).mean(-1)) if kind == "rgb" else expected
    np.testing.assert_allclose(layer.data[0] if layer.multiscale else layer.data, expected, 1e-3)
    assert expected.mean() < layer.contrast_limits[1] <= expected.max()
    assert widget.layer.value is source

    viewer.layers.selection.active = layer
    answer(tmp_path / "map.tif")
    widget.save()
    finish(widget)
    np.testing.assert_allclose(prd.read_images(tmp_path / "map.tif")[0].data, expected, 1e-3)
