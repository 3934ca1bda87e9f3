"""Follows a scene that drifts or jitters, by cross-correlation of smoothed planes."""

import numpy as np
from scipy import fft, ndimage

# Planes are blurred with this sigma, since finer detail is mostly noise. Their mean over a square
# of this side is taken off, since that is mostly uneven light.
FINE, COARSE = 1.2, 21
# Each plane is matched to the others, whose weights fall by this factor with each step away.
MEMORY = 0.9
# A track is used only if it makes planes agree this much better, and by this many times what
# chance would give.
LEAST_GAIN, SIGNIFICANCE = 0.03, 4
# No frequency counts for more than this many times the usual power around it.
PEAK = 2.5


def _taper(size: int) -> np.ndarray:
    """Rises from 0 to 1 over the outer eighths."""
    from_edge = np.minimum(np.arange(size), np.arange(size)[::-1]) + 1
    return np.sin(np.pi / 2 * np.minimum(8 * from_edge / size, 1)) ** 2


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

    def moved(self, spectra: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """The spectra (n, ...) of the planes moved down and right by `shifts` (n, 2)."""
        down = np.exp(-1j * self.fy * shifts[:, :1]).astype(np.complex64)
        across = np.exp(-1j * self.fx * shifts[:, 1:]).astype(np.complex64)
        return spectra * down[:, :, None] * across[:, None]

    def shifts(self, spectra: np.ndarray, templates: np.ndarray) -> np.ndarray:
        """How far each scene lies down and right of its template's, up to a quarter of the plane.

        A match of z deviations has the log likelihood z^2 / 2, and long steps are less likely.
        """
        match = fft.irfft2(spectra * templates.conj(), self.shape)
        rows, columns = (np.arange(-(size // 4), size // 4 + 1) for size in self.shape)
        z = match[:, rows][..., columns] / (match.std((1, 2), keepdims=True) + 1e-30)
        odds = z.clip(0) ** 2 / 2 - np.log1p((rows[:, None] ** 2 + columns**2) / 9)
        row, column = np.unravel_index(odds.reshape(len(z), -1).argmax(1), z.shape[1:])
        n, y, x = np.arange(len(z)), rows[row], columns[column]
        # The top of a parabola through three values.
        before = np.stack([match[n, y - 1, x], match[n, y, x - 1]], 1)
        after = np.stack([match[n, y + 1, x], match[n, y, x + 1]], 1)
        bend = np.maximum(4 * match[n, y, x, None] - 2 * (before + after), 1e-30)
        return np.stack([y, x], 1) + ((after - before) / bend).clip(-0.5, 0.5)


def _first_places(planes: np.ndarray, spectra: Spectra) -> np.ndarray:
    """Each plane is matched to those before it, around where the last few were."""
    places, expected, template = np.zeros((len(planes), 2)), np.zeros((1, 2)), planes[:1]
    for i in range(1, len(planes)):
        plane = planes[i : i + 1]
        place = expected + spectra.shifts(plane, spectra.moved(template, expected))
        template = MEMORY * template + spectra.moved(plane, -place)
        places[i], expected = place, (expected + place) / 2
    return places


def _templates(planes: np.ndarray, places: np.ndarray, spectra: Spectra) -> np.ndarray:
    """For each plane, the sum of the others once they are moved to the place (0, 0)."""
    distances = np.abs(np.subtract.outer(*[np.arange(len(planes))] * 2))
    weights = (MEMORY**distances * (distances > 0)).astype(np.complex64)
    return np.tensordot(weights, spectra.moved(planes, -places), 1)


def _refined(planes: np.ndarray, places: np.ndarray, spectra: Spectra) -> np.ndarray:
    for _ in range(2):
        expected = ndimage.median_filter(places, (5, 1), mode="nearest")
        templates = spectra.moved(_templates(planes, places, spectra), expected)
        places = expected + spectra.shifts(planes, templates)
    return places


def _agreement(planes: np.ndarray, places: np.ndarray, spectra: Spectra) -> tuple[float, float]:
    """The summed covariance of the planes with their templates, and its standard error.

    Planes that agree add only to the real parts of the products, and chance adds to both alike.
    """
    products = spectra.moved(planes, -places) * _templates(planes, places, spectra).conj()
    chance = 2 * np.square(products.imag * spectra.weights).sum(dtype=float)
    return float((products.real @ spectra.weights).sum()), float(np.sqrt(chance))


def _without_hum(planes: np.ndarray) -> np.ndarray:
    """Periodic interference has a phase of its own in each plane, which would pass for motion."""
    power = np.square(np.abs(planes)).mean(0) + 1e-30
    usual = np.exp(ndimage.uniform_filter(np.log(power), 11, mode=("wrap", "mirror")))
    return planes * np.minimum(PEAK * usual / power, 1)


def follow(planes: np.ndarray, spectra: Spectra) -> np.ndarray | None:
    """The scene's place (Y, X) in each of the `planes`' spectra, or None unless it clearly moves.

    Even noise agrees better once it is shifted to match. So the places are found from half of the
    frequencies, and must then help the other half.
    """
    planes = _without_hum(planes)
    rows, columns = np.indices(planes.shape[1:]) // 2
    half = (rows + columns) % 2 == 0
    used, spare = planes * half, planes * ~half
    places = _refined(used, _first_places(used, spectra), spectra)
    followed, error = _agreement(spare, places, spectra)
    gain = followed - _agreement(spare, 0 * places, spectra)[0]
    if gain <= max(LEAST_GAIN * followed, SIGNIFICANCE * error) or np.ptp(places, 0).max() < 0.75:
        return None
    return _refined(planes, places, spectra)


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
