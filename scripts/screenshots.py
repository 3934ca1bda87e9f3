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
from napari_prdenoise.widgets.compare.jobs import Scope

FOLDER = Path(sys.argv[1]).absolute()
viewer = napari.Viewer()
viewer.window.resize(1366, 768)


def dock(name):
    viewer.window.remove_dock_widget("all")
    return viewer.window.add_plugin_dock_widget("napari-prdenoise", name)[1]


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


viewer.open_sample("napari-prdenoise", "camera")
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
spoilt[110:190, 190:330] = gaussian_filter(spoilt, 5)[110:190, 190:330]
compare.result.value = viewer.add_image(spoilt, name="smeared", contrast_limits=(0, 255))
shoot("suspect", lambda: compare.metrics.busy)
compare.result.value = result
viewer.layers.remove("smeared")

compare.reference.value, compare.metrics.scope.value = False, Scope.SUMS
regions = viewer.layers.selection.active
regions.add_ellipses([[[140, 230], [20, 25]], [[300, 420], [30, 30]], [[60, 420], [8, 8]]])
shoot("sums", lambda: compare.metrics.busy)
viewer.layers.remove(regions)

with tempfile.TemporaryDirectory() as os.environ["PRDENOISE_MODELS"]:
    tuning = dock("Fine-tune")
    clean = viewer.layers["camera (clean)"]
    y, x = np.indices(clean.data.shape)
    hum = np.random.default_rng(0).normal(clean.data + 20 * np.sin(0.9 * x + 0.4 * y), 8)
    tuning.noisy.value = viewer.add_image(hum, name="simulated interference")
    tuning.clean.value, tuning.seconds.value = clean, 10
    tuning.run()
    shoot("fine-tune", lambda: tuning.progress.job.busy)

with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    (folder := Path("night")).mkdir()
    for name in ("camera", "cell", "tissue"):
        _, (noisy, _, _) = getattr(samples, name)()
        tifffile.imwrite(folder / f"{name}.tif", noisy)
    (folder / "interrupted.tif").write_bytes((folder / "cell.tif").read_bytes()[:1000])
    (folder / "notes.txt").touch()
    batch = dock("Batch")
    viewer.layers.clear()
    batch.source.text.value, batch.output.text.value = "night", "night denoised"
    batch.run()
    wait(lambda: batch.progress.job.busy)
    batch.files.setCurrentItem(batch.files.topLevelItem(1))
    batch.compare(batch.files.rows[1])
    wait(lambda: batch.opening.busy)
    batch.native.parent().raise_()
    shoot("batch", lambda: False)
viewer.close()
