"""Follows a scene that drifts or jitters, by cross-correlation of smoothed planes."""

from collections import deque
from collections.abc import Iterable

import numpy as np
from scipy import fft, ndimage

from napari_prdenoise.jobs import Job, Progress

# Planes are blurred with this sigma, since finer detail is mostly noise. Their mean over a square
# of this side is taken off, since that is mostly uneven light.
FINE, COARSE = 1.2, 21
# Each plane is matched to the planes before it, whose weights fall by this factor for each.
MEMORY = 0.85
# A track is used only if it takes this much off the mismatch of planes at these distances.
LEAST_GAIN, LAGS = 0.03, (1, 3, 9)
# Planes of noise alone can be shifted until they correlate by about 0.1.
LEAST_CORRELATION = 0.2
LEAST_MATCH = 0.65


def _taper(size: int) -> np.ndarray:
    return (
        np.sin(
            np.pi
            / 2
            * np.minimum(np.minimum(np.arange(size), np.arange(size)[::-1]) + 1, size / 8)
            / (size / 8)
        )
        ** 2
    )


class Spectra:
    """Fourier transforms of planes of one shape, scaled so that `power` is a mean square."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.fy, self.fx = 2 * np.pi * fft.fftfreq(shape[0]), 2 * np.pi * fft.rfftfreq(shape[1])
        squared = self.fy[:, None] ** 2 + self.fx**2
        self.low = np.asarray(np.exp(-squared * FINE**2 / 2), np.float32)
        box = np.outer(*(np.sinc(f * COARSE / (2 * np.pi)) for f in (self.fy, self.fx)))
        self.noise_gain = np.mean(np.square(self.low * (1 - box)))
        taper = np.outer(*map(_taper, shape))
        self.taper = np.asarray(taper / np.sqrt(np.mean(taper**2)), np.float32)
        # Every column but the first also stands for its mirror image.
        self.weights = np.asarray(np.where(self.fx > 0, 2, 1), np.float32)

    def of(self, planes: np.ndarray) -> np.ndarray:
        """The smoothed spectra of planes (..., Y, X) less their means. NaN counts as the mean."""
        present = np.isfinite(planes)
        total = np.where(present, planes, 0).sum((-2, -1), keepdims=True)
        mean = total / np.maximum(present.sum((-2, -1), keepdims=True), 1)
        planes = np.where(present, planes - mean, 0).astype(np.float32)
        # Coarse detail goes before the taper, or the two would make a pattern that never moves.
        planes -= ndimage.uniform_filter(planes, COARSE, axes=(-2, -1))
        return fft.rfft2(planes * self.taper, norm="forward") * self.low

    def power(self, spectra: np.ndarray) -> np.ndarray:
        """The mean square of each plane."""
        return ((spectra.real**2 + spectra.imag**2) @ self.weights).sum(-1)

    def moved(self, spectrum: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The spectrum of the plane moved down and right by `shift`."""
        down, across = (
            np.asarray(np.exp(-1j * f * s), np.complex64)
            for f, s in zip((self.fy, self.fx), shift, strict=True)
        )
        return spectrum * down[:, None] * across

    def shift(self, spectrum: np.ndarray, template: np.ndarray) -> np.ndarray:
        """How far the scene lies down and right of the template's, up to a quarter of the plane."""
        match = fft.irfft2(spectrum * template.conj(), self.shape)
        rows, columns = (np.arange(-(size // 4), size // 4 + 1) for size in self.shape)
        near = match[rows][:, columns]
        row, column = np.unravel_index(near.argmax(), near.shape)
        y, x = (rows[row], columns[column]) if near.max() > match[0, 0] else (0, 0)
        steps = np.arange(-1, 2)
        # The top of a parabola through three values.
        before, top, after = np.array(
            [match[(y + steps) % len(match), x], match[y, (x + steps) % match.shape[1]]], float
        ).T
        return np.array([y, x]) + (
            (after - before) / np.maximum(4 * top - 2 * (before + after), 1e-300)
        ).clip(-0.5, 0.5)


def _step(spectra: Spectra, spectrum: np.ndarray, noise: float, template: np.ndarray) -> np.ndarray:
    """The shift from the template.

    A scene that has changed matches somewhere by chance, so a jump must also reach LEAST_MATCH of
    the correlation that the noise allows.
    """
    step, own = spectra.shift(spectrum, template), spectra.power(spectrum)
    shared = ((spectrum * spectra.moved(template, step).conj()).real @ spectra.weights).sum()
    possible = np.sqrt(max(own - noise, 0.1 * own) * spectra.power(template))
    return step if np.abs(step).max() < 2 or shared > LEAST_MATCH * possible else 0 * step


def follow(planes: Iterable[tuple[np.ndarray, float]], spectra: Spectra) -> Job[np.ndarray | None]:
    """The scene's place (Y, X) in each plane, or None unless shifting by it clearly helps.

    Each plane comes as its spectrum and the power of the noise in that.
    """
    places: list[np.ndarray] = []
    recent: deque[np.ndarray] = deque(maxlen=max(LAGS))
    energy = still = followed = 0.0
    template = None
    for spectrum, noise in planes:
        step = np.zeros(2) if template is None else _step(spectra, spectrum, noise, template)
        template = spectrum + (0 if template is None else MEMORY * spectra.moved(template, step))
        places.append(places[-1] + step if places else step)
        for lag in (lag for lag in LAGS if lag <= len(recent)):
            earlier, shift = recent[-lag], np.rint(places[-1] - places[-1 - lag])
            energy += spectra.power(spectrum) + spectra.power(earlier)
            still += spectra.power(spectrum - earlier)
            followed += spectra.power(spectrum - spectra.moved(earlier, shift))
        recent.append(spectrum)
        if len(places) % 64 == 0:
            yield Progress(0, 1)
    helps = followed < min((1 - LEAST_GAIN) * still, (1 - LEAST_CORRELATION) * energy)
    return np.array(places) if helps else None


def find_comb(planes: np.ndarray) -> int:
    """By how many pixels the odd rows of planes (n, Y, X) lie right of the even ones.

    A scene that runs obliquely shifts each row against the next one too, but the same way from odd
    to even as from even to odd. So both pairings count, with opposite signs.
    """
    if min(planes.shape[1:]) < 32:
        return 0
    planes = (
        np.nan_to_num(planes - np.nanmean(planes))
        if np.isfinite(planes).any()
        else np.zeros((1, 32, 32))
    )
    rows = fft.rfft(planes * _taper(planes.shape[2]))
    frequencies = 2 * np.pi * fft.rfftfreq(planes.shape[2])
    pairs = (rows[:, 1:-1:2] * (rows[:, :-2:2] + rows[:, 2::2]).conj()).sum((0, 1))
    match = fft.irfft(pairs * frequencies**2 * np.exp(-3 * frequencies**2), planes.shape[2])
    shifts = np.arange(-8, 9)
    best = int(shifts[match[shifts].argmax()])
    # Far shifts show what chance alone gives.
    chance = match[12:-11].std()
    return best if match[best] - match[0] > max(4 * chance, 0.02 * match[best]) else 0
