"""How well the uncertainty map predicts the real errors, and what it costs.

python benchmarks/uncertainty.py DATA [MODEL]
"""

import runpy
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from datasets import clean_images, real_pairs
from scipy.stats import spearmanr

import napari_prdenoise as prd
from napari_prdenoise.arrays.binning import bin_sums

DATA, MODEL = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "fusion"
SCENES, RNG = runpy.run_path(str(DATA.parent / "scenes.py")), np.random.default_rng(0)


def figures(noisy, clean, where=None):
    """The share within twice the map, its RMS over the error's in dB, and how the two rank."""
    axes = "YXS" if noisy.shape[-1] == 3 else "TYX"[-noisy.ndim :]
    result, sigma = prd.denoise(noisy, MODEL, axes=axes, uncertainty=True)
    error = result.astype(float) - clean
    if axes == "YXS":
        error, sigma = (np.moveaxis(x, 2, 0) for x in (error, sigma))
    counted = np.ones(error.shape, bool) if where is None else where
    predicted, real = (np.where(counted, x, 0) ** 2 for x in (sigma, error))
    blocks = (bin_sums(x, 8)[bin_sums(counted, 8) > 0] for x in (predicted, real))
    within = np.mean((np.abs(error) <= 2 * sigma)[counted])
    return within, 10 * np.log10(predicted.sum() / real.sum()), spearmanr(*blocks).statistic


def report(name, cases):
    within, off, rank = np.array([figures(*case) for case in cases]).T
    print(
        f"{name:16} within 2: {within.mean():.1%} ({within.min():.0%} to {within.max():.0%}); "
        f"RMS off by a median of {np.median(np.abs(off)):.2f} dB (signed {np.median(off):+.2f}); "
        f"rank correlation {np.median(rank):.2f} (mean {rank.mean():.2f})",
        flush=True,
    )


def cost():
    noisy, times = RNG.normal(clean_images(DATA, "test/set12")[-1], 25), []
    for asked in (False, True) * 4:
        start = time.process_time()
        prd.denoise(noisy, MODEL, uncertainty=asked)
        times.append(time.process_time() - start)
    print(f"The map adds {min(times[1::2]) / min(times[::2]) - 1:.0%} to the processor's time")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Next to no noise")
    report("w2s", real_pairs(DATA, "w2s").values())
    for level in (15, 25, 50):
        photos = clean_images(DATA, "test/set12")
        report(f"Set12, sigma {level}", ((RNG.normal(x, level), x) for x in photos))
    photos = clean_images(DATA, "test/cbsd68")[::8]
    report("RGB, sigma 25", ((RNG.normal(x, 25), x) for x in photos))
    for kind in ("stills", "movies"):
        cases = SCENES[kind](RNG, SCENES["specimen"](1))
        report(kind, ((case.noisy, case.clean, case.where) for case in cases))
    cost()
