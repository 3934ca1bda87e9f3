"""Gains on the scenes with a known truth that come with the data sets, over several seeds.

python benchmarks/scenes.py DATA stills|colour|movies [MODEL] [SEEDS]
"""

import runpy
import sys
import warnings
from pathlib import Path

import numpy as np

import napari_prdenoise as prd

SCENES = runpy.run_path(str(Path(sys.argv[1]).parent / "scenes.py"))
KIND, MODEL = sys.argv[2], sys.argv[3] if len(sys.argv) > 3 else "fusion"
SEEDS = int(sys.argv[4]) if len(sys.argv) > 4 else 3


def colour(rng, cell):
    """The dense and textured stills as RGB: mostly one pattern, and a share of two others."""
    tint = np.array([[0.8, 0.1, 0.1], [0.6, 0.2, 0.0], [0.4, 0.0, 0.2]])
    for cases in zip(*(SCENES["stills"](rng, cell) for _ in range(3)), strict=True):
        first = cases[0]
        if first.name.startswith(("spots", "grains", "texture")):
            clean = np.stack([case.clean for case in cases], -1) @ tint.T
            if first.name.startswith("spots"):
                noisy = rng.poisson(clean) + rng.normal(0, 2, clean.shape)
            else:
                noisy = rng.normal(clean, np.std(first.noisy - first.clean))
            yield SCENES["Case"](first.name, noisy, clean, first.floor)


def gain(case):
    """Over the noisy image, or for a movie, over denoising each plane alone.

    A movie is denoised with and without axis labels, and the smaller gain counts.
    """
    if KIND != "movies":
        return case.gain(prd.denoise(case.noisy, MODEL, axes="YXS"[: case.noisy.ndim]))
    alone = prd.denoise(case.noisy, MODEL, context=None)
    return min(case.gain(prd.denoise(case.noisy, MODEL, axes=a), alone) for a in (None, "TYX"))


warnings.filterwarnings("ignore", "Next to no noise")
make = colour if KIND == "colour" else SCENES[KIND]
runs = (make(np.random.default_rng(i), SCENES["specimen"](1 + 7 * i)) for i in range(SEEDS))
for cases in zip(*runs, strict=True):
    gains = [gain(case) for case in cases]
    short = "SHORT" if min(gains) < cases[0].floor else ""
    print(
        f"{cases[0].name:40}",
        *(f"{x:6.2f}" for x in gains),
        f"  floor {cases[0].floor} {short}",
        flush=True,
    )
