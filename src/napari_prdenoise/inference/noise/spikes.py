"""Finds hot and dead pixels, cosmic rays, and salt and pepper.

What tells them from small bright objects is that they did not pass through the optics. A spot of
sigma 0.6 pixels lights each pixel beside its peak to at least 6 % of its height, and those four to
25 % on average. A spike lights none. Heights here are over the median of a ring 2 to 3 pixels away.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.inference.invalid import anywhere
from napari_prdenoise.models.networks.non_blind.noise_model import NoiseModel

# Gaussian noise passes this many sigmas in one of ten million pixels. The network removes lower
# spikes as noise.
HEIGHT, FEWEST_PIXELS = 5.5, 2500
# Among texture, a spike must also be this many times as high as the texture is rough from pixel to
# pixel, and as it varies over 7 x 7 pixels.
ROUGHNESS, SPREAD = 10, 6
# Among lopsided noise, it must be this many times as high as nine tenths of the pixels there.
LOPSIDED = 12
# However little noise there is, it must reach this share of the plane's range: among sparse counts,
# and elsewhere. Steps of one or two gray levels are no spikes.
LOWEST = 0.5, 0.005
# A cluster is this many sigmas high, has at most this many pixels, and lies within this radius.
SHEER, LARGEST_CLUSTER, RADIUS = 30, 8, 6
SIDES = np.array([[-1, 1, 0, 0], [0, 0, -1, 1]])
CORNERS = np.array([[-2, -2, 2, 2], [-2, 2, -2, 2]])


def row_quantile(values: Tensor, share: float = 0.5) -> Tensor:
    """Of each row, leaving out NaN. By default the median."""
    ordered = values.flatten(1).sort().values
    last = (ordered.isfinite().sum(1, keepdim=True) - 1).clamp_min(0)
    return ordered.gather(1, (share * last.double()).long())[:, 0]


def _around(padded: Tensor, places: Tensor, offsets: np.ndarray) -> Tensor:
    """The pixels at `offsets` (2, ...) from each place, in planes that are padded by RADIUS.

    Around a pit they are negated, so that every suspect is a peak.
    """
    (height, width), (plane, row, column, sign) = padded.shape[1:], places
    centres = (plane * height + row + RADIUS) * width + column + RADIUS
    down, across = torch.from_numpy(offsets).to(padded.device)
    steps = down * width + across
    values = padded.take(centres[:, None] + steps.flatten()) * sign[:, None]
    return values.unflatten(1, steps.shape)


def _square(radius: int) -> np.ndarray:
    return np.mgrid[-radius : radius + 1, -radius : radius + 1]


def _least_sigmas(model: NoiseModel, level: Tensor) -> Tensor:
    """A bound under the noise at each `level` (n, Y, X), which is quicker than the curve itself.

    Its variance is the steepest line that starts from zero at the first knot and passes under all.
    """
    knots, variances = model.knots[:, 0], model.variances[:, 0]
    slope = (variances / (knots - knots[:, :1] + 1e-6)).amin(1)
    slope, start, least = (x[:, None, None] for x in (slope, knots[:, 0], variances.amin(1)))
    return ((level.minimum(knots[:, -1:, None]) - start) * slope).maximum(least).sqrt_()


def _suspects(padded: Tensor, model: NoiseModel, limits: Tensor) -> Tensor:
    """Peaks and pits that have a cliff on two sides: (plane, row, column, sign)."""
    inner, before, after = (np.s_[RADIUS + i : -RADIUS + i] for i in (0, -1, 1))
    x, pairs = padded[:, inner, inner], []
    for missing, pick in ((torch.inf, torch.minimum), (-torch.inf, torch.maximum)):
        y = padded.nan_to_num(missing)
        pairs.append(
            (
                pick(y[:, before, inner], y[:, after, inner]),
                pick(y[:, inner, before], y[:, inner, after]),
            )
        )
    lows, highs = pairs
    a, b = torch.maximum(*lows), torch.minimum(*highs)
    lower = a.minimum(b)
    # Steps that are lost in float32's rounding are no cliffs.
    least = _least_sigmas(model, lower).mul_(0.7 * limits[:, None, None]).clamp_min_(1e-4)
    peaks = x >= torch.maximum(*highs).maximum(lower.add_(least))
    pits = x <= torch.minimum(*lows).minimum(a.maximum(b).sub_(least))
    places = (peaks | pits).nonzero().T
    return torch.cat([places, 2 * peaks[tuple(places)][None] - 1])


def _second_lowest(sides: Tensor) -> Tensor:
    """Of sorted rows of four. One that is missing, as at the image's edge, counts as low."""
    return torch.where(sides.isnan().sum(1) == 1, sides[:, 0], sides[:, 1])


def _sigmas(model: NoiseModel, places: Tensor, level: Tensor) -> Tensor:
    """The noise at each place's `level`, which for a pit was negated."""
    if len(model.knots) > 1:
        model = NoiseModel(*(field[places[0]] for field in model))
    return model.variance_at((level * places[3])[:, None, None, None]).sqrt().flatten()


def _steep(padded: Tensor, suspects: Tensor, model: NoiseModel, limits: Tensor) -> Tensor:
    """The suspects that are not plainly noise, a slope or a spot, which eight pixels can show."""
    sides = _around(padded, suspects, SIDES)
    # The lower of the two pairs' upper pixels is one of the middle two. It spares most a sort.
    level = torch.fmin(sides[:, 0].fmax(sides[:, 1]), sides[:, 2].fmax(sides[:, 3]))
    lowest = torch.fmin(sides[:, 0].fmin(sides[:, 1]), sides[:, 2].fmin(sides[:, 3]))
    own = _around(padded, suspects, _square(0)).flatten()
    high = ~(own - lowest < 0.7 * limits[suspects[0]] * _sigmas(model, suspects, level))
    suspects, own, sides = suspects[:, high], own[high], sides[high].sort().values
    corners = _around(padded, suspects, CORNERS).sort().values
    uneven = torch.fmax(_second_lowest(sides) - corners[:, 2], corners[:, 2] - corners[:, 1])
    return suspects[:, ~(uneven > (own - _second_lowest(sides)) / 3)]


def _texture(near: Tensor, sigmas: Tensor) -> Tensor:
    """How high a spike must be to stand clear of windows (n, 7, 7) whose ground is 0."""
    # For white noise, the median size is 0.675 sigma for pixels, and 0.75 for their curvature.
    spread = row_quantile(near.abs()) / 0.675
    # Noise that is lopsided, or of which too little is seen, may have a long tail.
    below, above, usual = -row_quantile(near, 0.1), row_quantile(near, 0.9), sigmas.maximum(spread)
    tail = torch.where(above > 2.5 * below, LOPSIDED * above.minimum(8 * usual), 0)
    tail = torch.where(near.isfinite().sum((1, 2)) < 25, 60 * usual, tail)
    near = near.clamp(-4 * spread[:, None, None], 4 * spread[:, None, None])  # Hides the spike.
    beside = near[:, :-2, 1:-1] + near[:, 2:, 1:-1] + near[:, 1:-1, :-2] + near[:, 1:-1, 2:]
    rough = row_quantile((near[:, 1:-1, 1:-1] - beside / 4).abs()).nan_to_num() / 0.75
    rough, spread = ((x**2 - 2 * sigmas**2).relu().sqrt() for x in (rough, spread))
    # At an edge of the image, half of a grain looks like a cluster.
    doubt = torch.where(near[:, 2:5, 2:5].isnan().flatten(1).any(1), 3, 1)
    return tail.maximum(doubt * (ROUGHNESS * rough).maximum(SPREAD * spread))


def _clusters(excess: Tensor, least: Tensor) -> Tensor:
    """In each window, the pixels over `least` that are connected to the middle one.

    One that is larger than LARGEST_CLUSTER comes out larger than that, but maybe not whole.
    """
    high = (excess > least[:, None, None]).float()
    members = F.pad(torch.ones_like(high[:, :1, :1]), (RADIUS,) * 4)
    for _ in range(LARGEST_CLUSTER):
        members = F.max_pool2d(members[:, None], 3, 1, 1)[:, 0] * high
    return members > 0


def find_spikes(planes: Tensor, model: NoiseModel, sparse: Tensor) -> tuple[Tensor, Tensor]:
    """Where the spikes are in float32 planes (n, Y, X) that span about 1, and what to put there.

    The places are (3, spike). NaN is a missing pixel. `model` has one channel for each plane, and
    `sparse` says which planes are counts on an even ground.
    """
    # Sparse counts are spikes that belong. The largest are about 4 * sqrt(kurtosis) sigmas high.
    # Where they are all that there is to see, they get a wide margin.
    limits = (HEIGHT + 4 * (model.kurtosis[:, 0] - 3.15).relu().sqrt()) * torch.where(sparse, 4, 1)
    # A tiny image holds too little of the noise to show its tails.
    limits *= 4 if planes[0].numel() < FEWEST_PIXELS else 1
    padded = F.pad(planes, (RADIUS,) * 4, value=torch.nan)
    suspects = _steep(padded, _suspects(padded, model, limits), model, limits)

    ground = row_quantile(_around(padded, suspects, _square(3)[:, np.abs(_square(3)).max(0) > 1]))
    near = _around(padded, suspects, _square(3)) - ground[:, None, None]
    height, sides = near[:, 3, 3], _around(padded, suspects, SIDES).sort().values - ground[:, None]
    sigmas = _sigmas(model, suspects, ground)
    # The glow of one pixel, or on three sides of a pair, must be well under a spot's even with the
    # noise in it. The lowest three of four noisy pixels average 0.35 sigma under their level.
    lone = sides.mean(1) < (0.1 * height).minimum(0.25 * height - 1.6 * sigmas)
    glow = sides[:, :3].mean(1) + 0.35 * sigmas
    lone |= glow < (0.08 * height).minimum(0.17 * height - 2.5 * sigmas)
    sheer = (_second_lowest(sides) + sigmas < 0.04 * height) & (height > SHEER * sigmas)
    least = (limits[suspects[0]] * sigmas).maximum(torch.where(sparse, *LOWEST)[suspects[0]])
    clear = (height > least) & (lone | sheer)
    kept = clear.nonzero()[:, 0]
    if anywhere(clear):
        clear = height[kept] > _texture(near[kept], sigmas[kept])
        kept = kept[clear]
    suspects, ground, height = suspects[:, kept], ground[kept], height[kept]
    if not anywhere(clear):
        return suspects[:3], ground

    windows = _around(padded, suspects, _square(RADIUS)) - ground[:, None, None]
    members = _clusters(windows, (4 * sigmas[kept]).clamp(0.05 * height, 0.35 * height))
    sizes = members.sum((1, 2))
    enclosed = members[:, 1:-1, 1:-1].sum((1, 2)) == sizes
    small = sizes <= torch.where(sheer[kept], LARGEST_CLUSTER, 3)
    which, rows, columns = (members & (enclosed & small)[:, None, None]).nonzero().T
    plane, row, column, sign = suspects[:, which]
    found = torch.stack([plane, row + rows - RADIUS, column + columns - RADIUS, sign**2])
    padded[plane, found[1] + RADIUS, found[2] + RADIUS] = torch.nan
    values = row_quantile(_around(padded, found, _square(1)))
    return found[:3], torch.where(values.isnan(), sign * ground[which], values)
