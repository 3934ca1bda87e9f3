"""Feature similarity: Zhang, Zhang, Mou and Zhang 2011, doi:10.1109/TIP.2011.2109730."""

import math
from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

from napari_prdenoise.arrays.binning import bin_sums

YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
SCHARR = np.outer([3, 10, 3], [1, 0, -1]) / 16
WAVELENGTHS, ORIENTATIONS = (6, 12, 24, 48), 4
# The stabilising constants, for values from 0 to 255, and the weight of colour.
T_PHASE, T_GRADIENT, T_COLOUR, COLOUR_POWER = 0.85, 160, 200, 0.03


@lru_cache(maxsize=2)
def _log_gabor(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Filters of shape (orientation, scale, Y, X), and how each orientation amplifies noise."""
    fy, fx = (fft.fftfreq(n) * n / max(n - n % 2, 1) for n in (height, width))
    radius, angle = np.hypot(fy[:, None], fx), np.arctan2(-fx, fy[:, None])
    low_pass = 1 / (1 + (radius / 0.45) ** 30)
    radius[0, 0], low_pass[0, 0] = 1, 0
    octaves = np.log(np.multiply.outer(WAVELENGTHS, radius))
    radial = np.exp(-0.5 * (octaves / math.log(0.55)) ** 2) * low_pass
    spacing = math.pi / ORIENTATIONS
    turn = angle - spacing * np.arange(ORIENTATIONS)[:, None, None]
    angular = np.exp(-0.5 * (np.angle(np.exp(1j * turn)) * 1.2 / spacing) ** 2)
    filters = angular[:, None] * radial
    summed = np.square(fft.ifft2(filters.sum(1)).real).sum((1, 2)) * height * width
    return filters.astype(np.float32), summed / np.square(filters[:, 0]).sum((1, 2))


def phase_congruency(plane: np.ndarray) -> np.ndarray:
    """Kovesi's measure, less the energy that noise at the finest scale would explain."""
    spectrum = fft.fft2((plane - plane.mean()).astype(np.float32))
    energy, amplitude = np.zeros(plane.shape), np.zeros(plane.shape)
    for filters, noise_gain in zip(*_log_gabor(*plane.shape), strict=True):
        responses = fft.ifft2(spectrum * filters)
        total, sizes = responses.sum(0), np.abs(responses)
        aligned = responses * (total.conj() / (np.abs(total) + 1e-4))
        # The energy of noise follows a Rayleigh distribution; the threshold is two deviations up.
        scale = math.sqrt(np.median(sizes[0] ** 2) / math.log(2) * noise_gain)
        threshold = scale * (math.sqrt(math.pi / 2) + 2 * math.sqrt(2 - math.pi / 2)) / 1.7
        energy += np.maximum((aligned.real - np.abs(aligned.imag)).sum(0) - threshold, 0)
        amplitude += sizes.sum(0)
    return (energy + 1e-12) / (amplitude + 1e-12)


def _similarity(a: np.ndarray, b: np.ndarray, constant: float) -> np.ndarray:
    return (2 * a * b + constant) / (a**2 + b**2 + constant)


def _shrink(planes: np.ndarray) -> np.ndarray:
    """To about 256 pixels a side."""
    factor = max(1, round(min(planes.shape[1:]) / 256))
    return bin_sums(planes, factor) / factor**2


def _features(planes: np.ndarray, data_range: float) -> list[np.ndarray]:
    """Phase congruency, gradient magnitude and any colour."""
    planes = _shrink(planes) * (255 / data_range)
    luma, *colour = np.tensordot(YIQ, planes, 1) if len(planes) == 3 else planes
    gradient = np.hypot(*(ndimage.correlate(luma, k, mode="constant") for k in (SCHARR, SCHARR.T)))
    return [phase_congruency(luma), gradient, *colour]


def fsim(image: np.ndarray, reference: np.ndarray, data_range: float, counted: np.ndarray) -> float:
    """FSIM for float planes of shape (1, Y, X), and FSIMc for (3, Y, X), over `counted` pixels."""
    phases, gradients, *colours = zip(
        _features(image, data_range), _features(reference, data_range), strict=True
    )
    similarity = _similarity(*phases, T_PHASE) * _similarity(*gradients, T_GRADIENT)
    for colour in colours:
        similarity *= np.abs(_similarity(*colour, T_COLOUR)) ** COLOUR_POWER
    weights = np.maximum(*phases) * _shrink(counted[None])[0]
    return float(np.average(similarity, weights=weights)) if weights.any() else math.nan
