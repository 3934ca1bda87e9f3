"""The worst cases, what survives of faint structures, and the noise estimate's errors.

python benchmarks/quality.py DATA [MODEL]
"""

import itertools
import sys
import warnings
from pathlib import Path

import numpy as np
from datasets import clean_images, psnr, real_pairs
from skimage.transform import downscale_local_mean

import napari_prdenoise as prd

DATA, MODEL = Path(sys.argv[1]), prd.load_model(sys.argv[2] if len(sys.argv) > 2 else "fusion")


def denoise(image):
    return prd.denoise(image, MODEL, axes="YXS"[: image.ndim])


def real_sets():
    print("set    noisy  denoised  worst gain  median sigma error")
    for name in ("fmd", "w2s", "cc15", "polyu"):
        rows = []
        for noisy, clean in real_pairs(DATA, name).values():
            result = denoise(noisy)
            sigma = np.sqrt(np.mean(np.square(prd.estimate_noise(noisy).sigma)))
            error = abs(sigma / np.std(noisy - clean.astype(float)) - 1)
            rows.append((psnr(noisy, clean), psnr(result.clip(0, 255), clean), error))
        before, after, error = np.array(rows).T
        print(
            f"{name:6} {before.mean():.2f}  {after.mean():8.2f}  {(after - before).min():10.2f}  "
            f"{np.median(error):18.1%}"
        )


def clean_sets():
    print("\nclean images come back at")
    for name in ("set12", "bsd68", "cbsd68", "kodak24"):
        images = clean_images(DATA, f"test/{name}")
        print(f"{name:9} {np.mean([psnr(denoise(x).clip(0, 255), x) for x in images]):.2f}")


def faint_structures(side=1024, spacing=32):
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:side, :side]
    centres = rng.uniform(-2, 2, (2, side // spacing, side // spacing)) + spacing / 2
    dy, dx = centres[:, y // spacing, x // spacing]
    distance = np.hypot(y % spacing - dy, x % spacing - dx)
    cases = {
        f"spots of width {width}": (
            np.exp(-0.5 * (distance / width) ** 2),
            distance <= 3 * width + 0.5,
        )
        for width in (0.7, 1, 2)
    }
    cases["lines 1 pixel wide"] = (x % 33 == 16) * 1.0, x % 33 == 16
    print("\nintensity kept, at a peak of 5 times the noise")
    for name, (shape, where) in cases.items():
        result = denoise(rng.normal(5 * shape))
        print(f"{name:20} {result[where].sum() / (5 * shape[where].sum()):.1%}")
    flat = denoise(rng.normal(size=(side, side)))
    print(f"\npure noise of sigma 1 leaves RMS {flat.std():.3f}, at most {np.abs(flat).max():.2f}")


def noise_estimates():
    set12 = [image * 1.0 for image in clean_images(DATA, "test/set12")]
    scenes = {
        "set12": set12,
        "set12, halved": [downscale_local_mean(x, 2) for x in set12],
        "w2s references": [x * 1.0 for x in clean_images(DATA, "real/w2s/test/clean")[:12]],
    }
    for name, images in scenes.items():
        rng, errors = np.random.default_rng(0), {"Gaussian": [], "Poisson-Gaussian": []}
        for clean, level in itertools.product(images, (15, 25, 50)):
            shot = rng.normal(rng.poisson(clean / (level**2 / 150)) * (level**2 / 150), level / 3)
            for kind, noisy in zip(errors, (rng.normal(clean, level), shot), strict=True):
                sigma = prd.estimate_noise(noisy).sigma
                errors[kind].append(abs(sigma / np.std(noisy - clean) - 1))
        for kind, values in errors.items():
            over = sum(value > 0.05 for value in values)
            print(
                f"sigma error, {name}, {kind}: median {np.median(values):.1%}, "
                f"worst {max(values):.1%}, {over} of {len(values)} over 5 %"
            )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Next to no noise")
    real_sets()
    clean_sets()
    faint_structures()
    noise_estimates()
