"""`prdenoise demo`, where there is a screen."""

import napari


def open_demo() -> napari.Viewer:
    viewer = napari.Viewer()
    viewer.open_sample("napari-prdenoise", "camera")
    _, widget = viewer.window.add_plugin_dock_widget("napari-prdenoise", "Denoise")
    widget.run()
    return viewer


def show_demo() -> None:
    open_demo()
    napari.run()
