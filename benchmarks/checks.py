"""How often `check` is right, how much of a spot is kept, and whether the errors of sums hold.

python benchmarks/checks.py DATA [train|test] [verdicts|scenes|spots|sums|cost ...]
"""

import runpy
import sys
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from datasets import real_pairs
from scipy import ndimage as ndi

import napari_prdenoise as prd
from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.inference.engine import denoise_region
from napari_prdenoise.inference.planning import make_plan
from napari_prdenoise.jobs import drain
from napari_prdenoise.metrics.areas import LabelImage
from napari_prdenoise.metrics.checks.job import quick_check
from napari_prdenoise.metrics.spots import HEIGHTS, spot_shares
from napari_prdenoise.metrics.sums import sum_regions
from napari_prdenoise.settings import Settings

# Every so many images of each set are also spoilt.
SETS = {"fmd": 5, "w2s": 5, "polyu": 10, "cc15": 8}


def planar(values, image):
    """A plane of values, to go with a gray or an RGB image."""
    return values if image.ndim == 2 else values[..., None]


def blurred(image, width):
    return ndi.gaussian_filter(image.astype("f4"), width, axes=(0, 1))


def faults(noisy, good, sigma, rng):
    """Each fault's name, its noisy image and result, and where they are wrong (None: all over)."""
    gray = good if good.ndim == 2 else good.mean(-1)
    y, x = np.indices(gray.shape)

    # Erasing empty background does no harm, so the patch is one with more in it than most.
    detail = ndi.uniform_filter(np.square(gray - blurred(gray, 8)), 40)[20:-20, 20:-20]
    top, left = rng.choice(np.argwhere(detail >= np.quantile(detail, 0.8)))
    patch = (y >= top) & (y < top + 40) & (x >= left) & (x < left + 40)
    yield "erased patch", noisy, np.where(planar(patch, good), good[patch].mean(0), good), patch

    yield "blur, sigma 2", noisy, blurred(noisy, 2), None

    centres = rng.uniform(10, np.subtract(gray.shape, 10), (5, 2))
    spots = sum(np.exp(-((y - a) ** 2 + (x - b) ** 2) / (2 * 1.5**2)) for a, b in centres)
    yield "added spots", noisy, good + planar(5 * sigma * spots, good), spots > 0.05

    a, b = np.add(np.unravel_index(blurred(gray, 3)[20:-20, 20:-20].argmax(), detail.shape), 20)
    ring = np.exp(-((np.hypot(y - a, x - b) - 12) ** 2) / (2 * 3**2))
    yield "halo", noisy, good - planar(2 * sigma * ring, good), ring > 0.05

    angle, frequency = rng.uniform(0, np.pi), rng.uniform(0.3, 2)
    hum = planar(sigma * np.sin(frequency * (x * np.cos(angle) + y * np.sin(angle))), good)
    yield "hum left in", noisy + hum, good + hum, None

    stripes = planar(sigma * rng.normal(size=(len(gray), 1)), good)
    yield "stripes left in", noisy + stripes, good + stripes, None

    yield "nothing removed", noisy, noisy, None


def points_at(verdict, wrong):
    """Whether most of what is suspect lies within 8 pixels of what is wrong."""
    suspect = verdict.suspect if verdict.suspect.ndim == 2 else verdict.suspect.any(-1)
    return not verdict.ok and (wrong is None or ndi.maximum_filter(wrong, 17)[suspect].mean() > 0.5)


def kinds(verdict):
    return ", ".join(verdict.found) or "passed"


def verdicts(data, split):
    """The default's results on real images, and those results spoilt in seven ways."""
    rng, tally = np.random.default_rng(0), defaultdict(list)
    for name, step in SETS.items():
        if not (data / "real" / name / split).exists():
            continue
        pairs = list(real_pairs(data, name, split).items())[:: 1 if split == "test" else 2]
        passed = 0
        for i, (stem, (noisy, clean)) in enumerate(pairs):
            good, axes = prd.denoise(noisy), "YXS"[: noisy.ndim]
            passed += (verdict := prd.check(noisy, good)).ok
            if not verdict.ok:
                print(f"  false alarm, {stem}: {kinds(verdict)}")
            if i % step:
                continue
            sigma = float(np.std(noisy.astype(float) - clean))
            for fault, source, bad, wrong in faults(noisy, good, sigma, rng):
                verdict = prd.check(source, bad, axes=axes)
                tally[fault].append((not verdict.ok, points_at(verdict, wrong)))
                if verdict.ok:
                    print(f"  missed, {stem}: {fault}")
        print(f"{name}: {passed} of the default's {len(pairs)} results pass", flush=True)
    tally["all"] = [outcome for outcomes in tally.values() for outcome in outcomes]
    for fault, outcomes in tally.items():
        failed, placed = np.sum(outcomes, 0)
        print(f"{fault:16} {failed} of {len(outcomes)} fail, {placed} at the right place")


def spoilt(case):
    """The result of a denoiser that goes wrong on this scene in the usual way, if there is one."""
    if case.name.startswith(("grains", "texture")):
        return blurred(case.noisy, 3)
    if case.name.startswith("spots"):
        return 20 + 0.3 * (case.clean - 20)
    if case.name.endswith("offsets"):
        along = int(case.name.startswith("row"))
        return case.clean + (case.noisy - case.clean).mean(along, keepdims=True)
    return None


def scenes(data, split):
    """The stills with a known truth."""
    made = runpy.run_path(str(data.parent / "scenes.py"))
    good, bad = [], []
    for case in made["stills"](np.random.default_rng(1), made["specimen"](8)):
        good.append(verdict := prd.check(case.noisy, prd.denoise(case.noisy)))
        if not verdict.ok:
            print(f"  false alarm, {case.name}: {kinds(verdict)}")
        if (result := spoilt(case)) is not None:
            bad.append(verdict := prd.check(case.noisy, result))
            if verdict.ok:
                print(f"  missed, {case.name}")
    print(f"scenes: {sum(x.ok for x in good)} of the default's {len(good)} results pass, and")
    print(f"{sum(not x.ok for x in bad)} of {len(bad)} wiped, dimmed or striped ones fail")


def spots(data, split):
    """On an even ground with white noise, and on a real image of cells."""
    grounds = {
        "white noise": np.random.default_rng(0).normal(100, 5, (384, 384)),
        "w2s": next(iter(real_pairs(data, "w2s", split).values()))[0][:384, :384].astype(float),
    }
    print(f"{'% of a spot kept, at':32}", *(f"{height:8g}" for height in HEIGHTS))
    for name, width in (("white noise", 1), ("white noise", 2), ("w2s", 1)):
        shares = 100 * drain(spot_shares(grounds[name][None], Settings(), width))
        print(f"{f'{name}, sigma {width}':32}", *(f"{x:4.0f} ± {e:.0f}" for x, e in shares))


def sums(data, split):
    """Squares tile a specimen with spots. Honest errors give an RMS of 1, and 95 % within 2."""
    rng = np.random.default_rng(0)
    cell = runpy.run_path(str(data.parent / "scenes.py"))["specimen"](8)
    points = (rng.random(cell.shape) < 0.003) * rng.uniform(1, 6, cell.shape)
    clean = 20 * (cell + ndi.gaussian_filter(points, 1.2))
    blotches = ndi.gaussian_filter(rng.normal(size=(2, *cell.shape)), (0, 0.7, 0.7))
    cases = {
        "white": rng.normal(clean, 6, blotches.shape),
        "Poisson": rng.poisson(clean, blotches.shape),
        "correlated": clean + 6 * blotches / blotches.std(),
        "Poisson movie": rng.poisson(clean[:128, :128], (12, 128, 128)),
    }
    print("sums: RMS of actual over stated error (% within 2), raw | denoised, in squares of side")
    for name, noisy in cases.items():
        result = prd.denoise(noisy, axes="TYX", context="T" if "movie" in name else None)
        images, (y, x) = (
            [ImageArray(a, "TYX") for a in (noisy, result)],
            np.indices(noisy.shape[1:]),
        )
        cells = []
        for side in (4, 8, 32):
            labels = y // side * 100 + x // side + 1
            areas = LabelImage.on(noisy.shape, "TYX", labels)
            frames = drain(sum_regions(images, regions.whole(noisy.shape), areas))
            truth = ndi.sum_labels(clean[y, x], labels, frames[0].numbers)
            ratios = np.hstack([(frame.sums - truth) / frame.errors for frame in frames])
            each = (f"{np.mean(z**2) ** 0.5:.2f} ({np.mean(abs(z) < 2):.0%})" for z in ratios)
            cells.append(f"{side}: " + " | ".join(each))
        print(f"{name:14}", *cells, sep="   ")


def cost(data, split):
    """The processor's time for a batch's check, over that for measuring and denoising."""
    gray, colour = (next(iter(real_pairs(data, n, split).values()))[0] for n in ("w2s", "polyu"))
    stack = np.random.default_rng(0).poisson(blurred(gray, 3)[:256, :256] / 4, (8, 256, 256))
    prd.check(gray[:64, :64], prd.denoise(gray[:64, :64]))  # This loads everything.
    for image in (ImageArray(gray, "YX"), ImageArray(colour, "YXS"), ImageArray(stack, "TYX")):
        start = time.process_time()
        plan = drain(make_plan(image, Settings()))
        result = ImageArray(drain(denoise_region(plan, image)).pixels, image.axes)
        middle = time.process_time()
        coverage = drain(quick_check(image, result, plan)).coverage
        share = (time.process_time() - middle) / (middle - start)
        print(f"{image.shape}: checking {coverage:.0%} of it adds {share:.1%}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Next to no noise")
    for part in (verdicts, scenes, spots, sums, cost):
        if part.__name__ in sys.argv[3:] or not sys.argv[3:]:
            part(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "test")
