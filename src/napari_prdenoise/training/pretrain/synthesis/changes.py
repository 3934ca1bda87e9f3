"""All that can change along a movie or a z-stack.

A movie here is (n, group, channel, Y, X), where each group stands for the mean of a run of planes.
`timing` is (n, group, time), and holds the weights of those means over all of TIMES.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.models.networks.non_blind.gate import BLOCK_EDGES
from napari_prdenoise.training.pretrain.synthesis import filters
from napari_prdenoise.training.pretrain.synthesis.sampling import (
    chance,
    log_uniform,
    normal,
    scalar,
    uniform,
)

REACH = BLOCK_EDGES[-1] - 1
TIMES = torch.arange(-REACH, REACH + 1.0)


def _times(like: Tensor) -> Tensor:
    return TIMES.to(like.device)


def _waves(like: Tensor, count: int, scale: Tensor) -> Tensor:
    """Curves (n, time, count) whose sum is smooth over about `scale` planes, of unit variance."""
    speed, phase = normal(like, count) / scale, uniform(like, 0, 2 * math.pi, count)
    return (speed[..., 0].mT * _times(like)[:, None] + phase[..., 0].mT).cos() * (2 / count) ** 0.5


def _combine(curves: Tensor, pictures: Tensor) -> Tensor:
    """Sums pictures (n, k, ...) with the weights (n, group, k)."""
    return (curves @ pictures.flatten(2)).unflatten(2, pictures.shape[2:])


def _warp(movie: Tensor, flow: Tensor) -> Tensor:
    size = movie.shape[-1]
    index = torch.arange(size, device=movie.device) + 0.5
    places = flow + torch.stack(torch.meshgrid(index, index, indexing="xy"))
    grid = (2 * places / size - 1).flatten(0, 1).permute(0, 2, 3, 1)
    return F.grid_sample(movie.flatten(0, 1), grid, "bicubic", "reflection", False).view_as(movie)


def _jitter(timing: Tensor) -> Tensor:
    """What registration to whole pixels leaves of drift and jitter: (n, group, 2, 1, 1)."""
    error = torch.rand(len(timing), len(TIMES), 2, device=timing.device) - 0.5
    error += torch.randn_like(error) * (chance(timing, 0.3) * log_uniform(timing, 0.1, 2))[..., 0]
    return (timing @ error)[..., None, None]


def shake(movie: Tensor, timing: Tensor) -> Tensor:
    """Jitter, and at times a drift that was not followed."""
    speed = normal(movie, 2) * chance(movie, 0.25) * log_uniform(movie, 0.01, 4)
    drift = (timing @ _times(movie))[..., None, None, None] * speed[:, None]
    return _warp(movie, _jitter(timing) + drift)


def deform(movie: Tensor, timing: Tensor) -> Tensor:
    """Tissue that breathes and flows, all over or in parts."""
    fields = filters.smooth_field(movie, int(scalar(2, 7)), 12).unflatten(1, (6, 2))
    parts = torch.where(chance(movie, 0.7), 1, (5 * filters.smooth_field(movie, 4)).sigmoid())
    flow = _combine(timing @ _waves(movie, 6, log_uniform(movie, 3, 60)), fields)
    flow = flow * (parts * log_uniform(movie, 0.4, 8))[:, None]
    return _warp(movie, flow + _jitter(timing) * chance(movie, 0.4)[:, None])


def defocus(movie: Tensor, timing: Tensor) -> Tensor:
    """Two layers of a specimen, each sharpest and brightest at a depth of its own."""
    other = movie.roll(1, 0).rot90(1, (3, 4)) * uniform(movie, 0, 1)[:, None]
    step, total = log_uniform(movie, 0.02, 0.8), torch.zeros_like(movie)
    for layer in (movie, other):
        depth = uniform(movie, -1.3, 1.3) + step * (timing @ _times(movie))[..., None, None]
        relief = chance(movie, 0.7) * filters.smooth_field(movie, int(scalar(3, 14)))
        width = (uniform(movie, 0, 2) * depth.abs()).clamp_max(8)[:, :, None]
        total += filters.blur(layer, width) * (-((depth + relief) ** 2) / 4).exp()[:, :, None]
    return total / 1.3


def morph(movie: Tensor, timing: Tensor) -> Tensor:
    """A texture that comes and goes, or round bodies whose sections grow and shrink."""
    fields = filters.smooth_field(movie, int(movie.shape[-1] / scalar(1.6, 5) ** 2), 8)
    field = _combine(timing @ _waves(movie, 8, log_uniform(movie, 0.8, 25)), fields)
    bodies = (log_uniform(movie, 2, 10) * field).sigmoid() * uniform(movie, 0.3, 0.9)
    factor = (field * log_uniform(movie, 0.03, 0.5)).exp()[:, :, None]
    body = (bodies * factor[:, :, 0].sqrt())[:, :, None] * (0.6 + 0.4 * movie) + 0.05
    return torch.where(chance(movie, 0.3)[:, None], body, movie * factor)


def fire(movie: Tensor, timing: Tensor, cells: int = 32) -> Tensor:
    """Cells and processes whose brightness jumps and decays, as in calcium imaging."""
    size, times = movie.shape[-1], _times(movie)
    index = torch.arange(size, device=movie.device)
    y, x = (i - uniform(movie, 0, size, cells) for i in (index[:, None], index))
    angle, radius = uniform(movie, 0, math.pi, cells), log_uniform(movie, 2, 9)
    along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
    r = torch.hypot(along * uniform(movie, 0.7, 1.3, cells), across)
    ring = (2 * (radius - r)).sigmoid() - uniform(movie, 0, 0.8) * (radius - 2 * r).sigmoid()
    across = (across + uniform(movie, -0.02, 0.02, cells) * along**2) / uniform(movie, 0.6, 1.5)
    line = (-(across**2) / 2).exp() * (along.abs() < uniform(movie, 5, 40, cells)) * 0.6
    shapes = torch.where(chance(movie, 0.55, cells), ring, line) * uniform(movie, 0.3, 1, cells)
    shapes = shapes * (uniform(movie, 0, 1, cells) < uniform(movie, 0.15, 1.3))

    events = torch.rand(len(movie), len(times), cells, device=movie.device)
    events = (events < log_uniform(movie, 0.005, 0.08)[..., 0]) * (
        0.3 + 2 * torch.rand_like(events)
    )
    lag, decay = times[:, None] - times, log_uniform(movie, 1, 25)[:, 0]
    rise = 1 - (-(lag.relu() + 1) / log_uniform(movie, 0.2, 3)[:, 0]).exp()
    traces = ((lag >= 0) * rise * (-lag.relu() / decay).exp()) @ events
    traces = traces * log_uniform(movie, 0.3, 1.5)[..., 0] + uniform(movie, 0, 0.7)[..., 0]
    ground = movie * uniform(movie, 0.1, 1)[:, None]
    return ground + _combine(timing @ traces, shapes)[:, :, None] / 2


def particles(like: Tensor, timing: Tensor, most: int = 40) -> Tensor:
    """Spots of peak about 1 that diffuse, stream, and last for one plane, for some or for all."""
    size, times = like.shape[-1], _times(like)
    steps = torch.randn(len(like), 2, most, len(times), device=like.device).cumsum(3)
    tracks = (steps - steps[..., REACH, None]) * chance(like, 0.75) * log_uniform(like, 0.1, 3.5)
    speed = chance(like, 0.25) * log_uniform(like, 0.1, 4) * torch.randn_like(steps[..., :1])
    tracks = tracks + speed * times + size * torch.rand_like(speed)
    life = torch.where(chance(like, 0.6), 1000, log_uniform(like, 1, 7).floor() ** 2)[..., 0]
    birth = uniform(like, -1, 0, most)[..., 0] * (life - 1) + 3 * normal(like, most)[..., 0] ** 3
    alive = (times >= birth.round()) & (times < birth.round() + life)
    there = uniform(like, 0, 1, most) < log_uniform(like, 0.1, 1.3)
    heights = alive * (there * uniform(like, 0.7, 1.3, most))[..., 0]

    width, index = 0.6 * 4.5 ** (uniform(like, 0, 1) ** 1.4), torch.arange(size, device=like.device)
    down, across = (
        (-0.5 * ((index - track.mT[..., None]) / width) ** 2).exp() for track in tracks.unbind(1)
    )
    return _combine(timing, (down * heights.mT[..., None]).mT @ across)[:, :, None]


def bleach(movie: Tensor, timing: Tensor) -> Tensor:
    """Fading, and a lamp that flickers."""
    flicker = chance(movie, 0.6) * log_uniform(movie, 0.01, 0.2) * normal(movie, len(TIMES))
    fading = chance(movie, 0.6) * log_uniform(movie, 0.002, 0.1) * _times(movie)[:, None, None]
    gain = (flicker - fading.clamp(-1.5, 3)).exp()
    return movie * _combine(timing, gain)[:, :, None]


def cut(movie: Tensor, timing: Tensor) -> Tensor:
    """Another scene from some plane on."""
    after = _times(movie)[:, None, None] > log_uniform(movie, 1, REACH) - 0.5
    return movie.lerp(movie.roll(1, 0).flip(3), _combine(timing, after.float())[:, :, None])


def unrelated(movie: Tensor, timing: Tensor) -> Tensor:
    """Other scenes, or other views of one scene, which are harder to tell apart."""
    others = [plane.roll(i, 0).rot90(i, (2, 3)) for i, plane in enumerate(movie.unbind(1))]
    views = [plane.roll((5 * i, 13 * i), (2, 3)) for i, plane in enumerate(movie.unbind(1))]
    return torch.where(chance(movie, 0.6)[:, None], torch.stack(others, 1), torch.stack(views, 1))
