"""Finds stripes and periodic interference.

Unlike a specimen's lines and lattices, these have one strength and keep step across the field.
"""

from dataclasses import replace

import numpy as np
from scipy import fft

from napari_prdenoise.metrics.boxes import robust_deviation
from napari_prdenoise.metrics.checks.components import Component

# A pattern whose RMS is under this share of the noise's is not worth a finding.
FAINTEST = 0.25
# The field is cut into this many parts each way, which must agree. Each needs this many pixels.
PARTS, SMALLEST_PART = 4, 12
# A wave repeats at least this often, and has this many times the power of frequencies near its own.
FEWEST_CYCLES, PROMINENCE = 8, 30
MOST_WAVES = 5
# Stripes are looked for in single rows, and in bands of several.
WIDTHS = 1, 3
# The bins that are 3 to 5 from a peak, and so beyond the Hann window's main lobe.
_RING = np.array(np.nonzero(np.abs(np.mgrid[-5:6, -5:6]).max(0) >= 3)) - 5
_BESIDE = np.array([[-1, 1, 0, 0], [0, 0, -1, 1]])


def _hann(length: int) -> np.ndarray:
    """A Hann window that adds up to 1."""
    window = np.hanning(length + 1)[:-1]
    return (window / window.sum()).astype(np.float32)


def _wave(length: int, frequency: float) -> np.ndarray:
    return np.exp(2j * np.pi * frequency * np.arange(length)).astype(np.complex64)


def _phasors(length: int, frequency: float) -> np.ndarray:
    """(PARTS, length): each row measures a frequency in one part of an axis."""
    rows, size = np.zeros((PARTS, length), np.float32), length // PARTS
    for i, row in enumerate(rows):
        row[i * size : (i + 1) * size] = _hann(size)
    return rows * _wave(length, -frequency)


def _amplitudes(plane: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """Half the complex amplitude of a wave, in each of the PARTS x PARTS parts of a plane."""
    down, across = map(_phasors, plane.shape, frequency)
    return down @ plane @ across.T


def _at(spectrum: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """The heights at bins (2, ...) of either sign, in the half spectrum of an even-sided plane."""
    width = 2 * (spectrum.shape[1] - 1)
    y, x = bins[0], bins[1] % width
    mirrored = 2 * x > width
    return spectrum[np.where(mirrored, -y, y) % len(spectrum), np.where(mirrored, width - x, x)]


def _peaks(spectrum: np.ndarray, least: float, cycles: float, prominence: float) -> np.ndarray:
    """The bins (2, n) of peaks of at least this height, frequency and prominence, by height."""
    y, x = np.nonzero(spectrum > least)
    y = np.where(2 * y > len(spectrum), y - len(spectrum), y)
    is_twin = (y < 0) & (x % (spectrum.shape[1] - 1) == 0)
    bins = np.array([y, x])[:, ~is_twin & (np.hypot(y, x) >= cycles)]
    bins = bins[:, _at(spectrum, bins) >= _at(spectrum, bins[..., None] + _BESIDE[:, None]).max(1)]
    around = np.square(_at(spectrum, bins[..., None] + _RING[:, None])).mean(1)
    bins = bins[:, np.square(_at(spectrum, bins)) > prominence * around]
    return bins[:, np.argsort(-_at(spectrum, bins))]


def _spectrum(plane: np.ndarray) -> np.ndarray:
    plane = plane[:, : plane.shape[1] // 2 * 2]
    return np.abs(fft.rfft2((plane - plane.mean()) * np.outer(*map(_hann, plane.shape))))


def _sharp_peaks(spectrum: np.ndarray, faintest: float) -> tuple[np.ndarray, np.ndarray]:
    """The bins of the peaks that may be waves, and the directions of all that rival the highest."""
    # A wave's peak is its RMS over the root of 2, and a quarter less if it falls between bins.
    bins = rivals = _peaks(spectrum, faintest / 2, FEWEST_CYCLES, PROMINENCE)
    if bins.size:
        height, cycles = float(_at(spectrum, bins[:, 0])), np.hypot(*bins[:, 0])
        rivals = _peaks(spectrum, 0.4 * height, 0.9 * cycles, PROMINENCE / 4)
    return bins[:, :MOST_WAVES], np.sort(np.arctan2(*rivals) % np.pi)


def _is_lattice(angles: np.ndarray) -> bool:
    """Objects in rows and columns, such as beads, give peaks in three directions or more."""
    return (np.diff(angles, append=angles[:1] + np.pi) > np.radians(2)).sum() > 2


def _frequencies(plane: np.ndarray, faintest: float) -> np.ndarray:
    """(n, 2): the cycles per pixel, down and across, of what may be interference."""
    spectrum = _spectrum(plane)
    bins, angles = _sharp_peaks(spectrum, faintest)
    if len(angles) > MOST_WAVES or _is_lattice(angles):  # Thin lines have many harmonics.
        return np.empty((0, 2))
    # Under a Hann window, the heights on either side say exactly where between the bins it lies.
    steps = np.eye(2, dtype=int)[:, None]
    before, top, after = (_at(spectrum, bins[..., None] + i * steps) for i in (-1, 0, 1))
    between = 2 * (after - before) / (before + 2 * top + after)
    return (bins.T + between) / (len(spectrum), 2 * (spectrum.shape[1] - 1))


def _waves(plane: np.ndarray, valid: np.ndarray, faintest: float) -> list[np.ndarray]:
    """Each wave of periodic interference in a plane whose RMS is over `faintest`."""
    if min(plane.shape) < PARTS * SMALLEST_PART:
        return []
    plane = plane - plane.mean()
    weights, waves = _amplitudes(valid.astype(np.float32), np.zeros(2)).real, []
    if (counted := weights > 0.5).sum() < PARTS:
        return []
    for frequency in _frequencies(plane, faintest):
        parts = _amplitudes(plane, frequency)[counted] / weights[counted]
        mean = parts.mean()
        # At half a cycle a pixel, a frequency and its negative are one and the same.
        twice = 1 if np.allclose(2 * frequency, np.round(2 * frequency), atol=1e-3) else 2
        is_even = np.quantile(np.abs(parts - mean), 0.7) < abs(mean) / 2
        if is_even and twice**0.5 * abs(mean) > faintest:
            y, x = map(_wave, plane.shape, frequency)
            waves.append((np.outer(twice * mean * y, x).real * valid).astype(np.float32))
    return waves


def _bends(rows: np.ndarray) -> np.ndarray:
    """Each row against the two beside it. This keeps the variance of independent offsets."""
    return np.diff(rows, 2, axis=0) / 6**0.5


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two parts of the rows bend alike in most rows, beyond chance."""
    known = np.isfinite(first + second)
    if (rows := known.sum()) < PARTS * SMALLEST_PART - 2:
        return False
    alike, unlike = (robust_deviation(x[known]) ** 2 for x in (first + second, first - second))
    # By chance, the log of a ratio of two such variances scatters by about 4.5 / sqrt(rows).
    return alike > unlike * np.exp(max(16 / rows**0.5, 1))


def _row_medians(plane: np.ndarray) -> np.ndarray:
    """Leaving out NaN, which is also the median of a row that has nothing else."""
    middle = np.isfinite(plane).sum(1, keepdims=True) // 2
    return np.take_along_axis(np.sort(plane), middle, 1)[:, 0]


def _row_stripes(plane: np.ndarray, width: int) -> float:
    """The RMS of offsets that whole rows have, or bands of `width` rows, or else 0. NaN is missing.

    A specimen's edges mark a few rows, and its spots a few pixels of a row. Stripes mark most
    pixels of most rows, and in the same way in parts that are far apart.
    """
    length, count = plane.shape[1] // PARTS, len(plane) // width
    if length < SMALLEST_PART or count < PARTS * SMALLEST_PART:
        return 0.0
    rows = plane[: count * width, : length * PARTS].reshape(count, width, -1).mean(1)
    parts = rows.reshape(count, PARTS, length)
    present = np.isfinite(parts)
    counts = present.sum(2)
    means = parts.sum(2, where=present) / np.where(counts > length / 2, counts, np.nan)
    bends = _bends(means).T
    if sum(_agree(bends[i], bends[j]) for i, j in ((0, 2), (1, 3), (0, 3))) < 2:
        return 0.0
    offsets = _row_medians(_bends(rows))
    return robust_deviation(offsets[np.isfinite(offsets)])


def _has_stripes(plane: np.ndarray, faintest: float) -> bool:
    """Along its rows. Those of a lattice are the specimen's."""
    if max(_row_stripes(plane, width) for width in WIDTHS) <= faintest:
        return False
    return not _is_lattice(_sharp_peaks(_spectrum(np.nan_to_num(plane)), FAINTEST)[1])


def has_pattern(part: Component) -> bool:
    """Whether a result holds stripes along Y or X, or a periodic pattern."""
    plane, faintest = np.where(part.valid, part.result, np.nan), max(FAINTEST, part.visible)
    has_stripes = _has_stripes(plane, faintest) or _has_stripes(plane.T, faintest)
    return has_stripes or bool(_waves(part.result, part.valid, faintest))


def without_patterns(part: Component) -> Component:
    """With any stripes and waves that were removed taken out of the source too.

    Removing them is right, although a noise model does not describe them.
    """
    removed = part.noisy - part.result
    rest = np.where(part.valid, removed - sum(_waves(removed, part.valid, FAINTEST)), np.nan)
    for _ in "YX":
        if _has_stripes(rest, 0):
            rest = rest - _row_medians(rest)[:, None]
        rest = rest.T
    pattern = np.nan_to_num(removed - rest)
    return replace(part, noisy=part.noisy - pattern, removed=part.removed - pattern / part.sigma)
