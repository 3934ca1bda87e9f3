"""Finds hot and dead pixels, cosmic rays, and salt and pepper.

What tells them from small bright objects is that they did not pass through the optics. A spot of
sigma 0.6 pixels lights each pixel beside its peak to at least 6 % of its height, and those four to
25 % on average. A spike lights none. Heights here are over the median of a ring 2 to 3 pixels away.
"""

import math

import numpy as np
import torch
from scipy import ndimage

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


def row_quantile(values: np.ndarray, share: float = 0.5) -> np.ndarray:
    """Of each row, leaving out NaN. By default the median."""
    ordered = np.sort(values.reshape(len(values), math.prod(values.shape[1:])))
    last = np.maximum((ordered == ordered).sum(1) - 1, 0)
    return ordered[np.arange(len(values)), (share * last).astype(int)]


def _around(padded: np.ndarray, places: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The pixels at `offsets` (2, ...) from each place, in planes that are padded by RADIUS.

    Around a pit they are negated, so that every suspect is a peak.
    """
    (height, width), (plane, row, column, sign) = padded.shape[1:], places
    centres = (plane * height + row + RADIUS) * width + column + RADIUS
    values = padded.ravel()[np.add.outer(centres, offsets[0] * width + offsets[1])]
    return (values.T * sign.astype(np.float32)).T


def _square(radius: int) -> np.ndarray:
    return np.mgrid[-radius : radius + 1, -radius : radius + 1]


def _suspects(padded: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Peaks and pits with a cliff of over `least` on two sides: (plane, row, column, sign)."""
    inner, before, after = (np.s_[RADIUS + i : -RADIUS + i] for i in (0, -1, 1))
    x, up, down = padded[:, inner, inner], padded[:, before, inner], padded[:, after, inner]
    left, right = padded[:, inner, before], padded[:, inner, after]
    lows, highs = (
        (np.fmin(up, down), np.fmin(left, right)),
        (np.fmax(up, down), np.fmax(left, right)),
    )
    a, b = np.fmax(*lows), np.fmin(*highs)
    peaks = (x >= np.fmax(*highs)) & (x - np.fmin(a, b) > least)
    pits = (x <= np.fmin(*lows)) & (np.fmax(a, b) - x > least)
    found = np.flatnonzero(peaks | pits)
    return np.stack([*np.unravel_index(found, x.shape), np.where(peaks.ravel()[found], 1, -1)])


def _second_lowest(sides: np.ndarray) -> np.ndarray:
    """Of sorted rows of four. One that is missing, as at the image's edge, counts as low."""
    return np.where(np.isnan(sides).sum(1) == 1, sides[:, 0], sides[:, 1])


def _steep(padded: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """The suspects that are not plainly on a slope or a spot, which eight pixels can show."""
    sides, corners = (np.sort(_around(padded, suspects, offsets)) for offsets in (SIDES, CORNERS))
    cliff = _around(padded, suspects, _square(0)).ravel() - _second_lowest(sides)
    uneven = np.fmax(_second_lowest(sides) - corners[:, 2], corners[:, 2] - corners[:, 1])
    return suspects[:, ~(uneven > cliff / 3)]


def _sigmas(model: NoiseModel, planes: np.ndarray, intensity: np.ndarray) -> np.ndarray:
    each = NoiseModel(*(field[torch.from_numpy(planes)] for field in model))
    return each.variance_at(torch.from_numpy(intensity).view(-1, 1, 1, 1)).sqrt().numpy().ravel()


def _texture(near: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """How high a spike must be to stand clear of windows (n, 7, 7) whose ground is 0."""
    # For white noise, the median size is 0.675 sigma for pixels, and 0.75 for their curvature.
    spread = row_quantile(np.abs(near)) / 0.675
    # Noise that is lopsided, or of which too little is seen, may have a long tail.
    below, above = -row_quantile(near, 0.1), row_quantile(near, 0.9)
    tail = np.where(
        above > 2.5 * below, LOPSIDED * np.minimum(above, 8 * np.maximum(sigmas, spread)), 0
    )
    tail = np.where(np.isfinite(near).sum((1, 2)) < 25, 60 * np.maximum(sigmas, spread), tail)
    near = near.clip(-4 * spread[:, None, None], 4 * spread[:, None, None])  # Leaves out the spike.
    beside = near[:, :-2, 1:-1] + near[:, 2:, 1:-1] + near[:, 1:-1, :-2] + near[:, 1:-1, 2:]
    rough = np.nan_to_num(row_quantile(np.abs(near[:, 1:-1, 1:-1] - beside / 4))) / 0.75
    rough, spread = (np.sqrt(np.maximum(x**2 - 2 * sigmas**2, 0)) for x in (rough, spread))
    # At an edge of the image, half of a grain looks like a cluster.
    doubt = np.where(np.isnan(near[:, 2:5, 2:5]).any((1, 2)), 3, 1)
    return np.max([doubt * ROUGHNESS * rough, doubt * SPREAD * spread, tail], 0)


def _clusters(excess: np.ndarray, least: np.ndarray) -> np.ndarray:
    """In each window, the pixels over `least` that are connected to the middle one."""
    within_each = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))
    labels = ndimage.label(excess > least[:, None, None], within_each)[0]
    return labels == labels[:, RADIUS, RADIUS, None, None]


def find_spikes(
    planes: np.ndarray, model: NoiseModel, sparse: np.ndarray
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Where the spikes are in float32 planes (n, Y, X) that span about 1, and what to put there.

    NaN is a missing pixel. `model` has one channel for each plane, and `sparse` says which planes
    are counts on an even ground.
    """
    # Sparse counts are spikes that belong. The largest are about 4 * sqrt(kurtosis) sigmas high.
    # Where they are all that there is to see, they get a wide margin.
    limits = (HEIGHT + 4 * (model.kurtosis[:, 0] - 3.15).relu().sqrt()).numpy() * np.where(
        sparse, 4, 1
    )
    # A tiny image holds too little of the noise to show its tails.
    limits *= 4 if planes[0].size < FEWEST_PIXELS else 1
    least = 0.7 * limits * model.variances[:, 0].amin(1).sqrt().numpy()
    padded = np.pad(planes, ((0, 0), (RADIUS,) * 2, (RADIUS,) * 2), constant_values=np.nan)
    suspects = _steep(padded, _suspects(padded, least[:, None, None]))

    near = _around(padded, suspects, _square(3))
    ground = row_quantile(near[:, np.abs(_square(3)).max(0) > 1])
    near -= ground[:, None, None]
    height, sides = near[:, 3, 3], np.sort(near[:, 3 + SIDES[0], 3 + SIDES[1]])
    sigmas = _sigmas(model, suspects[0], ground * suspects[3].astype(np.float32))
    # The glow of one pixel, or on three sides of a pair, must be well under a spot's even with the
    # noise in it. The lowest three of four noisy pixels average 0.35 sigma under their level.
    lone = sides.mean(1) < np.minimum(0.1 * height, 0.25 * height - 1.6 * sigmas)
    lone |= sides[:, :3].mean(1) + 0.35 * sigmas < np.minimum(
        0.08 * height, 0.17 * height - 2.5 * sigmas
    )
    sheer = _second_lowest(sides) + sigmas < 0.04 * height
    sheer &= height > SHEER * sigmas
    kept = np.flatnonzero((height > limits[suspects[0]] * sigmas) & (lone | sheer))
    kept = kept[height[kept] > np.where(sparse, *LOWEST)[suspects[0, kept]]]
    kept = kept[height[kept] > _texture(near[kept], sigmas[kept])]
    if not len(kept):
        return tuple(suspects[:3, :0]), np.empty(0, np.float32)

    suspects, ground, height = suspects[:, kept], ground[kept], height[kept]
    windows = _around(padded, suspects, _square(RADIUS)) - ground[:, None, None]
    members = _clusters(windows, np.clip(4 * sigmas[kept], 0.05 * height, 0.35 * height))
    sizes = members.sum((1, 2))
    enclosed = members[:, 1:-1, 1:-1].sum((1, 2)) == sizes
    small = sizes <= np.where(sheer[kept], LARGEST_CLUSTER, 3)
    which, rows, columns = np.nonzero(members & (enclosed & small)[:, None, None])
    plane, row, column, sign = suspects[:, which]
    found = np.stack([plane, row + rows - RADIUS, column + columns - RADIUS, sign**2])
    padded[plane, found[1] + RADIUS, found[2] + RADIUS] = np.nan
    values = row_quantile(_around(padded, found, _square(1)))
    return tuple(found[:3]), np.where(np.isnan(values), sign * ground[which], values)
