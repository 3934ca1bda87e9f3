"""Takes the manual's screenshots.

python scripts/screenshots.py FOLDER
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import napari
import numpy as np
import tifffile
from PIL import Image
from qtpy.QtTest import QTest
from scipy.ndimage import gaussian_filter

from napari_prdenoise import samples
from napari_prdenoise.widgets.common.dock import open_dock
from napari_prdenoise.widgets.compare.jobs import Scope

FOLDER = Path(sys.argv[1]).absolute()
viewer = napari.Viewer()
viewer.window.resize(1366, 768)


def dock(name):
    viewer.window.remove_dock_widget("all")
    return open_dock(viewer, name)


def show_only(sample):
    earlier = list(viewer.layers)
    viewer.open_sample("napari-prdenoise", sample)
    for layer in earlier:
        viewer.layers.remove(layer)
    viewer.reset_view()


def wait(busy):
    QTest.qWait(300)
    while busy():
        QTest.qWait(50)


def shoot(name, busy, themes=("dark",)):
    wait(busy)
    for theme in themes:
        viewer.theme = theme
        QTest.qWait(400)
        picture = Image.fromarray(viewer.window.screenshot(flash=False)[..., :3])
        picture.save(FOLDER / f"{name}-{theme}.jpg", quality=80)


viewer.open_sample("napari-prdenoise", "tissue")
denoise = dock("Denoise")
denoise.run()
shoot("denoise", lambda: denoise.progress.job.busy)

compare = dock("Compare")
for view in ("Side by side", "Curtain", "Flip", "Residual"):
    compare.view.value = view
    shoot(view.lower().replace(" ", "-"), lambda: compare.metrics.busy, ("light", "dark"))

compare.view.value = "Layers as they are"
result = compare.result.value
spoilt = result.data.copy()
spoilt[110:190, 190:330] = gaussian_filter(spoilt, (8, 8, 0))[110:190, 190:330]
compare.result.value = viewer.add_image(spoilt, name="smeared", contrast_limits=(0, 255))
shoot("suspect", lambda: compare.metrics.busy)

denoise = dock("Denoise")
show_only("cell")
denoise.settings.uncertainty.value = True
denoise.run()
wait(lambda: denoise.progress.job.busy)
compare = dock("Compare")
wait(lambda: compare.metrics.busy)
compare.reference.value, compare.metrics.scope.value = False, Scope.SUMS
regions = viewer.layers.selection.active
regions.add_ellipses([[[375, 428], [70, 70]], [[150, 150], [40, 40]], [[520, 200], [12, 12]]])
shoot("sums", lambda: compare.metrics.busy)
viewer.layers.remove(regions)

with tempfile.TemporaryDirectory() as os.environ["PRDENOISE_MODELS"]:
    tuning = dock("Fine-tune")
    clean = viewer.layers["cell (clean)"]
    y, x = np.indices(clean.data.shape)
    hum = np.random.default_rng(0).normal(clean.data + 5 * np.sin(0.9 * x + 0.4 * y), 2)
    tuning.noisy.value = viewer.add_image(hum, name="simulated interference")
    tuning.clean.value, tuning.seconds.value = clean, 10
    tuning.run()
    shoot("fine-tune", lambda: tuning.progress.job.busy)

with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    (folder := Path("night")).mkdir()
    for name in ("cell", "tissue"):
        _, (noisy, _, _) = getattr(samples, name)()
        tifffile.imwrite(folder / f"{name}.tif", noisy)
    tifffile.imwrite(folder / "interference.tif", hum.astype(np.float32))
    (folder / "interrupted.tif").write_bytes((folder / "cell.tif").read_bytes()[:1000])
    (folder / "notes.txt").touch()
    batch = dock("Batch")
    viewer.layers.clear()
    batch.source.text.value, batch.output.text.value = "night", "night denoised"
    batch.run()
    wait(lambda: batch.progress.job.busy)
    batch.files.setCurrentItem(batch.files.topLevelItem(3))
    batch.compare(batch.files.rows[3])
    wait(lambda: batch.opening.busy)
    open_dock(viewer, "Batch")
    shoot("batch", lambda: False)
viewer.close()
