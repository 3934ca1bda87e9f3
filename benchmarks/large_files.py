"""Time and peak memory of the command on uint16 stacks. It needs 3 times their size on disk.

python benchmarks/large_files.py FOLDER [0.4.tif 0.4.zarr 4.tif czi:4.tif mrc:4.tif] [--model MODEL]

A case is the gigabytes and the output's suffix. The source is a TIFF, unless the case starts with
czi: or mrc:.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mrcfile
import numpy as np
import psutil
import tifffile
from skimage import data

import napari_prdenoise as prd

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("folder")
parser.add_argument("cases", nargs="*")
parser.add_argument("--model", default="fusion")
OPTIONS, SIDE = parser.parse_args(), 512
PLANES = np.random.default_rng(0).poisson(np.tile(data.camera(), (96, 1, 1)) + 5.0).astype("u2")


def in_memory_rate():
    prd.denoise(PLANES[:2], OPTIONS.model)
    start = time.perf_counter()
    prd.denoise(PLANES, OPTIONS.model)
    return PLANES.size / (time.perf_counter() - start)


def write_tif(path, planes, count):
    tifffile.imwrite(path, planes, shape=(count, SIDE, SIDE), dtype="u2", bigtiff=True)


def write_czi(path, planes, count):
    from pylibCZIrw import czi

    with czi.create_czi(str(path), compression_options="zstd1:") as file:
        for t, plane in enumerate(planes):
            file.write(plane, plane={"T": t})


def write_mrc(path, planes, count):
    with mrcfile.new_mmap(path, (count, SIDE, SIDE), mrc_mode=6) as file:
        for z, plane in enumerate(planes):
            file.data[z] = plane


WRITERS = {"tif": write_tif, "czi": write_czi, "mrc": write_mrc}


def convert(folder, origin, gigabytes, suffix):
    count = round(gigabytes * 1e9 / PLANES[0].nbytes)
    source, output = folder / f"in.{origin}", folder / f"out{suffix}"
    WRITERS[origin](source, itertools.islice(itertools.cycle(PLANES), count), count)
    command = [Path(sys.executable).with_name("prdenoise"), "denoise", source, "-o", output]
    command += ["--model", OPTIONS.model]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
    seconds = time.perf_counter() - start
    assert output.exists()
    return seconds, count * SIDE**2 / seconds, peak


rate = in_memory_rate()
print(f"in memory: {rate / 1e6:.2f} Mpx/s")
for case in OPTIONS.cases or ["0.4.tif", "0.4.zarr", "4.tif", "czi:4.tif", "mrc:4.tif"]:
    origin, _, case = case.rpartition(":")
    origin, (size, dot, kind) = origin or "tif", case.rpartition(".")
    with tempfile.TemporaryDirectory(dir=OPTIONS.folder) as folder:
        seconds, own, peak = convert(Path(folder), origin, float(size), dot + kind)
    print(
        f"{size} GB of {origin} to {kind}: {seconds:.0f} s, {own / rate:.0%} of that, "
        f"{peak / 1e9:.2f} GB",
        flush=True,
    )
