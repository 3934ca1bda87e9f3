import pytest
from magicgui.widgets import Container
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog

from napari_prdenoise.widgets.common import controls


@pytest.mark.parametrize("accepted", [True, False])
def test_the_save_dialog_suggests_a_safe_name_with_its_suffix(
    qtbot, monkeypatch, tmp_path, accepted
):
    monkeypatch.setattr(controls, "get_save_history", lambda: [str(tmp_path)])
    parent = Container()
    qtbot.addWidget(parent.native)

    def respond():
        dialog = parent.native.findChild(QFileDialog)
        (dialog.accept if accepted else dialog.reject)()

    QTimer.singleShot(0, respond)
    path = controls.ask_path(parent, "Save", "a/b 0.5 denoised", {"OME-Zarr": "ome.zarr"})
    assert path == (tmp_path / "a_b 0_5 denoised.ome.zarr" if accepted else None)
