"""Periodic interference, which differs in phase between two frames and so looks like a warp."""

import numpy as np
from scipy import fft, ndimage

MOST_WAVES = 4
# A wave stands this far above the spectrum around it, and differs by this many radians.
PROMINENCE, LEAST_PHASE = 5, 0.15


def _at(planes: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The Fourier transform on a grid of any frequencies, in cycles a pixel."""
    rows, columns = (
        np.exp(-2j * np.pi * np.outer(frequencies, np.arange(size))).astype(np.complex64)
        for frequencies, size in zip((down, across), planes.shape[-2:], strict=True)
    )
    return rows @ planes @ columns.T


def _strongest_wave(planes: np.ndarray) -> np.ndarray | None:
    """The frequency (y, x) of a wave that is in both of two windowed planes, out of phase."""
    first, second = spectra = fft.fft2(planes)
    sizes = np.abs(spectra) + 1e-20
    usual = np.exp(ndimage.uniform_filter(np.log(sizes), (1, 11, 11), mode="wrap"))
    found = (sizes > PROMINENCE * usual).all(0)
    found &= np.abs(np.angle(first * second.conj())) > LEAST_PHASE
    found[np.ix_(*[np.arange(-2, 3)] * 2)] = False  # That is the scene's shading.
    if not found.any():
        return None
    shape = np.array(found.shape)
    frequency = np.unravel_index(np.argmax(sizes.sum(0) * found), found.shape) / shape
    for reach in (1, 0.1, 0.01):
        near = frequency[:, None] + np.outer(reach / shape, np.linspace(-1, 1, 21))
        y, x = np.unravel_index(np.abs(_at(planes, *near)).sum(0).argmax(), (21, 21))
        frequency = np.array([near[0, y], near[1, x]])
    return frequency


def without_hum(noisy: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """Both patches (samples, Y, X), less the waves that they show at different phases."""
    pair = np.stack([noisy, clean])
    y, x = np.indices(noisy.shape[1:])
    window = np.outer(*map(np.hanning, y.shape)).astype(np.float32) * np.isfinite(pair)
    weights = np.maximum(window.sum((2, 3), keepdims=True), 1e-9)
    for _ in range(MOST_WAVES):
        windowed = np.nan_to_num(pair) * window
        windowed -= window * windowed.sum((2, 3), keepdims=True) / weights
        if (frequency := _strongest_wave(windowed.sum(1))) is None:
            break
        amplitude = 2 * _at(windowed, *frequency[:, None]) / weights
        pair -= (amplitude * np.exp(2j * np.pi * (frequency[0] * y + frequency[1] * x))).real
    return pair
