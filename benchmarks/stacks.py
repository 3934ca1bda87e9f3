"""What neighbouring planes gain, and that they do no harm, against `context=None`.

python benchmarks/stacks.py DATA [SPLIT] [MODEL]
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import tifffile
from datasets import clean_images, real_pairs
from scipy import ndimage

import napari_prdenoise as prd

DATA, SPLIT = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "test"
MODEL = prd.load_model(sys.argv[3] if len(sys.argv) > 3 else "fusion")
RNG = np.random.default_rng(0)


def both(stack):
    return [prd.denoise(stack, MODEL, axes="TYX", context=context) for context in (None, "auto")]


def compare(name, cases):
    """Each case is a noisy stack and its reference."""
    scores, drift = [], 0
    for noisy, clean in cases:
        results = both(noisy)
        errors = [np.mean((result - clean) ** 2, (1, 2)) for result in results]
        scores.append(np.mean(10 * np.log10(float(np.ptp(clean)) ** 2 / np.array(errors)), 1))
        drift = max(drift, np.abs(results[1].mean((1, 2)) / noisy.mean((1, 2)) - 1).max())
    gains = np.diff(scores)[:, 0]
    print(f"{name:34} {gains.mean():+.2f} dB, least {gains.min():+.2f}, means within {drift:.0e}")


def frames(name):
    """Noisy frames by field, each with its reference."""
    fields = {}
    for frame, pair in real_pairs(DATA, name, SPLIT).items():
        fields.setdefault(frame[:-2], []).append(np.float32(pair))
    return {field: np.stack(pairs, 1) for field, pairs in fields.items()}


def shot(clean, photons):
    scale = clean.max() / photons
    return RNG.poisson(clean / scale) * scale, clean


def gains(fmd):
    compare("fmd, four frames", [v for field, v in fmd.items() if field != "WideField_BPAE_B"])
    movie = tifffile.imread(DATA / "real/more/two_photon.tif").astype("f4")
    even, odd = movie[::2], movie[1::2]
    errors = [np.mean((x - odd) ** 2) / (np.mean((even - odd) ** 2) / 2) for x in both(even)]
    print(f"two_photon, even against odd frames: {errors[0]:.3f} alone, {errors[1]:.3f} in a stack")
    cells = tifffile.imread(DATA / "files" / "cells3d_2ch.ome.tif").astype(float)
    name, channel = ("nuclei", 1) if SPLIT == "test" else ("membranes", 0)
    for photons in (3, 10, 30, 100):
        compare(f"cells3d {name}, peak of {photons}", [shot(cells[channel], photons)])


def harm(fmd):
    w2s = np.concatenate(list(frames("w2s").values())[:4], 1)
    compare("unrelated planes, w2s", [w2s])
    compare("unrelated planes, fmd", [np.stack([v[:, 0] for v in fmd.values()], 1)])
    photos = clean_images(DATA, "test/set12" if SPLIT == "test" else "real/w2s/train/clean")
    photos = np.stack([photo[:180, :180] for photo in photos[:12]]).astype(float)
    compare("unrelated planes, photographs", [(RNG.normal(photos, 25), photos)])
    stills = [v[:, :1, :256, :256] for v in fmd.values()] + [w2s[:, :1], w2s[:, 4:5]]
    compare("identical planes", [still.repeat(5, 1) for still in stills])
    for speed in (1, 3, 8, 20):
        scenes = (w2s[1, 0], w2s[1, 4], np.tile(photos[1], (2, 2)))
        moving = [np.stack([x[:192, i * speed :][:, :192] for i in range(7)]) for x in scenes]
        compare(f"motion, {speed} pixels a frame", [(RNG.normal(x, 20), x) for x in moving])


def flashes(side=192, spacing=32, length=15):
    """Opposite noise in a second run cancels the noise's own share of the amplitudes."""
    y, x = np.mgrid[:side, :side] % spacing - spacing // 2
    print("\nflashes: amplitude kept in a stack, and alone / shown in adjacent frames")
    for width in (0.7, 1, 2, 4):
        shape, middle = np.exp(-0.5 * (y**2 + x**2) / width**2), length // 2
        noise, cells = RNG.normal(size=(length, side, side)), []
        for peak in (5, 10, 30):
            clean = peak * shape * (np.arange(length) == middle)[:, None, None]
            results = np.mean([both(clean + sign * noise) for sign in (1, -1)], 0)
            flat, stack = results[..., shape == 1].mean(-1) / peak
            ghost = np.abs(stack[[middle - 1, middle + 1]]).max()
            cells.append(f"{peak:2}x: {stack[middle]:4.0%}, {flat[middle]:4.0%} / {ghost:5.1%}")
        print(f"  sigma {width:3}", *cells, sep="   ")
    shape = 16, 256, 256
    for name, noise in (
        ("Gaussian", RNG.normal(size=shape)),
        ("Poisson", RNG.poisson(4, shape) / 2 - 2),
    ):
        print(f"largest spot in pure {name} noise: {np.abs(both(noise)[1]).max():.2f} sigma")


def traces():
    """Cells are discs around the places that flicker most, and a transient is a rise of a third."""
    scenes = runpy.run_path(str(DATA.parent / "scenes.py"))
    movies = scenes["movies"](RNG, scenes["specimen"](1))
    case = next(case for case in movies if case.name == "calcium")
    flicker, (y, x) = (
        ndimage.gaussian_filter(case.clean.std(0), 2),
        np.indices(case.clean.shape[1:]),
    )
    centres = np.argwhere((flicker == ndimage.maximum_filter(flicker, 9)) & (flicker > 0.15))
    discs = np.stack([np.hypot(y - row, x - column) < 4.5 for row, column in centres])
    true, raw, ours = (
        np.tensordot(movie, discs, ((1, 2), (1, 2))) / discs.sum((1, 2))
        for movie in (case.clean, case.noisy, prd.denoise(case.noisy, MODEL))
    )
    best = min(np.std(ndimage.uniform_filter1d(raw, n, 0) - true) for n in range(1, 16))
    rises = [trace[4:] - trace[:-4] for trace in (true, ours)]
    peaks = (true == ndimage.maximum_filter1d(true, 9, 0))[4:] & (rises[0] > true[:-4] / 3)
    # A transient's height is its peak, up to a frame off, over its cell's resting level.
    resting = np.quantile(true, 0.1, 0)
    heights = [(ndimage.maximum_filter1d(x, 3, 0) - resting)[4:][peaks].sum() for x in (true, ours)]
    print(
        f"\n{len(discs)} calcium traces: {np.sqrt(np.mean((ours - true) ** 2)) / best:.2f} of the "
        f"best moving average's error; {peaks.sum()} transients keep "
        f"{heights[1] / heights[0]:.0%} of their height, and "
        f"{rises[1][peaks].sum() / rises[0][peaks].sum():.0%} of their rise over four frames"
    )


if __name__ == "__main__":
    fields = frames("fmd")
    gains(fields)
    harm(fields)
    flashes()
    traces()
