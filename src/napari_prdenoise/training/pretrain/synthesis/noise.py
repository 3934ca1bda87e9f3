"""Noise families. Each takes clean crops in 0..1 and returns zero-mean noise for them."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.distributions import Gamma

from napari_prdenoise.training.pretrain.synthesis import filters
from napari_prdenoise.training.pretrain.synthesis.sampling import (
    chance,
    log_uniform,
    rms,
    scalar,
    uniform,
)


def none(clean: Tensor) -> Tensor:
    """No noise at all."""
    return torch.zeros_like(clean)


def gaussian(clean: Tensor) -> Tensor:
    """White noise, mostly of sigma 10 to 45 on a scale of 255."""
    sigma = torch.where(chance(clean, 0.7), uniform(clean, 10, 45), log_uniform(clean, 3, 80))
    return torch.randn_like(clean) * sigma / 255


def faint(clean: Tensor) -> Tensor:
    """White noise, from as strong as the scene's own variation down to a hundredth of it."""
    spread = rms(clean - clean.mean((2, 3), keepdim=True)).clamp_min(0.01)
    return torch.randn_like(clean) * spread * log_uniform(clean, 0.01, 1.3)


def gaussian_between(low: float, high: float) -> Callable[[Tensor], Tensor]:
    """The papers' noise, with a sigma on their scale of 255.

    Faint noise is drawn more often, since heavy noise weighs more in a squared error.
    """
    return lambda clean: torch.randn_like(clean) / uniform(clean, 1 / high, 1 / low) / 255


def _shot(clean: Tensor, photons: Tensor) -> Tensor:
    """Shot and read noise, for a detector that counts `photons` at intensity 1."""
    rate = (clean.clamp_min(0) + log_uniform(clean, 0.002, 0.5) * chance(clean, 0.8)) * photons
    counts = torch.poisson(rate)
    # Photomultipliers give each photon a gain of its own; in an EMCCD it is exponential.
    spread = torch.where(chance(clean, 0.5), uniform(clean, 0.2, 1.5).clamp_max(1), 0.03) ** 2
    counts = Gamma(counts / spread + 1e-6, 1 / spread, validate_args=False).sample()
    read = chance(clean, 0.7) * log_uniform(clean, 0.03, 1.2) * (0.3 + rms(rate)).sqrt()
    # Each sCMOS pixel has its own read noise.
    read = read * (chance(clean, 0.2) * 0.25 * torch.randn_like(clean)).exp()
    return (counts - rate + read * torch.randn_like(clean)) / photons


def sensor(clean: Tensor) -> Tensor:
    """Independent pixels, at times with row or column offsets or a trail along the scan."""
    most = torch.where(
        chance(clean, 0.5), log_uniform(clean, 5, 100), log_uniform(clean, 1.5, 1500)
    )
    noise = _shot(clean, most)
    trail = chance(clean, 0.3) * uniform(clean, -0.1, 0.4)
    noise = noise + trail * noise.roll(1, 3)
    lines = torch.randn_like(clean[..., :1]) * chance(clean, 0.12) * uniform(clean, 0, 0.4)
    return noise + lines * rms(noise)


def photons(clean: Tensor) -> Tensor:
    """A good camera at any exposure, up to a full 16 bits over a nearly black ground."""
    most = log_uniform(clean, 8, 60_000)
    rate = clean.clamp_min(0) * most + log_uniform(clean, 1, 200).minimum(most)
    read = chance(clean, 0.7) * log_uniform(clean, 0.7, 5) * torch.randn_like(clean)
    return (torch.poisson(rate) - rate + read) / most


def pulses(clean: Tensor) -> Tensor:
    """A photomultiplier's counts, each with a height of its own and a trail along the scan."""
    rate = (clean.clamp_min(0) + 1e-4) * log_uniform(clean, 0.05, 8)
    spread = uniform(clean, 0.1, 1) ** 2
    counts = torch.poisson(rate)
    counts = Gamma(counts / spread + 1e-6, 1 / spread, validate_args=False).sample() * (counts > 0)
    rise, fall = log_uniform(clean, 0.2, 1.3), log_uniform(clean, 0.4, 2.5)
    seen, expected = torch.zeros_like(rate), torch.zeros_like(rate)
    for step in range(-2, 5):
        height = (-((abs(step) / (rise if step < 0 else fall)) ** 1.5)).exp()
        seen += counts.roll(step, 3) * height * (height > 0.06)
        expected += rate.roll(step, 3) * height * (height > 0.06)
    noise = clean.clamp_min(0) * (seen / expected - 1)
    read = chance(clean, 0.3) * log_uniform(clean, 0.05, 0.6) * rms(noise)
    return noise + read * torch.randn_like(clean)


def counts(clean: Tensor) -> Tensor:
    """So few photons that most pixels have none."""
    photons = log_uniform(clean, 0.05, 6)
    return torch.poisson(clean.clamp_min(0) * photons) / photons - clean


def rectified(clean: Tensor) -> Tensor:
    """Gaussian noise that was cut off at zero, as when the black level is set too high."""
    signal = clean.clamp_min(0)
    mean = signal / log_uniform(clean, 0.015, 0.2)
    # Near enough, the value before the cut, in sigmas. Dividing by `expected` makes the mean exact.
    z = mean - 0.16 / (mean + 0.05)
    expected = z * torch.special.ndtr(z) + (-(z**2) / 2).exp() / math.sqrt(2 * math.pi)
    return signal * (z + torch.randn_like(z)).relu() / expected - signal


def _white(clean: Tensor) -> Tensor:
    flat = torch.randn_like(clean) * log_uniform(clean, 0.01, 0.2)
    return torch.where(chance(clean, 0.3), flat, _shot(clean, log_uniform(clean, 5, 1500)))


def correlated(clean: Tensor) -> Tensor:
    """Noise with a random spectrum, as filtering and deconvolution leave it."""
    return filters.filtered(_white(clean), filters.random_response(clean))


def blotchy(clean: Tensor) -> Tensor:
    """Noise so coarse that only a second frame, or the user, can tell it from a specimen."""
    return filters.filtered(_white(clean), filters.random_response(clean, 2.2))


def striped(clean: Tensor) -> Tensor:
    """White noise with offsets of whole rows, or with streaks along them, or both."""
    white = _white(clean)
    kind = uniform(clean, 0, 1)
    rows = torch.randn_like(clean[..., :1]) * (kind < 0.65) * log_uniform(clean, 0.3, 2)
    columns = torch.randn_like(clean[..., :1, :]) * (kind < 0.12) * log_uniform(clean, 0.3, 1.5)
    along = filters.frequencies(clean)[1] * log_uniform(clean, 1.2, 10)
    response = torch.where(chance(clean, 0.7), (-0.5 * along**2).exp(), (1 + along**2).rsqrt())
    streaks = filters.filtered(torch.randn_like(clean), response)
    streaks = streaks / rms(streaks) * (kind > 0.55) * log_uniform(clean, 0.5, 3.5)
    noise = white + rms(white) * (rows + columns + streaks)
    return noise * (rms(white) / rms(noise)).sqrt()


def speckle(clean: Tensor) -> Tensor:
    """The mean of a few looks at coherent light, as an intensity or on a log scale, as in OCT."""
    looks, (fy, fx) = 1 if scalar(0, 1) < 0.6 else int(scalar(2, 6)), filters.frequencies(clean)
    response = (
        -((fy * uniform(clean, 0, 1.1)) ** 2 + (fx * uniform(clean, 0, 0.6)) ** 2) / 2
    ).exp()
    # Where little light comes back, the detector's own white noise takes over.
    dim = chance(clean, 0.7) * uniform(clean, 0.05, 0.6)
    lit = (clean.relu() + 1e-6) / (clean.relu() + 1e-6 + dim)
    grains = (filters.filtered(torch.randn_like(clean), response) for _ in range(2 * looks))
    waves = (lit.sqrt() * x / rms(x) + (1 - lit).sqrt() * torch.randn_like(x) for x in grains)
    power = torch.stack([wave.square() for wave in waves]).sum(0)
    power = power / power.mean((2, 3), keepdim=True)
    logs = (power + log_uniform(clean, 0.003, 0.2)).log()
    logs = (logs - logs.mean((2, 3), keepdim=True)) * uniform(clean, 0.03, 0.25)
    return torch.where(chance(clean, 0.25), clean * (power - 1), logs)


def encoded(clean: Tensor) -> Tensor:
    """Shot noise after a gamma curve, which makes it strongest in the shadows."""
    gamma, level = uniform(clean, 1.4, 2.6), clean.clamp_min(0) + uniform(clean, 0.05, 0.3)
    return _shot(level**gamma, log_uniform(clean, 30, 3000)) * level ** (1 - gamma) / gamma


def compressed(clean: Tensor) -> Tensor:
    """White noise of which JPEG has dropped some frequencies, and to which it added its own."""
    rgb = clean.expand(-1, 3, -1, -1)
    noise = _white(clean).expand(-1, 3, -1, -1)
    step = (rms(noise) * log_uniform(clean, 0.1, 1.5)).clamp_max(20 / 255)
    stored = filters.compress(filters.mix(rgb + noise, filters.OPPONENT), step)
    return (filters.mix(stored, filters.OPPONENT.T) - rgb)[:, : clean.shape[1]]


def tinted(clean: Tensor) -> Tensor:
    """Noise that the channels share, as in a gray image that was given colours."""
    return _white(clean.mean(1, keepdim=True)) * uniform(clean, 0.7, 1, clean.shape[1])


def resampled(clean: Tensor) -> Tensor:
    """Noise that was interpolated, as by registration or a digital zoom."""
    noise = filters.enlarge(torch.randn_like(clean), scalar(1.02, 2.1), clean.shape[-2:])
    variance = log_uniform(clean, 0.01, 3) + clean.clamp_min(0)
    return noise * (variance / rms(variance)).sqrt() * log_uniform(clean, 0.01, 0.2)


def demosaiced(clean: Tensor) -> Tensor:
    """A colour camera's noise; for gray crops, one of its channels or a mixture."""
    raw = clean.expand(-1, 3, -1, -1)
    noise = filters.demosaic(_white(raw))
    filtered = filters.filtered(noise, filters.random_response(raw, 0.5))
    noise = torch.where(chance(raw, 0.2), filtered, noise)
    noise = noise + chance(raw, 0.3) * uniform(raw, 0, 0.4) * rms(noise) * torch.randn_like(raw)
    if clean.shape[1] == 3:
        return noise
    weights = (uniform(raw, 0, 1, 3) * torch.where(chance(raw, 0.5), 2, 100)).softmax(1)
    return (noise * weights).sum(1, keepdim=True)


def _reduced(noise: Tensor, scene: Tensor) -> Tensor:
    """A camera's own noise reduction, which smooths flat areas most, and spares strong specks."""
    coarse = filters.blur(noise, uniform(noise, 0.8, 2))
    fine = noise - coarse
    threshold = chance(noise, 0.5) * uniform(noise, 0.3, 1.8) * rms(fine)
    fine = fine * fine.square() / (fine.square() + threshold**2 + 1e-12)
    edges = filters.blur((scene - filters.blur(scene, 2)).abs().mean(1, keepdim=True), 2).relu()
    spared = (
        chance(noise, 0.75)
        * uniform(noise, 0, 1.8)
        * edges
        / (edges + log_uniform(noise, 0.004, 0.04))
    )
    return (coarse + fine) * (1 + spared)


def camera(clean: Tensor) -> Tensor:
    """What is left of a colour sensor's noise after a camera has developed the picture."""
    rgb = clean.expand(-1, 3, -1, -1).clamp(0, 1)
    # The tone curve stretches noise in the shadows, and squeezes it in the highlights.
    level = (rgb + uniform(rgb, 0.05, 0.4)) ** uniform(rgb, -0.9, 0.3)
    level = level * (1 - chance(rgb, 0.5) * (-rgb / uniform(rgb, 0.02, 0.15)).exp() * 0.7)
    noise = torch.randn_like(rgb) * level * uniform(rgb, 0.7, 1.4, 3)
    noise = torch.where(chance(rgb, 0.8), filters.demosaic(noise), noise)
    luma, chroma = filters.mix(noise, filters.OPPONENT).split([1, 2], 1)
    luma = torch.where(
        chance(rgb, 0.5), filters.filtered(luma, filters.random_response(rgb, 1)), luma
    )
    luma = filters.blur(luma, uniform(rgb, 0, 0.7))
    blotches = filters.blur(luma, log_uniform(rgb, 0.9, 3.5))
    luma = luma / rms(luma) + blotches / rms(blotches) * uniform(rgb, 0, 0.7) ** 2
    chroma = filters.blur(chroma, log_uniform(rgb, 0.6, 2)) + filters.blur(
        chroma, uniform(rgb, 2, 4)
    ) * log_uniform(rgb, 0.2, 10)
    chroma = chroma / rms(chroma) * log_uniform(rgb, 0.2, 1.3)
    noise = _reduced(torch.cat([luma, chroma], 1), rgb)
    noise = noise / rms(noise) * log_uniform(rgb, 1.8, 13) / 255
    scene = filters.mix(rgb, filters.OPPONENT)
    step = (rms(noise) * log_uniform(rgb, 0.3, 3.5)).clamp_max(12 / 255)
    # Programs often save a picture again at a quality of about 75, whatever its noise.
    step = torch.where(chance(rgb, 0.3), uniform(rgb, 8, 14) / 255, step)
    noise = torch.where(chance(rgb, 0.85), filters.compress(scene + noise, step) - scene, noise)
    noise = noise + (torch.rand_like(noise) - 0.5) / 255
    return filters.mix(noise, filters.OPPONENT.T)[:, : clean.shape[1]]


# For these, the noise of a sum of frames is the noise of one frame of the summed scene.
PHOTON_COUNTING = (counts, pulses)

# No recipe trains on the families below: they show how a model copes with unfamiliar noise.


def heavy_tailed(clean: Tensor) -> Tensor:
    """White Laplace noise."""
    return 0.05 * (torch.empty_like(clean).exponential_() - torch.empty_like(clean).exponential_())


def box_filtered(clean: Tensor) -> Tensor:
    """Noise that was summed over 2 x 3 pixels."""
    noise = torch.randn_like(clean)
    noise = noise + noise.roll(1, 2)
    return 0.03 * (noise + noise.roll(1, 3) + noise.roll(-1, 3))


def tomographic(clean: Tensor) -> Tensor:
    """The ramp-shaped spectrum that filtered back-projection gives."""
    response = torch.hypot(*filters.frequencies(clean)).sqrt()
    noise = filters.filtered(
        torch.randn_like(clean), response * filters.gaussian_response(clean, 0.7)
    )
    return 0.06 * noise / rms(noise)
