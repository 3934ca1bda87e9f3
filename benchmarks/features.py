"""Seconds for each feature through the API, the command and the widget, on small and large input.

python benchmarks/features.py [NAME ...]

The API and the widget start from pixels in memory, except for a folder. The command's time includes
its start, and reading and writing the files.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import mrcfile
import napari
import numpy as np
import tifffile
from qtpy.QtTest import QTest
from skimage import data

import napari_prdenoise as prd
from napari_prdenoise.widgets.common import controls
from napari_prdenoise.widgets.common.dock import open_dock
from napari_prdenoise.widgets.compare.jobs import Scope

RNG, VIEWER = np.random.default_rng(0), napari.Viewer()
SCENE = np.tile(data.immunohistochemistry()[..., 2] / 8, (4, 4))
TUNING = 8


def pixels(*shape):
    return RNG.poisson(SCENE[: shape[-2], : shape[-1]], shape).astype("u2")


def timed(run, *arguments, **options):
    start = time.perf_counter()
    run(*arguments, **options)
    return time.perf_counter() - start


def command(*arguments):
    program = Path(sys.executable).with_name("prdenoise")
    return timed(subprocess.run, [program, *map(str, arguments)], check=True, capture_output=True)


def wait(busy):
    while busy():
        QTest.qWait(5)
        time.sleep(0.005)  # qWait holds Python's lock.


def pressed(widget, press=None):
    QTest.qWait(200)
    return timed(lambda: ((press or widget.run)(), wait(lambda: widget.progress.job.busy)))


def dock(name, *images):
    VIEWER.window.remove_dock_widget("all")
    VIEWER.layers.clear()
    for image in images:
        VIEWER.add_image(image)
    return open_dock(VIEWER, name)


def saved(image, name="a.tif"):
    tifffile.imwrite(name, image)
    return name


def denoising(image, uncertainty=False):
    widget = dock("Denoise", image)
    widget.settings.uncertainty.value = uncertainty
    options = ["--uncertainty"] * uncertainty
    return (
        timed(prd.denoise, image, uncertainty=uncertainty),
        command("denoise", saved(image), "-o", "b.tif", *options),
        pressed(widget),
    )


def folder(count):
    Path("in").mkdir()
    for i in range(count):
        mrcfile.write(f"in/{i}th.mrc", pixels(256, 256))
    widget = dock("Batch")
    widget.source.text.value, widget.output.text.value = "in", "by widget"
    wait(lambda: widget.listing.busy)
    images = (prd.read_images(path)[0].data for path in Path("in").iterdir())
    return (
        timed(lambda: [prd.denoise(image).compute() for image in images]),
        command("denoise", "in", "-o", "by command"),
        pressed(widget),
    )


def checking(image):
    result = prd.denoise(image)
    widget = dock("Compare", image, result)
    widget.noisy.value, widget.result.value = VIEWER.layers
    widget.metrics.scope.value = Scope.PLANE
    wait(lambda: widget.metrics.busy)
    return (
        timed(prd.check, image, result),
        command("measure", saved(result, "b.tif"), "--noisy", saved(image)),
        timed(lambda: (widget.metrics.refresh(), wait(lambda: widget.metrics.busy))),
    )


def tuning(image):
    widget = dock("Fine-tune", image)
    widget.seconds.value = TUNING
    return (
        timed(prd.finetune, image, seconds=TUNING),
        command("finetune", saved(image), "--seconds", TUNING),
        pressed(widget),
    )


def exporting(image):
    widget = dock("Denoise", image)
    controls.ask_path = lambda *_: Path("c.zip")
    return (
        timed(prd.load_model("fusion").export, "a.zip", image),
        command("export", saved(image), "-o", "b.zip"),
        pressed(widget, widget.export),
    )


PLANES, MOVIES = ((300, 400), (2048, 2048)), ((12, 128, 128), (60, 512, 512))
FEATURES = {
    "plane": (lambda shape: denoising(pixels(*shape)), PLANES),
    "map": (lambda shape: denoising(pixels(*shape), True), PLANES),
    "movie": (lambda shape: denoising(pixels(*shape)), MOVIES),
    "folder": (folder, (2, 60)),
    "check": (lambda shape: checking(pixels(*shape)), PLANES),
    "tuning": (lambda shape: tuning(pixels(*shape)), MOVIES),
    "export": (lambda shape: exporting(pixels(*shape)), PLANES),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    prd.denoise(pixels(8, 64, 64))  # This loads torch and the weights.
    print(f"{'':26} {'API':>7} {'command':>7} {'widget':>7}")
    for name in sys.argv[1:] or FEATURES:
        run, sizes = FEATURES[name]
        for size in sizes:
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                os.environ["PRDENOISE_MODELS"] = scratch
                print(f"{name:8} {size!s:17}", *(f"{x:7.2f}" for x in run(size)), flush=True)
    VIEWER.close()
