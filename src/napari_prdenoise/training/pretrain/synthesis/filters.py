"""What optics, sensors and codecs do to a batch of crops."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.models.networks.non_blind.noise_model import opponent
from napari_prdenoise.training.pretrain.synthesis.sampling import (
    chance,
    log_uniform,
    scalar,
    uniform,
)

# An orthonormal basis: brightness, red against blue, green against magenta.
OPPONENT = opponent(torch.eye(3)).T


def mix(x: Tensor, matrix: Tensor) -> Tensor:
    """Multiply each pixel's colours by a matrix."""
    return torch.einsum("oc,nchw->nohw", matrix.to(x.device), x)


def frequencies(x: Tensor) -> tuple[Tensor, Tensor]:
    """Vertical and horizontal angular frequencies, laid out as `rfft2` has them."""
    fy = torch.fft.fftfreq(x.shape[-2], device=x.device)[:, None]
    return 2 * math.pi * fy, 2 * math.pi * torch.fft.rfftfreq(x.shape[-1], device=x.device)


def filtered(x: Tensor, response: Tensor) -> Tensor:
    """Apply a frequency response, laid out as `frequencies` has it."""
    return torch.fft.irfft2(torch.fft.rfft2(x) * response, x.shape[-2:])


def gaussian_response(x: Tensor, sigma: Tensor | float) -> Tensor:
    """The frequency response of a Gaussian blur."""
    fy, fx = frequencies(x)
    return (-0.5 * sigma**2 * (fy**2 + fx**2)).exp()


def blur(x: Tensor, sigma: Tensor | float) -> Tensor:
    """Gaussian blur that wraps around, so it suits noise better than scenes."""
    return filtered(x, gaussian_response(x, sigma))


def smooth_field(like: Tensor, side: int, channels: int = 1) -> Tensor:
    """Values of about unit size, interpolated from `side` x `side` random ones."""
    coarse = torch.randn(len(like), channels, side, side, device=like.device)
    return F.interpolate(coarse, like.shape[-2:], mode="bicubic")


def random_response(x: Tensor, widest: float = 0.78) -> Tensor:
    """A smooth, often anisotropic frequency response of unit power, up to a blur of `widest`."""
    fy, fx = frequencies(x)
    wide = uniform(x, 0.25, widest)
    narrow = wide * torch.where(chance(x, 0.55), 1, uniform(x, 0, 1))
    angle = torch.where(chance(x, 0.7), chance(x, 0.5) * math.pi / 2, uniform(x, 0, math.pi))
    along = (fx * angle.cos() + fy * angle.sin()) * wide
    across = (fy * angle.cos() - fx * angle.sin()) * narrow
    response = (-0.5 * (along**2 + across**2) ** uniform(x, 0.7, 1.4)).exp()
    response = response + chance(x, 0.6) * log_uniform(x, 0.02, 0.6)
    sharpen = chance(x, 0.25) * uniform(x, 0, 0.9)
    response = response * (1 - sharpen * gaussian_response(x, uniform(x, 0.7, 2.5)))
    ripple = sum(
        uniform(x, -0.3, 0.3) * (i * fy + j * fx).cos() for i, j in [(0, 1), (1, 0), (0, 2), (2, 0)]
    )
    response = response * (chance(x, 0.4) * ripple).exp()
    return response / response.square().mean((2, 3), keepdim=True).sqrt()


def demosaic(raw: Tensor) -> Tensor:
    """Sample RGB crops through a Bayer filter, and interpolate the colours that it hides."""
    height, width = raw.shape[-2:]
    rows = (torch.arange(height, device=raw.device)[:, None] + chance(raw, 0.5)) % 2
    columns = (torch.arange(width, device=raw.device) + chance(raw, 0.5)) % 2
    sites = torch.cat([rows + columns == 0, rows + columns == 1, rows + columns == 2], 1)
    fy, fx = frequencies(raw)
    square, cross = (1 + fy.cos()) * (1 + fx.cos()), 1 + (fy.cos() + fx.cos()) / 2
    tent = torch.stack([square, cross, square])
    plain = filtered(raw * sites, tent)
    # Better cameras add the detail of the colour that was measured to the other two.
    measured = (raw * sites).sum(1, keepdim=True)
    detail = filtered(measured, 1 - (fy.mul(2).cos() + fx.mul(2).cos()) / 2)
    better = plain + ~sites * detail * chance(raw, 0.5) * uniform(raw, 0.2, 0.7)
    # The simplest take each colour from the 2 x 2 pixels at hand.
    nearest = raw * sites
    nearest = nearest + nearest.roll(1, 2)
    nearest = nearest + nearest.roll(1, 3)
    nearest[:, 1] /= 2
    return torch.where(chance(raw, 0.12), nearest, better)


def enlarge(x: Tensor, factor: float, size: tuple[int, ...]) -> Tensor:
    """The top left `size` of crops that were interpolated up by `factor`."""
    mode = "bicubic" if scalar(0, 1) < 0.7 else "bilinear"
    x = x[..., : math.ceil(size[0] / factor) + 1, : math.ceil(size[1] / factor) + 1]
    return F.interpolate(x, scale_factor=factor, mode=mode)[..., : size[0], : size[1]]


def _quantise_cosines(x: Tensor, step: Tensor, knee: float) -> Tensor:
    """The step doubles where the two frequencies add up to `knee`, and grows up to a limit."""
    index = torch.arange(8, device=x.device)
    basis = F.normalize((math.pi * index[:, None] * (index + 0.5) / 8).cos(), dim=1)
    blocks = x.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)
    steps = step[..., None, None] * (1 + ((index[:, None] + index) / knee) ** 2).clamp_max(8)
    blocks = basis.T @ ((basis @ blocks @ basis.T / steps).round() * steps) @ basis
    return blocks.transpose(3, 4).reshape(x.shape)


def compress(x: Tensor, step: Tensor) -> Tensor:
    """JPEG's losses, for brightness and two colour channels with sides that divide by 16."""
    shift = int(scalar(0, 16)), int(scalar(0, 16))
    luma, chroma = x.roll(shift, (2, 3)).split([1, 2], 1)
    factor = (1, 1) if (pick := scalar(0, 1)) < 0.2 else (1, 2) if pick < 0.45 else (2, 2)
    chroma = _quantise_cosines(
        F.avg_pool2d(chroma, factor), step * scalar(0.7, 1.3), scalar(1.8, 3.6)
    )
    chroma = F.interpolate(chroma, x.shape[-2:], mode="bilinear")
    return torch.cat([_quantise_cosines(luma, step, scalar(3, 4.5)), chroma], 1).roll(
        (-shift[0], -shift[1]), (2, 3)
    )
