"""Noise that adds one offset to each block of a grid, as binned or compressed readouts do.

Planes are (Y, X), with NaN for missing pixels. Such noise makes steps only between the blocks,
and the scene runs on across them, so the offsets can be worked out far better than they can be
told from the scene by their spectrum.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage
from scipy.sparse.linalg import LinearOperator, cg

LARGEST_BLOCK = 16
# Steps between blocks must pass those within them by this many standard errors. They must also
# pass them by a share: the first where the size is known, and the second where any size may do.
SIGNIFICANCE, LEAST_EXCESS, CLEAR_EXCESS = 6, 0.15, 0.6
RINGS, ROUNDS, STEPS = 48, 2, 5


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


def _edges(powers: np.ndarray, size: int, share: float = LEAST_EXCESS) -> Edges:
    """A step between two blocks has twice the offsets' variance more than one within a block."""
    table = powers[: len(powers) // size * size].reshape(-1, size)
    table = table[np.isfinite(table).all(1)]
    if len(table) < 6:
        return Edges(0, 0)
    last = int(table.mean(0).argmax())
    within = np.delete(table, last, 1).mean(1)
    excess = table[:, last] - within
    least = max(SIGNIFICANCE * excess.std() / len(table) ** 0.5, share * within.mean())
    return Edges((last + 1) % size, float(excess.mean() / 2 * (excess.mean() > least)))


def find_block(plane: np.ndarray) -> tuple[int, int]:
    """The height and width of the blocks in a plane of noise, which are (1, 1) if it has none."""
    sizes = []
    for axis in range(2):
        powers = _step_powers(plane, axis)
        variances = [
            _edges(powers, size, CLEAR_EXCESS).variance for size in range(2, LARGEST_BLOCK + 1)
        ]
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


def _sums(pixels: np.ndarray, block: tuple[int, int]) -> np.ndarray:
    rows = pixels.reshape(-1, block[0], pixels.shape[1]).sum(1)
    return rows.reshape(len(rows), -1, block[1]).sum(2)


def _filtered(x: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Multiplies its cosine coefficients by a response, which mirrors it at its edges."""
    return fft.idctn(fft.dctn(x) * response)


def _scene_spectrum(x: np.ndarray, block: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """In x = scene + B z, where B is `enlarged` and z has unit variance: S, z, and its precision P.

    With S the scene's covariance, P = B' S^-1 B + 1 and z = P^-1 B' S^-1 x. Cosine transforms make
    both S and P diagonal. S is measured in rings of frequency, from what the last round left.
    """
    radius = np.hypot(*np.ogrid[0 : 1 : len(x) * 1j, 0 : 1 : x.shape[1] * 1j])
    rings = (RINGS * np.sqrt(radius)).astype(int)
    counts = np.maximum(np.bincount(rings.ravel()), 1)
    probe = enlarged(fft.idctn(np.ones_like(_sums(x, block))), block)
    # The first round takes the scene for as smooth as a micrograph, with faint white noise.
    spectrum = (0.01 + 0.01 / (radius + 0.01) ** 4).astype(np.float32)
    offsets = None
    for _ in range(ROUNDS):
        if offsets is not None:
            power = np.square(fft.dctn(x - enlarged(offsets, block), norm="ortho"))
            spectrum = (np.bincount(rings.ravel(), power.ravel()) / counts + 1e-4)[rings]
            spectrum = spectrum.astype(np.float32)
        precision = fft.dctn(_sums(_filtered(probe, 1 / spectrum), block)).clip(0) + 1
        offsets = _filtered(_sums(_filtered(x, 1 / spectrum), block), 1 / precision)
    return spectrum, np.asarray(offsets), precision


def _offsets(x: np.ndarray, block: tuple[int, int]) -> tuple[np.ndarray, float]:
    """The z of `_scene_spectrum`, refined, and its expected RMS error.

    A scene is smooth in most places and sharp in a few, whose steps are no offsets. So S^-1 becomes
    S^-1/2 W S^-1/2, with weights W that are low where it is sharp. Conjugate gradients solve that.
    """
    spectrum, offsets, precision = _scene_spectrum(x, block)
    whitening, shape = spectrum**-0.5, offsets.shape
    rest = _filtered(x - enlarged(offsets, block), whitening)
    power = ndimage.gaussian_filter(rest**2, 1.5)
    weights = 1 / (power / (power.mean() + 1e-20) + 0.05)

    def weighed(white: np.ndarray) -> np.ndarray:
        return _sums(_filtered(weights * white, whitening), block).ravel()

    def system(z: np.ndarray) -> np.ndarray:
        return weighed(_filtered(enlarged(z.reshape(shape), block), whitening)) + z

    matrix, guess = (
        LinearOperator((offsets.size,) * 2, apply, dtype=x.dtype)
        for apply in (system, lambda z: _filtered(z.reshape(shape), 1 / precision).ravel())
    )
    step = cg(matrix, weighed(rest) - offsets.ravel(), maxiter=STEPS, M=guess)[0]
    return offsets + step.reshape(shape), float(np.sqrt(np.mean(1 / precision)))


def fit_blocks(plane: np.ndarray, block: tuple[int, int]) -> tuple[np.ndarray, float]:
    """The offsets at each pixel, and their expected RMS error. Both are 0 if it shows no blocks."""
    starts, variance = find_grid(plane, block)
    if not variance:
        return np.zeros(plane.shape, np.float32), 0
    plane = filled(plane)
    padding = [(-s % b, (s - n) % b) for s, b, n in zip(starts, block, plane.shape, strict=True)]
    sigma = variance**0.5
    offsets, error = _offsets(np.pad(plane - plane.mean(), padding, "edge") / sigma, block)
    offsets = enlarged(offsets.clip(-4, 4) * sigma, block)[padding[0][0] :, padding[1][0] :]
    return offsets[: len(plane), : plane.shape[1]], error * sigma
