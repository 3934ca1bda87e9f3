"""A colour camera's chain, step by step from the sensor's photons to the JPEG."""

import torch
from torch import Tensor

from napari_prdenoise.training.pretrain.synthesis import filters
from napari_prdenoise.training.pretrain.synthesis.sampling import chance, log_uniform, rms, uniform

# The tone curve is a power of the light plus this much, which keeps its slope finite at black.
TOE = 0.006


def _colour_matrix(like: Tensor) -> Tensor:
    """(n, 3, 3), from a sensor's overlapping colours to sRGB. Its rows sum to 1."""
    usual = like.new_tensor([[0, 0.85, 0.15], [0.25, 0, 0.5], [0.05, 0.8, 0]])
    taken = usual * uniform(like, 0.2, 0.9)[:, 0] * uniform(like, 0.6, 1.4, 9).view(-1, 3, 3)
    return torch.diag_embed(1 + taken.sum(2)) - taken


def developed(clean: Tensor) -> Tensor:
    """Noise that follows the scene as a real camera's does, in each colour and at each edge.

    The crop stands for the picture that the camera would make of endless light.
    """
    rgb, gamma = clean.expand(-1, 3, -1, -1).clamp(0, 1), uniform(clean, 1.8, 2.6)
    black = TOE ** (1 / gamma)
    light = (black + rgb * (1 - black)) ** gamma
    matrix = _colour_matrix(rgb)
    raw = torch.einsum("noc,nchw->nohw", torch.linalg.inv(matrix), light - TOE).relu()
    # White balance amplifies the red and the blue, and their noise with them.
    gains = 1 + uniform(rgb, 0.2, 1.7, 3) * rgb.new_tensor([1, 0, 1])[:, None, None]
    variance = gains * raw + gains**2 * log_uniform(rgb, 0.001, 0.03)
    noise = filters.demosaic(torch.randn_like(rgb) * variance.sqrt())
    noise = torch.einsum("noc,nchw->nohw", matrix, noise)
    slope = light ** (1 / gamma - 1) / (1 + (chance(rgb, 0.6) * rgb * uniform(rgb, 0, 1.5)) ** 4)
    slope = slope * (1 - chance(rgb, 0.5) * (-rgb / uniform(rgb, 0.02, 0.15)).exp() * 0.7)
    luma, chroma = filters.mix(noise * slope, filters.OPPONENT).split([1, 2], 1)

    # Noise reduction smooths the colours, and drops small steps of brightness but not edges.
    chroma = chroma.lerp(
        filters.blur(chroma, log_uniform(rgb, 0.8, 4)), uniform(rgb, 0.6, 1.2) ** 0.5 / 1.1
    )
    unit = log_uniform(rgb, 2.5, 14) / 255 / rms(torch.cat([luma, chroma], 1))
    luma, chroma, scene = luma * unit, chroma * unit, filters.mix(rgb, filters.OPPONENT)
    width = uniform(rgb, 0.7, 1.8)
    fine, edges = (x - filters.blur(x, width) for x in (luma, scene[:, :1]))
    power = filters.blur((fine + edges).square(), uniform(rgb, 0.3, 2)).relu()
    threshold = (chance(rgb, 0.7) * uniform(rgb, 0, 1.8) * rms(fine)) ** 2
    luma = luma - fine * threshold / (power + threshold + 1e-12)
    luma = luma + chance(rgb, 0.7) * uniform(rgb, 0, 1) * (luma - filters.blur(luma, width))

    # A camera saves at a quality of 90 to 98.
    stored = filters.compress(scene + torch.cat([luma, chroma], 1), log_uniform(rgb, 1, 5) / 255)
    noise = filters.mix(stored - scene, filters.OPPONENT.T)
    return (noise + (torch.rand_like(noise) - 0.5) / 255)[:, : clean.shape[1]]
