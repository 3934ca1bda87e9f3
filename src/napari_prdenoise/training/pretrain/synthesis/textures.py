"""Made-up scenes that look like noise and are not: dense spots, grains and fine texture.

Each returns `count` clean crops in about 0..1, as the methods of `Scenes` do.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.training.pretrain.synthesis import filters
from napari_prdenoise.training.pretrain.synthesis.sampling import (
    chance,
    log_uniform,
    rms,
    scalar,
    uniform,
)
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes


def _unit(x: Tensor) -> Tensor:
    x = x - x.mean((2, 3), keepdim=True)
    return x / rms(x)


def _coloured(x: Tensor, channels: int) -> Tensor:
    """One pattern in a tint, at times with a share of others in each channel."""
    if channels == 1:
        return x
    others = torch.cat([x.roll(17, 2).flip(3), x.roll(29, 3).flip(2), x.mT.roll(11, 2)], 1)
    tint = 1 - chance(x, 0.7) * uniform(x, 0, 0.8, 3)
    return x.lerp(others, chance(x, 0.25) * uniform(x, 0, 0.7)) * tint


def _imaged(points: Tensor, width: Tensor) -> Tensor:
    """Points as Gaussian spots of peak 1, on the pixels' centres or between them."""
    size, image = points.shape[-1], torch.zeros_like(points)
    index = torch.fft.fftfreq(size, 1 / size, device=points.device)
    between, halves = chance(points, 0.6), torch.rand_like(points) < 0.5
    for part in (points * halves, points * ~halves):
        y, x = (i - between * uniform(points, -0.5, 0.5) for i in (index[:, None], index))
        spot = (-(y**2 + x**2) / (2 * width**2)).exp()
        image += filters.filtered(part, torch.fft.rfft2(spot))
    return image.clamp_min(0)


def _spots(like: Tensor) -> Tensor:
    points = torch.rand_like(like) < log_uniform(like, 0.001, 0.12)
    even, wide = 1 - uniform(like, 0, 1) * torch.rand_like(like), torch.randn_like(like).exp()
    heights = torch.where(chance(like, 0.7), even, wide ** uniform(like, 0.2, 1))
    return _imaged(points * heights, 0.6 * 5 ** (uniform(like, 0, 1) ** 1.4))


def _grains(like: Tensor) -> Tensor:
    """Evenly packed dots, or the cells and worms that a band of frequencies makes."""
    gap = log_uniform(like, 2.3, 9)
    radius = torch.hypot(*filters.frequencies(like)) * gap / (2 * math.pi)
    ring = (-(((radius - 1) / uniform(like, 0.15, 0.7)) ** 2)).exp()
    field = _unit(filters.filtered(torch.randn_like(like), ring))
    heights = 1 + uniform(like, 0, 1.6) * (torch.rand_like(like) - 0.5)
    peaks = (field == F.max_pool2d(field, 3, 1, 1)) * heights
    dots = _imaged(peaks, (gap * uniform(like, 0.18, 0.42)).clamp_min(0.45))
    cells = (uniform(like, 0.5, 3) * (field - uniform(like, -1, 1))).sigmoid()
    return _unit(torch.where(chance(like, 0.75), dots, cells)) * (1 - 2 * chance(like, 0.25).int())


def _texture(like: Tensor) -> Tensor:
    """Random fields. Those with a Gaussian histogram are coarser than any detector's noise."""
    fy, fx = filters.frequencies(like)
    skew = chance(like, 0.35) * uniform(like, 0.3, 0.9)
    narrow = torch.where(skew > 0, 0.7, 0.88) * 4.5 ** (uniform(like, 0, 1) ** 1.8)
    wide, angle = narrow * (1 + chance(like, 0.25) * uniform(like, 0, 3)), uniform(like, 0, 4)
    along, across = fx * angle.cos() + fy * angle.sin(), fy * angle.cos() - fx * angle.sin()
    response = (-0.5 * ((along * wide) ** 2 + (across * narrow) ** 2)).exp()
    response = response / (torch.hypot(fy, fx) + 0.1) ** (chance(like, 0.25) * uniform(like, 0, 1))
    field = _unit(filters.filtered(torch.randn_like(like), response))
    return _unit(torch.where(skew > 0, (skew * field).exp(), field))


def _canvas(scenes: Scenes, count: int, size: int) -> Tensor:
    return scenes.photo(count, 1).new_zeros(count, 1, size, size)


def dense_spots(scenes: Scenes, count: int, size: int) -> Tensor:
    """From scattered puncta to so many that they merge, on a dark ground or on a specimen."""
    x = _spots(_canvas(scenes, count, size))
    x = _coloured(x / x.amax((2, 3), keepdim=True).clamp_min(1e-3), scenes.channels)
    ground = scenes.microscopy(count, size)
    return x * torch.where(chance(x, 0.25), ground, 1) + chance(x, 0.3) * uniform(x, 0, 1) * ground


def beads(scenes: Scenes, count: int, size: int) -> Tensor:
    """A few spots that are thousands of times as bright as the rest."""
    like = _canvas(scenes, count, size)
    points = (torch.rand_like(like) < log_uniform(like, 4e-5, 8e-4)) * torch.rand_like(like) ** 2
    x = _coloured(_imaged(points, log_uniform(like, 0.6, 4)), scenes.channels)
    return x + scenes.microscopy(count, size) * chance(x, 0.6) * log_uniform(x, 1e-4, 0.05)


def grains(scenes: Scenes, count: int, size: int) -> Tensor:
    """Grains that fill the field."""
    return (0.5 + 0.15 * _coloured(_grains(_canvas(scenes, count, size)), scenes.channels)).relu()


def texture(scenes: Scenes, count: int, size: int) -> Tensor:
    """Random texture that fills the field."""
    return (0.5 + 0.15 * _coloured(_texture(_canvas(scenes, count, size)), scenes.channels)).relu()


def textured(scenes: Scenes, count: int, size: int) -> Tensor:
    """A specimen of which parts are covered in grains or texture, at times too fine to resolve."""
    like = _canvas(scenes, count, size)
    pattern = torch.where(chance(like, 0.6), _grains(like), _texture(like))
    # Taking every other pixel, as thumbnails do, aliases the pattern until it is nearly white.
    aliased = torch.cat([pattern[..., ::2, ::2], pattern.flip(3).mT[..., 1::2, ::2]], 2)
    pattern = torch.where(chance(like, 0.3), torch.cat([aliased, aliased.flip(2)], 3), pattern)
    pick = chance(like, 0.5)
    base = torch.where(pick, scenes.soft_photo(count, size), scenes.microscopy(count, size))
    patches = filters.smooth_field(like, int(scalar(4, size / 6)))
    cover = (uniform(like, 1.5, 6) * (patches + uniform(like, -0.3, 1.4))).sigmoid()
    strength = log_uniform(like, 0.02, 0.2) * torch.where(chance(like, 0.5), 0.2 + base, 0.7)
    return (0.2 + 0.7 * base + strength * cover * _coloured(pattern, scenes.channels)).relu()


def patchwork(scenes: Scenes, count: int, size: int) -> Tensor:
    """Smooth regions beside ones as fine as noise, like sky beside grass.

    Only the smooth ones show how much noise there is. The others have a brightness of their own, so
    they are easily taken for noise that depends on intensity.
    """
    like, photo = _canvas(scenes, count, size), scenes.soft_photo(count, size)
    field = filters.smooth_field(like, int(scalar(2, 6))) + 3 * (photo.mean(1, keepdim=True) - 0.4)
    cover = (log_uniform(like, 8, 80) * (_unit(field) + uniform(like, -1, 0.9))).sigmoid()
    fine = _unit(filters.filtered(torch.randn_like(like), filters.random_response(like)))
    fine = fine * (uniform(like, 0, 0.5) * _unit(filters.blur(torch.randn_like(like), 2))).exp()
    shading = (uniform(like, 0, 0.3) * filters.smooth_field(like, 4)).exp()
    fine = _coloured(fine * shading * log_uniform(like, 0.015, 0.12), scenes.channels)
    ground = uniform(like, 0.25, 0.8, scenes.channels) + uniform(like, 0, 0.3) * (photo - 0.4)
    return photo.lerp(ground + fine, cover).relu()


def layers(scenes: Scenes, count: int, size: int) -> Tensor:
    """A section through layered tissue, such as skin or a retina, with dark ground beside it."""
    like = _canvas(scenes, count, size)
    depth = torch.arange(size, device=like.device)[:, None] + 0 * like
    depth = depth + uniform(like, -0.4, 0.4) * depth.mT + 3 * filters.smooth_field(like, 3)
    edges = (depth - uniform(like, 0, size, 8)) / log_uniform(like, 0.5, 6, 8)
    steps = uniform(like, -0.3, 0.3, 8) * chance(like, 0.7, 8)
    tissue = uniform(like, 0.2, 0.5) + (edges.sigmoid() * steps).sum(1, keepdim=True)
    tissue = tissue + uniform(like, 0, 0.6) ** 2 * scenes.microscopy(count, size)
    surface = (depth - uniform(like, -size, 0.7 * size)) / log_uniform(like, 0.5, 2)
    return tissue.abs() * surface.sigmoid()


def enlarged(scenes: Scenes, count: int, size: int) -> Tensor:
    """Noisy images that were enlarged until their noise cannot be told from a specimen."""
    x = scenes.microscopy(count, size)
    x = x + torch.randn_like(x) * log_uniform(x, 0.01, 0.2)
    blocks = F.interpolate(x[..., : size // 2, : size // 2], scale_factor=int(scalar(3, 6)))
    smooth = filters.enlarge(x, scalar(2.9, 5), (size, size))
    return torch.where(chance(x, 0.3), blocks[..., :size, :size], smooth)


def graphics(scenes: Scenes, count: int, size: int) -> Tensor:
    """Text on flat or gently shaded fields."""
    ground = scenes.background(count, size)
    return ground.lerp(uniform(ground, 0, 1, scenes.channels), scenes.text.crops(count, size))
