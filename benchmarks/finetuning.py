"""What fine-tuning gains on images that it did not see.

python benchmarks/finetuning.py DATA [SECONDS] [NAME ...] [--split train] [--cpu-time] [--seed N]

A trial runs if its name starts with one of the NAMEs, such as "pairs", "blank hum" or "frames".
--cpu-time counts processor seconds, for a machine that is busy with other work.
"""

import argparse
import os
import runpy
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from datasets import psnr, real_pairs
from scipy.ndimage import gaussian_filter1d

import napari_prdenoise as prd
from napari_prdenoise.training import loop
from napari_prdenoise.training.finetune import finetuning

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("seconds", type=float, nargs="?", default=30)
parser.add_argument("names", nargs="*", default=[""])
parser.add_argument("--split", default="test", help="of the real pairs that are scored")
parser.add_argument("--cpu-time", action="store_true")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--specimen", type=int, default=1)
parser.add_argument("--scored", type=int, default=30, help="at most this many real pairs")
ARGS = parser.parse_intermixed_args()
SCENES = runpy.run_path(str(ARGS.data.parent / "scenes.py"))
CLOCK = time.process_time if ARGS.cpu_time else time.perf_counter
PATTERN = np.random.default_rng(0).normal(0, 12, (8, 8))


def tune(*arguments, **options):
    start = CLOCK()
    model = prd.finetune(*arguments, seconds=ARGS.seconds, **options)
    steps = model.variants[0].provenance["steps"] if model.variants[0].tuned else "its"
    print(f"    After {steps} steps in {CLOCK() - start:.0f} s:", *model.report.splitlines()[:2])
    return model


def gain(noisy, result, clean):
    return psnr(result, clean) - psnr(noisy, clean)


def compare(label, model, noisy, clean):
    """Gains over the noisy image, and how many errors lie within twice the uncertainty map."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result, sigma = prd.denoise(noisy, model, uncertainty=True)
    base, tuned = gain(noisy, prd.denoise(noisy), clean), gain(noisy, result, clean)
    within = np.mean(np.abs(result - clean) < 2 * sigma)
    unlike = ", unlike" * any("unlike" in str(warning.message) for warning in caught)
    print(f"    {label:28} {base:5.2f} -> {tuned:5.2f} ({tuned - base:+.2f}), {within:.0%}{unlike}")


def unfamiliar(evidence, kind, rng):
    def noise(*shape):
        return SCENES["unfamiliar"](rng, shape)[kind]

    own, *others = (200 * SCENES["specimen"](ARGS.specimen + 7 * i) for i in range(4))
    frames = own + noise(12, *own.shape)
    if evidence == "blank":
        model = tune(frames[0], blank=10 + noise(1, 128, 128)[0])
    else:
        model = tune(frames if evidence == "frames" else frames[0])
    compare("a frame, alone", model, frames[0], own)
    if evidence == "frames":
        compare("the stack", model, frames, own)
    for other in others:
        compare("another specimen", model, other + noise(1, *own.shape)[0], other)
    for level in (0.5, 2):
        clean, sigma = others[0], level * np.std(frames[0] - own)
        compare(f"that noise x {level}", model, clean + level * noise(1, *own.shape)[0], clean)
        compare(f"Gaussian x {level}", model, rng.normal(clean, sigma), clean)
        step = sigma**2 / clean.mean()
        compare(f"Poisson x {level}", model, rng.poisson(clean / step) * step, clean)


def dark_stack(rng):
    clean = 200 * SCENES["specimen"](ARGS.specimen)
    pattern = rng.normal(0, 5, clean.shape) + rng.normal(0, 4, clean.shape[1])
    noisy = rng.normal(clean + pattern, 4)
    model = tune(noisy, blank=rng.normal(pattern, 4, (16, *clean.shape)))
    compare("the same sensor", model, noisy, clean)
    compare("another sensor", model, rng.normal(clean, 4), clean)


def movie(name, _):
    """The even frames are tuned on and denoised. The odd ones judge, with their own noise in."""
    frames = tifffile.imread(ARGS.data / f"real/more/{name}.tif").astype("f4")
    even, odd = frames[:-1:2], frames[1::2]
    model, floor = tune(even), np.mean(np.square(even - odd)[:4]) / 2
    for label, part, context in (("alone", even[:4], None), ("as a stack", even, "auto")):
        results = (prd.denoise(part, each, context=context)[:4] for each in ("fusion", model))
        base, tuned = (np.mean(np.square(x - odd[:4])) / floor for x in results)
        print(f"    {label:28} {base:.4f} -> {tuned:.4f} of the noise's variance")


def split(name, first):
    """Pairs to tune on, and pairs of other fields to score."""
    pairs = list(real_pairs(ARGS.data, name, "train").values())
    scored = list(real_pairs(ARGS.data, name, ARGS.split).values())
    if ARGS.split == "train":
        pairs, scored = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
    return pairs[first], scored[:: -(-len(scored) // ARGS.scored)]


def score(model, scored, base_model="fusion"):
    base, tuned = (
        np.mean([psnr(prd.denoise(y, each).clip(0, 255), x) for y, x in scored])
        for each in (base_model, model)
    )
    print(f"    PSNR {base:.2f} -> {tuned:.2f} ({tuned - base:+.2f})")


def real(name, first, paired, _):
    training, scored = split(name, first)
    noisy, clean = map(list, zip(*training, strict=True))
    score(tune(noisy, clean if paired else None), scored if paired else [*training, *scored])


def interference(rng, shape):
    y, x = np.indices(shape)
    return 18 * np.sin(0.9 * x + 0.35 * y + rng.uniform(0, 7))


def streaks(rng, shape):
    lines = gaussian_filter1d(rng.normal(size=shape), 12, axis=1)
    return 15 * lines / lines.std()


def sensor_pattern(_, shape):
    return np.tile(PATTERN, (shape[0] // 8, shape[1] // 8))


def spoiled(kind, rng, model="fusion", moved=False):
    training, scored = (
        [(rng.normal(x + kind(rng, x.shape), 5).astype("f4"), x) for _, x in pairs]
        for pairs in split("w2s", np.s_[:9:4])
    )
    noisy, clean = map(list, zip(*training, strict=True))
    if moved:
        clean = [np.pad(3.7 * x + 200, 4, mode="edge")[1:-7, 6:-2] for x in clean]
    score(tune(noisy, clean, model), scored[::2], model)


TRIALS = {
    **{
        f"{evidence} {kind}": partial(unfamiliar, evidence, kind)
        for evidence in ("blank", "frames", "emptiest")
        for kind in ("hum", "blocks", "blotches")
    },
    "dark stack": dark_stack,
    "movie two_photon": partial(movie, "two_photon"),
    "movie scmos_burst": partial(movie, "scmos_burst"),
    "alone w2s": partial(real, "w2s", np.s_[:1], False),
    "alone fmd": partial(real, "fmd", np.s_[:1], False),
    "pairs polyu": partial(real, "polyu", np.s_[:], True),
    "pairs w2s, one": partial(real, "w2s", np.s_[:1], True),
    "pairs w2s, all": partial(real, "w2s", np.s_[:], True),
    "pairs fmd": partial(real, "fmd", np.s_[:], True),
    **{f"pairs {f.__name__}": partial(spoiled, f) for f in (streaks, sensor_pattern, interference)},
    "spoiled reference": partial(spoiled, interference, moved=True),
    **{
        f"papers {model}": partial(spoiled, interference, model=model)
        for model in ("feature-space", "fusion-paper")
    },
}


def main():
    loop.perf_counter = finetuning.perf_counter = CLOCK
    for name, trial in TRIALS.items():
        if name.startswith(tuple(ARGS.names)):
            print(name, flush=True)
            try:
                trial(np.random.default_rng(ARGS.seed))
            except ValueError as error:
                print(f"    Refused: {error}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as os.environ["PRDENOISE_MODELS"]:
        main()
