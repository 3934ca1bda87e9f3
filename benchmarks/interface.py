"""How the Denoise widget feels: its rate, its longest stall, and the preview's delay.

python benchmarks/interface.py
"""

import time

import dask.array as da
import napari
import numpy as np
from qtpy.QtCore import QEventLoop, QThreadPool, QTimer
from skimage import data

import napari_prdenoise as prd

PLANE = np.random.default_rng(0).poisson(data.camera() + 5.0).astype(np.uint16)
viewer = napari.Viewer()
_, widget = viewer.window.add_plugin_dock_widget("napari-prdenoise", "Denoise")


def wait(done):
    """Run the event loop until `done()`. Gives the time taken and the longest gap between ticks."""
    loop, timer, ticks = QEventLoop(), QTimer(), [time.perf_counter()]
    timer.timeout.connect(lambda: (ticks.append(time.perf_counter()), done() and loop.quit()))
    timer.start(10)
    loop.exec()
    timer.stop()
    return ticks[-1] - ticks[0], max(np.diff(ticks))


def pause(seconds):
    end = time.perf_counter() + seconds
    return wait(lambda: time.perf_counter() > end)


def run(name, image):
    source = viewer.add_image(image)
    pause(0.5)
    start = time.perf_counter()
    prd.denoise(image)
    direct = time.perf_counter() - start
    QTimer.singleShot(0, widget.button.native.click)
    seconds, stall = wait(lambda: viewer.layers[-1] is not source)
    stall = max(stall, pause(0.5)[1])
    print(
        f"{name}: {seconds:.2f} s ({direct / seconds:.0%} of the API's rate), stall {stall:.2f} s"
    )
    widget.run()
    pause(min(seconds / 4, 0.5))
    widget.progress.cancel()
    seconds, _ = wait(lambda: not QThreadPool.globalInstance().activeThreadCount())
    print(f"  Cancel ends the work in {seconds:.2f} s")
    viewer.layers.clear()
    pause(0.2)


def preview(name, image, **options):
    viewer.add_image(image, contrast_limits=(0, 300), **options)
    pause(0.3)
    camera = viewer.scene.camera
    camera.zoom = min(viewer.canvas.size) / 512
    widget.live.value = True
    wait(lambda: not widget.preview.busy)
    delays = []
    for _ in range(10):
        pause(0.3)
        shown = widget.preview.layer.data
        camera.center = np.add(camera.center, (0, 37, 53))
        delays.append(wait(lambda shown=shown: widget.preview.layer.data is not shown)[0])
        size = widget.preview.layer.data.shape[-2:]
        wait(lambda: not widget.preview.busy)
    print(
        f"preview of {size} in {name}: median {np.median(delays):.2f} s, worst {max(delays):.2f} s"
    )
    widget.live.value = False
    pause(0.2)
    viewer.layers.clear()
    pause(0.2)


wait(lambda: "looking" not in widget.device_label.value)
first = viewer.add_image(PLANE)
pause(0.5)
QTimer.singleShot(0, widget.button.native.click)
seconds, stall = wait(lambda: viewer.layers[-1] is not first)
print(f"The first press: {seconds:.2f} s, stall {max(stall, pause(0.5)[1]):.2f} s")
viewer.layers.clear()
run("512 x 512", PLANE)
run("100 x 512 x 512", np.tile(PLANE, (100, 1, 1)))
run("2048 x 2048", np.tile(PLANE, (4, 4)))
preview("4096 x 4096", np.tile(PLANE, (8, 8)))
MOVIE = np.random.default_rng(0).poisson(np.tile(data.camera() / 10, (100, 2, 2))).astype(np.uint16)
preview("a movie of 100 x 1024 x 1024", MOVIE)
tiles = da.tile(da.from_array(np.tile(PLANE, (2, 2))), (32, 32))
lazy = da.broadcast_to(tiles, (10, *tiles.shape))
preview("lazy 10 x 32768 x 32768", [lazy, da.zeros((10, 512, 512), dtype="u2")])
viewer.close()
