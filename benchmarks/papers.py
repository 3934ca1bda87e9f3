"""PSNR, SSIM and FSIM (FSIMc in colour) of each model, beside the papers' figures.

python benchmarks/papers.py DATA [MODEL ...] [--sets set12 fmd ...] [--sigmas 25 ...]
"""

import argparse
from pathlib import Path

import numpy as np
from datasets import clean_images, real_pairs

import napari_prdenoise as prd
from napari_prdenoise.models.catalogue import BUNDLED

CLEAN, REAL = ["set12", "bsd68", "cbsd68", "kodak24"], ["fmd", "w2s", "cc15", "polyu"]
parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("models", nargs="*", default=list(BUNDLED))
parser.add_argument("--sets", nargs="+", choices=CLEAN + REAL, default=CLEAN + REAL)
parser.add_argument("--sigmas", nargs="+", type=int)
ARGS = parser.parse_args()
DATA, MODELS, SIGMAS = ARGS.data, ARGS.models, (15, 25, 50)
# PSNR. The fusion paper gives its figures for these sets only as charts.
FEATURE_SPACE_PAPER = {
    "set12": {25: 30.33, 50: 27.23},
    "cbsd68": {15: 33.11, 20: 32.39, 25: 31.47, 35: 29.67, 45: 28.94, 55: 28.03},
}
DNCNN = {
    "set12": {15: 32.86, 25: 30.44, 50: 27.18},
    "bsd68": {15: 31.73, 25: 29.23, 50: 26.23},
    "cbsd68": {15: 33.90, 25: 31.24, 50: 27.95},
}


def report(model, name, pairs, published=""):
    rows = []
    for noisy, clean in pairs:
        axes = "YXS"[: clean.ndim]
        result = prd.denoise(noisy, model, axes=axes).clip(0, 255)
        scores = prd.measure(result, clean, axes=axes, data_range=255)
        rows.append((scores.psnr, scores.ssim, scores.fsim))
    psnr, ssim, fsim = np.mean(rows, 0)
    print(f"{model:14} {name:12} {psnr:.2f}  {ssim:.4f}  {fsim:.4f}  {published}", flush=True)


def gaussian_sets(model):
    for name in filter(ARGS.sets.__contains__, CLEAN):
        images = clean_images(DATA, f"test/{name}")
        paper = FEATURE_SPACE_PAPER.get(name, {}) if model == "feature-space" else {}
        for sigma in ARGS.sigmas or sorted({*SIGMAS, *paper}):
            rng = np.random.default_rng(0)
            others = {"paper": paper.get(sigma), "DnCNN": DNCNN.get(name, {}).get(sigma)}
            published = ", ".join(f"{key} {value:.2f}" for key, value in others.items() if value)
            pairs = ((rng.normal(x, sigma).astype("f4"), x) for x in images)
            report(model, f"{name} {sigma}", pairs, published)


def real_sets(model):
    for name in filter(ARGS.sets.__contains__, REAL):
        report(model, name, real_pairs(DATA, name).values())


def stages(model):
    """What each bundled file recorded of the run with its four stages, on validation images."""
    for variant in prd.load_model(model).variants:
        record = variant.provenance
        while (record["started_from"] or {}).get("recipe") == record["recipe"]:
            record = record["started_from"]
        classifier, _, decoder, joint = record["stages"]
        print(
            f"{record['recipe']}: accuracy {classifier['accuracy']:.1%}, PSNR "
            f"{decoder['validation_psnr']} before the joint stage, {joint['validation_psnr']} after"
        )


print("model          set          PSNR   SSIM    FSIM    published PSNR")
for model in MODELS:
    gaussian_sets(model)
    real_sets(model)
if "feature-space" in MODELS:
    stages("feature-space")
