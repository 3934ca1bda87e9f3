"""The public `denoise()` beside its peers, in one run. Needs the `bench` extra.

python benchmarks/speed.py
"""

import itertools
import os
import time
from functools import partial
from statistics import median

import bm3d
import numpy as np
import torch
from skimage import data, restoration
from torch import nn

import napari_prdenoise as prd
from napari_prdenoise.inference.devices import choose_device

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
    device = choose_device()
    entrants = {
        "denoise()": lambda: prd.denoise(PLANE),
        "FFDNet": bare_layers(5, 4, 15, 256, device),
        "DnCNN": bare_layers(1, 1, 17, 512, device),
    }
    times = race(entrants, 9)
    classic = {
        "NL-means": lambda: restoration.denoise_nl_means(PLANE, 5, 6, 20, sigma=25),
        "BM3D": lambda: bm3d.bm3d(PLANE / 255, 25 / 255),
    }
    times |= race(classic, 1)
    print(f"512 x 512 on {device}, {torch.get_num_threads()} threads")
    for name, seconds in times.items():
        print(f"  {name:10} {1000 * seconds:7.1f} ms  {seconds / times['denoise()']:6.2f}x")
    return PLANE.size / times["denoise()"]


def sizes(rate):
    tiles = PLANE.reshape(8, 64, 8, 64).swapaxes(1, 2).reshape(-1, 64, 64)
    images = {
        "8000 x 8000": np.tile(PLANE, (16, 16))[:8000, :8000],
        "4096 planes of 64 x 64": np.tile(tiles, (64, 1, 1)),
        "100 planes of 512 x 512": np.tile(PLANE, (100, 1, 1)),
        "2048 x 2048 RGB": RNG.normal(np.tile(data.astronaut(), (4, 4, 1)), 9)
        .clip(0, 255)
        .astype("u1"),
    }
    for name, image in images.items():
        [seconds] = race({name: lambda image=image: prd.denoise(image)}, 1).values()
        own = image.size / seconds / (3 if "RGB" in name else 1)
        print(f"  {name:24} {seconds:5.2f} s  {own / 1e6:5.2f} Mpx/s  {own / rate:4.0%}")


def stacks_and_models():
    for shape in ((20, 512, 512), (100, 128, 128), (5, 1536, 1536)):
        stack = RNG.poisson(50, shape).astype("u2")
        run = partial(prd.denoise, stack, axes="TYX")
        times = race({context: partial(run, context=context) for context in (None, "auto")}, 2)
        print(f"  {shape} with neighbours: {times['auto'] / times[None]:.2f} times the time")
    models = {name: partial(prd.denoise, PLANE, name) for name in ("feature-space", "fusion-paper")}
    for name, seconds in race(models, 3).items():
        print(f"  {name:24} {seconds:5.2f} s for 512 x 512")


sizes(peers())
stacks_and_models()
os.environ["PRDENOISE_FLOAT32"] = "1"
peers()
