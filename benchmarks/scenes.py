"""Gains on the scenes with a known truth that come with the data sets, over several seeds.

python benchmarks/scenes.py DATA stills|movies [MODEL] [SEEDS]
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


def gain(case):
    """Over the noisy image, or for a movie with no axis labels, over denoising each plane alone."""
    alone = prd.denoise(case.noisy, MODEL, context=None) if KIND == "movies" else None
    return case.gain(prd.denoise(case.noisy, MODEL), alone)


warnings.filterwarnings("ignore", "Next to no noise")
runs = (SCENES[KIND](np.random.default_rng(i), SCENES["specimen"](1 + 7 * i)) for i in range(SEEDS))
for cases in zip(*runs, strict=True):
    gains = [gain(case) for case in cases]
    short = "SHORT" if min(gains) < cases[0].floor else ""
    print(
        f"{cases[0].name:40}",
        *(f"{x:6.2f}" for x in gains),
        f"  floor {cases[0].floor} {short}",
        flush=True,
    )
