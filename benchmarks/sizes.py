"""How processor time, memory and open files grow when a job grows tenfold. For Linux.

python benchmarks/sizes.py FOLDER [CASE ...] [--scale SHARE]

Each job is a process of its own on one thread, and two run at a time. The network is the tests'
smallest, so that reading, planning and writing are what is measured. Time is counted once all is
imported. `--scale 0.1` is a quick check with jobs a tenth of the size.
"""

import argparse
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path
from unittest import mock

import dask.array as da
import numpy as np
import psutil
import tifffile
import torch
import zarr

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.inference import adapters
from napari_prdenoise.jobs import Progress, drain
from napari_prdenoise.settings import Settings
from napari_prdenoise.workflows import batch
from napari_prdenoise.workflows.cluster import connect
from napari_prdenoise.workflows.denoise import Destination, plan_image
from napari_prdenoise.workflows.tasks import list_tasks

MODEL = Path(__file__).parents[1] / "tests" / "version-1.safetensors"
SETTINGS = Settings(MODEL, context=None)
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
    tifffile.imwrite(folder / "0.tif", pixels(16, 16))
    for i in range(1, n):
        (folder / f"{i}.tif").write_bytes((folder / "0.tif").read_bytes())


def planes(folder, n):
    tifffile.imwrite(folder / "a.tif", pixels(n, 16, 16), metadata={"axes": "TYX"})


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


def convert(folder, _=None, stream=None):
    tasks, _ = list_tasks([folder], folder.with_name("out"), None)
    assert not (failed := drain(batch.denoise_files(tasks, SETTINGS, stream=stream)).failed), failed


def copy_files(folder, _):
    """All that a batch does but measuring and denoising, which cost the same for every file."""
    plan = drain(plan_image(ImageArray.of(pixels(16, 16)), SETTINGS, Destination()))

    def planned(*_):
        yield Progress(0, 1)
        return plan

    from napari_prdenoise.inference.engine import Denoised

    def copy(plan, image, deliver):
        whole = regions.whole(image.shape)
        deliver(whole, Denoised((image.read(whole).astype(plan.dtype),), 0))
        yield Progress(1, 1)

    record = plan.record()
    with (
        mock.patch.object(batch, "plan_image", planned),
        mock.patch.object(type(plan), "record", lambda _: record),
    ):
        convert(folder, stream=copy)


def start_cluster():
    """A scheduler in this process and one worker in another, which has done its imports."""
    from distributed import Client

    client = Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    client.submit(prd.denoise, pixels(32, 32), MODEL).result()
    return client


def convert_on_cluster(folder, _):
    """Each plane is a chunk, as it would be if it were large."""
    from distributed import get_client

    regions.CHUNK_PIXELS = 16 * 16
    with connect(get_client().scheduler.address) as stream:
        convert(folder, stream=stream)


def through_dask(folder, _):
    result = prd.denoise(da.from_zarr(folder / "a.zarr"), MODEL, axes="TYX", context=None)
    for block in result.blocks:
        block.compute()


def out_of_memory(_, n):
    """Emulated on the CPU: the network raises CUDA's error for over 256 x 256 pixels at once."""
    predict, refused = adapters.predict_noise, []

    def limited(variant, device, grid, tiles, *rest, **options):
        if math.prod(tiles.shape) > 256**2:
            refused.append(tiles.shape)
            raise torch.OutOfMemoryError("CUDA out of memory")
        return predict(variant, device, grid, tiles, *rest, **options)

    image = da.broadcast_to(pixels(1024, 1024), (n, 1024, 1024))
    with mock.patch.object(adapters, "predict_noise", limited):
        for block in prd.denoise(image, MODEL, context=None).blocks:
            result = block.compute()
    expected = prd.denoise(pixels(1024, 1024), MODEL)
    assert refused and np.abs(result[-1] - expected).max() < 0.1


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


# For each case: the smaller size, what makes the input, and the job. The slowest come first.
CASES = {
    "files": (3000, files, copy_files),
    "cluster": (1000, planes, convert_on_cluster),
    "capped": (40, capped, convert_capped),
    "files-denoised": (50, files, convert),
    "lazy": (116, None, first_plane),
    "strip": (2048, strip, convert),
    "deep-chunks": (100, deep_chunks, convert),
    "deep-chunks-dask": (100, deep_chunks, through_dask),
    "out-of-memory-emulated": (2, None, out_of_memory),
    "series": (40, series, convert),
    "appended": (160, appended, convert),
    "resumed": (160, resumed, convert),
    "refused": (100_000, None, refusal),
}


def peak_memory(process):
    return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])


def measure(name, folder, n):
    """Print the seconds, peak memory and open files, summed over this process and its workers."""
    prd.denoise(pixels(32, 32), MODEL)
    with start_cluster() if name == "cluster" else nullcontext():
        processes, counts = [psutil.Process(), *psutil.Process().children()], [0]

        def count_files():
            with suppress(psutil.Error):  # A worker has ended.
                while True:
                    counts[0] = max(counts[0], sum(process.num_fds() for process in processes))
                    time.sleep(0.1)

        def seconds():
            return sum(sum(process.cpu_times()[:2]) for process in processes)

        threading.Thread(target=count_files, daemon=True).start()
        start = seconds()
        CASES[name][2](folder, n)
        print(json.dumps([seconds() - start, sum(map(peak_memory, processes)), counts[0]]))


def run(name, size, parent):
    """Two lines: the case at this size, and at ten times this size."""
    lines, make = [], CASES[name][1]
    for n in (size, 10 * size):
        with tempfile.TemporaryDirectory(dir=parent) as scratch:
            (folder := Path(scratch) / "in").mkdir()
            if make:
                make(folder, n)
            command = [sys.executable, __file__, folder, name, "--job", str(n)]
            text = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
        seconds, peak, handles = json.loads(text)
        lines.append(f"{name} {n}: {seconds:.2f} s, {peak / 1e9:.2f} GB, {handles} open")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--job", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        measure(options.cases[0], options.folder, options.job)
    else:
        names = options.cases or list(CASES)
        sizes = [max(round(CASES[name][0] * options.scale), 2) for name in names]
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 2)) as pool:
            for lines in pool.map(run, names, sizes, [options.folder] * len(names)):
                print(lines, flush=True)
