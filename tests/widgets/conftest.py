import gc
import threading

import pytest
from qtpy.QtCore import QThreadPool

from napari_prdenoise.inference import adapters
from napari_prdenoise.widgets.common import Dock, controls
from napari_prdenoise.widgets.denoise.widget import DenoiseWidget


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """napari collects garbage several times a test, and need not search the libraries for it."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def viewer(make_napari_viewer, qtbot):
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 768)
    yield viewer
    for widget in list(viewer.window.dock_widgets.values()):
        if isinstance(widget, Dock):
            viewer.window.remove_dock_widget(widget.native)
    qtbot.waitUntil(lambda: not QThreadPool.globalInstance().activeThreadCount(), timeout=20_000)
    qtbot.wait(20)


@pytest.fixture
def dock(viewer):
    def dock(widget_class):
        widget = widget_class(viewer)
        viewer.window.add_dock_widget(widget)
        return widget

    return dock


@pytest.fixture
def widget(dock):
    return dock(DenoiseWidget)


@pytest.fixture
def finish(qtbot):
    def finish(widget):
        qtbot.waitUntil(lambda: not widget.progress.job.busy, timeout=60_000)

    return finish


@pytest.fixture
def gate(monkeypatch):
    """Holds the worker in its first batch until `open` is set, and counts the batches."""

    class Gate:
        open, calls = threading.Event(), 0

    predict = adapters.predict_noise

    def held(*arguments, **options):
        Gate.calls += 1
        assert Gate.open.wait(30)
        return predict(*arguments, **options)

    monkeypatch.setattr(adapters, "predict_noise", held)
    yield Gate
    Gate.open.set()


@pytest.fixture
def answer(monkeypatch):
    """Answers the next file dialogs with a path, or with None to cancel them."""
    return lambda path: monkeypatch.setattr(controls, "ask_path", lambda *_: path)


@pytest.fixture
def plugin(npe2pm):
    """Lets napari find our docks by name. Its test viewers otherwise know no plugin."""
    with npe2pm.tmp_plugin(package="napari-prdenoise"):
        yield
