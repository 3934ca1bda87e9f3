"""The public `denoise()` beside its peers, in one run. BM3D needs the `bench` extra.

python benchmarks/speed.py
"""

import itertools
import os
import threading
import time
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from statistics import median

import numpy as np
import psutil
import torch
from skimage import data, restoration
from torch import nn

import napari_prdenoise as prd
from napari_prdenoise.inference.backends.devices import choose_device

OURS = ("fusion", "fusion-fast")
RNG = np.random.default_rng(0)
PLANE = RNG.normal(data.camera(), 25).astype(np.float32)


def race(entrants, rounds):
    """Median seconds. The entrants take turns, so that a slow spell hits them all."""
    times = {name: [] for name in entrants}
    for _ in range(rounds):
        for name, run in entrants.items():
            if rounds > 1:
                run()
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: median(values) for name, values in times.items()}


def bare_layers(inputs, outputs, depth, side, device):
    """A peer's convolutions alone, with random weights, from device tensor to device tensor."""
    widths = [inputs, *[64] * (depth - 1), outputs]
    convolutions = [nn.Conv2d(a, b, 3, padding=1) for a, b in itertools.pairwise(widths)]
    layers = [layer for conv in convolutions for layer in (conv, nn.ReLU(inplace=True))][:-1]
    place = device.where, device.precision
    network = nn.Sequential(*layers).to(*place, memory_format=torch.channels_last)
    x = torch.randn(1, inputs, side, side).to(*place, memory_format=torch.channels_last)
    return torch.inference_mode()(lambda: network(x)[0, 0, 0, 0].item())


def peers():
    """Gives each of our models' pixels a second."""
    device = choose_device()
    entrants = {name: partial(prd.denoise, PLANE, name) for name in OURS}
    entrants["FFDNet"] = bare_layers(5, 4, 15, 256, device)
    entrants["DnCNN"] = bare_layers(1, 1, 17, 512, device)
    times = race(entrants, 9)
    others = {name: partial(prd.denoise, PLANE, name) for name in ("feature-space", "fusion-paper")}
    others["NL-means"] = lambda: restoration.denoise_nl_means(PLANE, 5, 6, 20, sigma=25)
    times |= race(others, 1)
    if find_spec("bm3d"):
        times |= race({"BM3D": lambda: import_module("bm3d").bm3d(PLANE / 255, 25 / 255)}, 1)
    print(f"512 x 512 on {device}, {torch.get_num_threads()} threads; ms, and times {OURS}")
    for name, seconds in times.items():
        print(f"  {name:14} {1000 * seconds:7.1f}", *(f"{seconds / times[x]:7.2f}" for x in OURS))
    return {name: PLANE.size / times[name] for name in OURS}


def with_working_memory(run):
    """The seconds that `run` takes, and the most that it holds beyond its input and result."""
    process = psutil.Process()
    before, start, peak = process.memory_info().rss, time.perf_counter(), 0
    done = threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch).start()
    result = run()
    done.set()
    return time.perf_counter() - start, peak - before - result.nbytes


def sizes(rates):
    tiles = PLANE.reshape(8, 64, 8, 64).swapaxes(1, 2).reshape(-1, 64, 64)
    photo = RNG.normal(np.tile(data.astronaut(), (2, 2, 1)), 9).clip(0, 255).astype("u1")
    images = {
        "2048 x 2048": np.tile(PLANE, (4, 4)),
        "8000 x 8000": np.tile(PLANE, (16, 16))[:8000, :8000],
        "512 planes of 64 x 64": np.tile(tiles, (8, 1, 1)),
        "20 planes of 512 x 512": np.tile(PLANE, (20, 1, 1)),
        "1024 x 1024 RGB": photo,
    }
    for (model, rate), (name, image) in itertools.product(rates.items(), images.items()):
        seconds, memory = with_working_memory(partial(prd.denoise, image, model))
        own = image.size / seconds / (3 if image is photo else 1)
        print(
            f"  {model:12} {name:24} {seconds:5.2f} s  {own / 1e6:5.2f} Mpx/s  {own / rate:4.0%}  "
            f"{memory / 1e6:4.0f} MB"
        )


def stacks():
    for shape in ((12, 512, 512), (100, 128, 128), (5, 1024, 1024)):
        stack = RNG.poisson(50, shape).astype("u2")
        run = partial(prd.denoise, stack, axes="TYX")
        times = race({context: partial(run, context=context) for context in (None, "auto")}, 2)
        print(f"  {shape} with neighbours: {times['auto'] / times[None]:.2f} times the time")


if __name__ == "__main__":
    sizes(peers())
    stacks()
    os.environ["PRDENOISE_FLOAT32"] = "1"
    peers()
