"""`prdenoise demo`, where there is a screen."""

import napari

from napari_prdenoise.widgets.common.dock import open_dock


def open_demo() -> napari.Viewer:
    """Open a viewer with the tissue sample, and start to denoise it."""
    viewer = napari.Viewer()
    viewer.open_sample("napari-prdenoise", "tissue")
    open_dock(viewer, "Denoise").run()
    return viewer


def show_demo() -> None:
    """Open the demo, and run until its window is closed."""
    open_demo()
    napari.run()
