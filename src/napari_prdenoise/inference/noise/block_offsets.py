"""Noise that adds one offset to each block of a grid, as binned or compressed readouts do.

Planes are (Y, X), with NaN for missing pixels. Such noise makes steps only between the blocks,
and the scene runs on across them, so the offsets can be worked out far better than they can be
told from the scene by their spectrum.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

LARGEST_BLOCK = 16
# Steps between blocks must pass those within them by this many standard errors, and this share.
SIGNIFICANCE, LEAST_EXCESS = 6, 0.15
RINGS, ROUNDS = 48, 2


class Edges(NamedTuple):
    """Along one axis, blocks begin at the pixel `start`, and their offsets have this variance."""

    start: int
    variance: float


def _step_powers(plane: np.ndarray, axis: int) -> np.ndarray:
    """The mean square step from each row or column to the next, without the very largest.

    One factor of the square has the steps beside it taken off, which cancels the scene's slopes.
    """
    steps = np.diff(plane, axis=axis)
    sharp = ndimage.correlate1d(steps, [-0.5, 1, -0.5], axis, mode="nearest")
    products = np.ma.masked_invalid(steps * sharp)
    if not products.count():
        return np.empty(0)
    limit = 30 * np.abs(products).mean()
    return products.clip(-limit, limit).mean(1 - axis).filled(np.nan)


def _edges(powers: np.ndarray, size: int) -> Edges:
    """A step between two blocks has twice the offsets' variance more than one within a block."""
    table = powers[: len(powers) // size * size].reshape(-1, size)
    table = table[np.isfinite(table).all(1)]
    if len(table) < 6:
        return Edges(0, 0)
    last = int(table.mean(0).argmax())
    within = np.delete(table, last, 1).mean(1)
    excess = table[:, last] - within
    least = max(SIGNIFICANCE * excess.std() / len(table) ** 0.5, LEAST_EXCESS * within.mean())
    return Edges((last + 1) % size, float(excess.mean() / 2 * (excess.mean() > least)))


def find_block(plane: np.ndarray) -> tuple[int, int]:
    """The height and width of the blocks in a plane of noise, which are (1, 1) if it has none."""
    sizes = []
    for axis in range(2):
        powers = _step_powers(plane, axis)
        variances = [_edges(powers, size).variance for size in range(2, LARGEST_BLOCK + 1)]
        # Chance can favour a multiple of the size, whose edges are edges too.
        sizes.append(
            2 + int(np.argmax(variances >= 0.8 * np.max(variances))) if any(variances) else 1
        )
    return sizes[0], sizes[1]


def find_grid(plane: np.ndarray, block: tuple[int, int]) -> tuple[list[int], float]:
    """Where blocks of this size begin (y, x), and their offsets' variance, which may be 0."""
    found = {a: _edges(_step_powers(plane, a), size) for a, size in enumerate(block) if size > 1}
    starts = [found[axis].start if axis in found else 0 for axis in range(2)]
    return starts, min((edges.variance for edges in found.values()), default=0)


def enlarged(offsets: np.ndarray, block: tuple[int, int]) -> np.ndarray:
    """Each value repeated over a block."""
    return offsets.repeat(block[0], 0).repeat(block[1], 1)


def filled(plane: np.ndarray) -> np.ndarray:
    """With each missing pixel set to the nearest that is present."""
    missing = np.isnan(plane)
    if missing.all() or not missing.any():
        return np.nan_to_num(plane)
    return plane[*ndimage.distance_transform_edt(missing, None, False, True)]


def _wiener(x: np.ndarray, block: tuple[int, int]) -> tuple[np.ndarray, float]:
    """Offsets z of unit variance in x = scene + B z, and their RMS error. B is `enlarged`.

    With S the scene's covariance, z = (B' S^-1 B + 1)^-1 B' S^-1 x. Cosine transforms make both S
    and B' S^-1 B diagonal. S is measured in rings of frequency, from what the last round left.
    """

    def weighed(coefficients: np.ndarray) -> np.ndarray:
        """B' S^-1, from and to cosine coefficients."""
        pixels = fft.idctn(coefficients / spectrum, norm="ortho")
        sums = pixels.reshape(shape[0], block[0], -1).sum(1).reshape(*shape, block[1]).sum(2)
        return fft.dctn(sums, norm="ortho")

    def spread(coefficients: np.ndarray) -> np.ndarray:
        """B, from and to cosine coefficients."""
        return fft.dctn(enlarged(fft.idctn(coefficients, norm="ortho"), block), norm="ortho")

    shape = len(x) // block[0], x.shape[1] // block[1]
    radius = np.hypot(*np.ogrid[0 : 1 : len(x) * 1j, 0 : 1 : x.shape[1] * 1j])
    rings = (RINGS * np.sqrt(radius)).astype(int)
    counts = np.maximum(np.bincount(rings.ravel()), 1)
    image, probe = fft.dctn(x, norm="ortho"), spread(np.ones(shape, np.float32))
    # The first round takes the scene for as smooth as a micrograph, with faint white noise.
    spectrum = (0.01 + 0.01 / (radius + 0.01) ** 4).astype(np.float32)
    for _ in range(ROUNDS):
        precision = weighed(probe) + 1
        offsets = weighed(image) / precision
        power = np.bincount(rings.ravel(), np.square(image - spread(offsets)).ravel()) / counts
        spectrum = (power + 1e-4).astype(np.float32)[rings]
    return fft.idctn(offsets, norm="ortho"), float(np.sqrt(np.mean(1 / precision.clip(1))))


def fit_blocks(plane: np.ndarray, block: tuple[int, int]) -> tuple[np.ndarray, float]:
    """The offsets at each pixel, and their expected RMS error. Both are 0 if it shows no blocks."""
    starts, variance = find_grid(plane, block)
    if not variance:
        return np.zeros(plane.shape, np.float32), 0
    plane = filled(plane)
    padding = [(-s % b, (s - n) % b) for s, b, n in zip(starts, block, plane.shape, strict=True)]
    sigma = variance**0.5
    offsets, error = _wiener(np.pad(plane - plane.mean(), padding, "edge") / sigma, block)
    offsets = enlarged(offsets.clip(-4, 4) * sigma, block)[padding[0][0] :, padding[1][0] :]
    return offsets[: len(plane), : plane.shape[1]], error * sigma
