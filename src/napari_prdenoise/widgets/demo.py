"""`prdenoise demo`, where there is a screen."""

import napari


def open_demo() -> napari.Viewer:
    """Open a viewer with the photograph sample, and start to denoise it."""
    viewer = napari.Viewer()
    viewer.open_sample("napari-prdenoise", "camera")
    _, widget = viewer.window.add_plugin_dock_widget("napari-prdenoise", "Denoise")
    widget.run()
    return viewer


def show_demo() -> None:
    """Open the demo, and run until its window is closed."""
    open_demo()
    napari.run()
