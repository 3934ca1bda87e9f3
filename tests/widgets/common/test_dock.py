import pytest
from napari._app_model import get_app_model
from qtpy.QtWidgets import QScrollArea, QTabBar
from scenery import noisy_blobs

from napari_prdenoise.widgets.common.dock import open_dock
from napari_prdenoise.widgets.compare.views import Curtain

pytestmark = pytest.mark.usefixtures("plugin")


def in_front(widget):
    return not widget.native.visibleRegion().isEmpty()


def choose_tab(viewer, index):
    bars = viewer.window._qt_window.findChildren(QTabBar)
    [bar] = (x for x in bars if x.isVisible() and "PR Denoise" in x.tabText(0))
    bar.setCurrentIndex(index)


@pytest.fixture
def menu(viewer, plugin, qtbot):
    def menu(name):
        get_app_model().commands.execute_command(f"napari-prdenoise.{name.lower()}").result()
        qtbot.wait(50)

    return menu


@pytest.mark.parametrize("menu_first", [True, False])
def test_the_compare_button_and_the_menu_share_one_dock(viewer, menu, finish, qtbot, menu_first):
    viewer.add_image(noisy_blobs((48, 48)))
    denoise = open_dock(viewer, "Denoise")
    assert not denoise.compare_button.visible
    denoise.run()
    finish(denoise)
    if menu_first:
        menu("Compare")
        choose_tab(viewer, 0)
    for _ in range(2):
        denoise.compare_button.native.click()
        [_, compare] = viewer.window.dock_widgets.values()
        qtbot.waitUntil(lambda x=compare: in_front(x) and isinstance(x.active_view, Curtain))
        choose_tab(viewer, 0)
        qtbot.waitUntil(lambda: in_front(denoise))
    menu("Compare")
    assert len(viewer.window.dock_widgets) == 2


def test_a_dock_that_the_menu_shows_again_comes_to_the_front(viewer, menu, qtbot):
    for name in ("Denoise", "Compare", "Denoise", "Denoise"):
        menu(name)
    denoise, compare = viewer.window.dock_widgets.values()
    assert in_front(denoise) and not in_front(compare)


def test_a_long_report_scrolls_and_squeezes_no_control(viewer, widget, qtbot):
    widget.advanced.expand(animate=False)
    qtbot.wait(50)
    height = widget.settings.noise.native.height()
    widget.progress.status.value = "A report that goes on and on. " * 80
    qtbot.wait(50)
    assert widget.settings.noise.native.height() == height
    assert widget.native.findChild(QScrollArea).verticalScrollBar().maximum() > 0
    assert widget.advanced.text() == "▾ Advanced"
