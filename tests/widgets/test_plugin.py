from importlib.resources import files

import npe2
import numpy as np
import PIL.Image
import pytest
from napari._app_model.constants import MenuId

from napari_prdenoise import samples

MANIFEST = npe2.PluginManifest.from_file(files("napari_prdenoise") / "napari.yaml")


def test_the_manifest_names_real_code_and_real_menus():
    MANIFEST.validate_imports()
    menus = MANIFEST.contributions.menus
    assert set(menus) <= set(MenuId.contributables())
    assert menus["napari/layers/filter"][0].command == "napari-prdenoise.denoise"


@pytest.mark.parametrize("sample", MANIFEST.contributions.sample_data, ids=lambda s: s.key)
def test_samples_are_labelled_as_simulated_and_have_a_clean_partner(sample):
    (clean, clean_look, _), (noisy, noisy_look, _) = getattr(samples, sample.key)()
    assert "simulated" in sample.display_name and "simulated" in noisy_look["name"]
    assert "clean" in clean_look["name"]
    assert 0.5 < np.corrcoef(clean.ravel(), noisy.ravel())[0, 1] < 0.99


def test_the_demo_without_a_screen_writes_a_picture_and_replaces_none(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert run("demo")[0] == run("demo")[0] == 0
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [
        "before-after-1.png",
        "before-after.png",
    ]
    with PIL.Image.open("before-after.png") as picture:
        panes = np.asarray(picture, float)[-512:]
    (clean, _, _), (noisy, _, _) = samples.tissue()
    np.testing.assert_array_equal(panes[:, :512], noisy)
    assert (panes[:, -512:] - clean).std() < (panes[:, :512] - clean).std() / 3
