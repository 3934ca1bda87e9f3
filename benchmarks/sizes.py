"""How processor time, memory and open files grow when a job grows tenfold. For Linux.

python benchmarks/sizes.py FOLDER [CASE ...]

Each job is a process of its own on one thread. The network is the tests' smallest, so that
reading, planning and writing are what is measured. Time is counted once all is imported.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import tifffile
import zarr

import napari_prdenoise as prd
from napari_prdenoise.jobs import drain
from napari_prdenoise.settings import Settings
from napari_prdenoise.workflows.batch import denoise_files
from napari_prdenoise.workflows.tasks import list_tasks

MODEL = Path(__file__).parents[1] / "tests" / "version-1.safetensors"
ROOM = 600 * 2**20


def pixels(*shape):
    return np.random.default_rng(0).integers(100, 140, shape, np.uint16)


def series(folder, n):
    with tifffile.TiffWriter(folder / "a.ome.tif") as tiff:
        for _ in range(n):
            tiff.write(pixels(5, 64, 64), compression="zlib", metadata={"axes": "ZYX"})


def appended(folder, n):
    with tifffile.TiffWriter(folder / "a.tif") as tiff:
        for plane in pixels(n, 64, 64):
            tiff.write(plane)


def resumed(folder, n):
    appended(folder, n)
    convert(folder)


def files(folder, n):
    for i in range(n):
        tifffile.imwrite(folder / f"{i}.tif", pixels(16, 16))


def strip(folder, n):
    tifffile.imwrite(folder / "a.tif", pixels(n, 4096), compression="zlib", rowsperstrip=n)


def deep_chunks(folder, n):
    names, chunks = list("tyx"), (n, 64, 64)
    zarr.create_array(
        folder / "a.zarr", data=pixels(n, 256, 256), chunks=chunks, dimension_names=names
    )


def capped(folder, n):
    plane = pixels(1024, 1024)
    tifffile.imwrite(folder / "a.tif", (plane for _ in range(n)), shape=(n, 1024, 1024), dtype="u2")


def convert(folder, _=None):
    tasks, _ = list_tasks([folder], folder.with_name("out"), None)
    assert not drain(denoise_files(tasks, Settings(MODEL, context=None))).failed


def convert_capped(folder, _):
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + ROOM,) * 2)
    convert(folder)


def first_plane(_, n):
    image = da.random.default_rng(0).integers(
        100, 140, (n, 2048, 12900), dtype="u2", chunks=(1, 512, 1290)
    )
    prd.denoise(image, MODEL, axes="ZYX", context=None)[0, :512].compute()


def refusal(_, n):
    image = np.broadcast_to(pixels(2048, 2048), (n, 2048, 2048))
    try:
        prd.denoise(image, MODEL, context=None)
    except ValueError:
        return
    raise AssertionError("It fitted in memory.")


# For each case: the smaller size, what makes the input, and the job.
CASES = {
    "series": (40, series, convert),
    "appended": (160, appended, convert),
    "resumed": (160, resumed, convert),
    "files": (3000, files, convert),
    "strip": (2048, strip, convert),
    "deep-chunks": (100, deep_chunks, convert),
    "capped": (40, capped, convert_capped),
    "lazy": (116, None, first_plane),
    "refused": (10_000, None, refusal),
}


def measure(job, folder, n):
    prd.denoise(pixels(32, 32), MODEL)
    process, counts = psutil.Process(), [0]

    def count_files():
        while True:
            counts[0] = max(counts[0], process.num_fds())
            time.sleep(0.1)

    threading.Thread(target=count_files, daemon=True).start()
    start = time.process_time()
    job(folder, n)
    seconds = time.process_time() - start
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(json.dumps([seconds, int(peak) * 1024, counts[0]]))


if sys.argv[1] == "--job":
    measure(CASES[sys.argv[2]][2], Path(sys.argv[3]), int(sys.argv[4]))
else:
    for name in sys.argv[2:] or CASES:
        size, make, _ = CASES[name]
        for n in (size, 10 * size):
            with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
                (folder := Path(scratch) / "in").mkdir()
                if make:
                    make(folder, n)
                command = [sys.executable, __file__, "--job", name, folder, str(n)]
                text = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
            seconds, peak, handles = json.loads(text)
            print(f"{name} {n}: {seconds:.2f} s, {peak / 1e9:.2f} GB, {handles} open", flush=True)
