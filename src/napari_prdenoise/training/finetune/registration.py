"""Brings a reference onto its noisy image, in place and intensity. Both are (samples, Y, X)."""

import numpy as np
from scipy import fft, ndimage, signal
from skimage.registration import phase_cross_correlation

from napari_prdenoise.arrays.binning import bin_sums
from napari_prdenoise.training.finetune.interference import without_hum

BIN = 8
# Smaller shifts are within the error of measuring them, and not worth interpolating for.
LEAST_FRACTION = 0.15


def _filled(patch: np.ndarray) -> np.ndarray:
    """Missing pixels take the mean of the rest."""
    missing = np.isnan(patch)
    return np.where(missing, 0 if missing.all() else np.nanmean(patch), patch)


def _shown(patch: np.ndarray) -> np.ndarray:
    """Which samples hold anything. An RGB image of one stain has two that are all missing."""
    shown = np.isfinite(patch).any((1, 2))
    return shown if shown.any() else ~shown


def band_pass(patch: np.ndarray, fine: float, coarse: float) -> np.ndarray:
    """The detail of a patch (samples, Y, X) between two scales, as one plane (Y, X).

    It is the mean of the samples under a Gaussian of deviation `fine`, less the same under a box of
    deviation `coarse`, which is about 3.5 times as wide.
    """
    plane = _filled(patch[_shown(patch)].mean(0))
    return ndimage.gaussian_filter(plane, fine) - ndimage.uniform_filter(
        plane, int(3.5 * coarse) | 1
    )


def _overlap(shift: np.ndarray, shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(max(s, 0), n + min(s, 0)) for s, n in zip(shift, shape, strict=True))


def _spectrum(plane: np.ndarray) -> np.ndarray:
    """Without its sharp peaks, or periodic noise would be registered in place of the scene."""
    window = np.outer(*(signal.windows.tukey(n, 0.3) for n in plane.shape)).astype(np.float32)
    spectrum = fft.fft2(plane * window)
    size = np.abs(spectrum) + 1e-20
    usual = np.exp(ndimage.uniform_filter(np.log(size), 11, mode="wrap"))
    return spectrum * np.minimum(1, 3 * usual / size) ** 2


def _peak(a: np.ndarray, b: np.ndarray, steps: int) -> np.ndarray:
    return phase_cross_correlation(
        _spectrum(a), _spectrum(b), space="fourier", upsample_factor=steps, normalization=None
    )[0]


def find_shift(noisy: np.ndarray, clean: np.ndarray) -> np.ndarray | None:
    """How far to move `clean` down and right, or None if the two show nothing in common.

    The shift (y, x) is the peak of the cross-correlation, first in whole pixels and then in
    twentieths. Both are band-passed beforehand, since noise rules the finest scale and shading the
    coarsest. A peak is not believed if:

    - it lies over a quarter of the patch away, where the overlap gets small;
    - the overlap's normalised correlation is at most max(0.25, 36 / sqrt(pixels)). Chance
      correlation falls as 1 / sqrt(pixels), so the second term rules below 144 x 144.

    Interference is taken out first. If that leaves nothing, it was a periodic scene.
    """
    shift = _believed_peak(*without_hum(noisy, clean))
    return _believed_peak(noisy, clean) if shift is None else shift


def _believed_peak(noisy: np.ndarray, clean: np.ndarray) -> np.ndarray | None:
    a, b = band_pass(noisy, 1.2, 6), band_pass(clean, 1.2, 6)
    if not (a.any() and b.any()):
        return None
    whole = _peak(a, b, 1).astype(int)
    if (np.abs(whole) > np.array(a.shape) / 4).any():
        return None
    a, b = a[_overlap(whole, a.shape)], b[_overlap(-whole, b.shape)]
    if np.vdot(a, b) <= max(0.25, 36 / a.size**0.5) * np.linalg.norm(a) * np.linalg.norm(b):
        return None
    fraction = _peak(a, b, 20)
    return whole + fraction * (np.abs(fraction) > LEAST_FRACTION)


def translate(clean: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Move planes by a shift (y, x), with Lanczos interpolation for its fraction.

    What moves in from outside is NaN.
    """
    whole = np.round(shift).astype(int)
    moved = np.full_like(clean, np.nan)
    moved[:, *_overlap(whole, clean.shape[1:])] = clean[:, *_overlap(-whole, clean.shape[1:])]
    for axis, fraction in enumerate(shift - whole, 1):
        if fraction:
            taps = np.arange(-3, 4) + fraction
            kernel = np.sinc(taps) * np.sinc(taps / 3.5)
            moved = ndimage.correlate1d(
                moved, kernel / kernel.sum(), axis, mode="constant", cval=np.nan
            )
    return moved


def gain_terms(noisy: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """Sums of shape (2, samples), whose ratio is the gain from `clean` to `noisy`.

    With a and b the centred BIN x BIN sums of `noisy` and `clean`, and N(b) the sum of a bin's four
    neighbours:

        gain = sum(a * N(b)) / sum(b * N(b))

    Least squares would have b in place of N(b), and the reference's noise would then swell the
    denominator and drag the gain down. N(b) shares b's scene and not its noise: it is an
    instrumental variable. The sums are kept apart so that patches can be pooled.
    """
    both = without_hum(noisy, clean)
    present = np.isfinite(both).all(0)
    counts, sums = bin_sums(present, BIN), bin_sums(np.where(present, both, 0), BIN)
    means = sums.sum((2, 3), keepdims=True) / np.maximum(counts.sum((1, 2), keepdims=True), 1)
    bins = sums - means * counts
    neighbours = ndimage.correlate(bins[1], [[[0, 1, 0], [1, 0, 1], [0, 1, 0]]], mode="constant")
    return (bins * neighbours).sum((2, 3))


def warp_and_blur(noisy: np.ndarray, clean: np.ndarray) -> tuple[float, float]:
    """How much of a matched pair's difference a warp, and a blur, would explain.

    With d = noisy - clean and r the reference, both averaged over the samples:

    - A small affine warp changes r by a weighted sum of six terms: its slopes in y and x, each
      times 1, y and x. The first figure is the share of d's power that a least-squares fit of
      them explains.
    - A blurred reference lacks detail that looks like r - gaussian(r). The second figure is d's
      correlation with that.

    Noise in the reference adds nothing to the first, and lowers the second.
    """
    noisy, clean = without_hum(noisy, clean)[:, _shown(noisy)]
    difference, plane = (noisy - clean).mean(0), clean.mean(0)
    slopes = np.gradient(ndimage.gaussian_filter(plane, 1, radius=2))
    sharpening = plane - ndimage.gaussian_filter(plane, 1, radius=2)
    places = np.indices(plane.shape, np.float32) / max(plane.shape)
    terms = [slope * place for slope in slopes for place in (1, *places)]
    table = np.stack([difference, sharpening, *terms])[:, ::2, ::2].reshape(8, -1).astype(float)
    table = table[:, np.isfinite(table).all(0)]
    products = table @ table.T
    if not products[0, 0] * products[1, 1]:
        return 0, 0
    warp = np.linalg.lstsq(products[2:, 2:], products[2:, 0])[0] @ products[2:, 0]
    return warp / products[0, 0], products[0, 1] / np.sqrt(products[0, 0] * products[1, 1])
