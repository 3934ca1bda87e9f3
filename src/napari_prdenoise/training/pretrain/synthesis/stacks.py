"""Pools of planes with their neighbours.

Making all 75 planes would cost too much. So each block of neighbours is made of at most three
groups, each of which is one picture with the mean scene and the mean noise of a run of planes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from napari_prdenoise.models.networks.non_blind.gate import BLOCK_EDGES
from napari_prdenoise.training.optimiser import Batch
from napari_prdenoise.training.pretrain.synthesis import changes, flaws, structures
from napari_prdenoise.training.pretrain.synthesis.noise import PHOTON_COUNTING
from napari_prdenoise.training.pretrain.synthesis.planes import (
    Ingredient,
    fine_structures,
    misread,
    orient,
    true_model,
)
from napari_prdenoise.training.pretrain.synthesis.sampling import (
    chance,
    log_uniform,
    normal,
    rms,
    uniform,
)
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes

GROUP_EDGES = (1, 2, 3, 4, 5, 6, 9, 11, 14, 22, 30, 38)
CHANGES = (
    (changes.morph, 0.23),
    (changes.fire, 0.26),
    (changes.shake, 0.2),
    (changes.deform, 0.23),
    (changes.defocus, 0.18),
    (changes.bleach, 0.2),
    (changes.cut, 0.04),
    (changes.unrelated, 0.05),
)


def _runs(edges: Sequence[int], device: torch.device) -> Tensor:
    """(run, time): which planes lie in each run before the centre, and then in each after it."""
    bounds, times = torch.tensor(edges, device=device)[:, None], changes.TIMES.to(device)
    return torch.cat([(t >= bounds[:-1]) & (t < bounds[1:]) for t in (-times, times)]).float()


def _groups(like: Tensor) -> Tensor:
    """(n, group, time), with the centre first. Many stacks end within reach."""
    times = changes.TIMES.to(like.device)
    ends = torch.where(chance(like, 0.6, 2), log_uniform(like, 1, 45, 2).floor() - 1, 99)
    ends = torch.where(chance(like, 0.12), uniform(like, 0, 3.5, 2).floor(), ends)
    before, after = ends.unbind(1)
    inside = (times >= -before) & (times <= after.maximum(1 - before))
    return torch.cat([(times == 0)[None], _runs(GROUP_EDGES, like.device)]) * inside


def _some(count: int, share: float) -> Tensor:
    """Always as many, since the device plans its transforms anew for each size of batch."""
    return torch.randperm(count)[: max(round(share * count), 1)]


def _movies(scenes: Scenes, mixture: Sequence[Ingredient], size: int) -> tuple[Tensor, Tensor]:
    """Clean movies (n, group, channel, Y, X) in the mixture's order, and their `_groups`."""
    stills = torch.cat([orient(part.scene(scenes, part.count, size)) for part in mixture])
    groups = _groups(stills)
    timing = groups / groups.sum(2, keepdim=True).clamp_min(1)
    movie = stills[:, None].repeat(1, groups.shape[1], 1, 1, 1)
    chosen = _some(len(movie), 0.23)
    spots = changes.particles(stills[chosen], timing[chosen])
    movie[chosen] += spots * log_uniform(spots, 0.2, 2.5)[:, None]
    for change, share in CHANGES:
        chosen = _some(len(movie), share)
        movie[chosen] = change(movie[chosen], timing[chosen])
    return movie, groups


def _noise(movie: Tensor, counts: Tensor, mixture: Sequence[Ingredient]) -> Tensor:
    """The mean noise of each group's planes.

    As one tall crop, a movie's planes share a detector but not a draw of its noise. Sparse counts
    are drawn for the whole group, since scaled down they would show the clean scene between them.
    """
    sizes, parts = [part.count for part in mixture], []
    counts = counts.clamp_min(1)[..., None, None, None]
    for part, clean, n in zip(mixture, movie.split(sizes), counts.split(sizes), strict=True):
        summed = n if part.noise in PHOTON_COUNTING else 1
        noise = part.noise((clean * summed).transpose(1, 2).flatten(2, 3))
        parts.append(noise.unflatten(2, (n.shape[1], -1)).transpose(1, 2) / (n * summed).sqrt())
    return torch.cat(parts)


def _flashes(movie: Tensor, counts: Tensor) -> Tensor:
    """Faint spots that last for one plane, in units of the noise. They dim in a group's mean."""
    planes = movie[:, :, :1].flatten(0, 1)
    narrow = structures.spots(planes, 40, widest=1.5).view(*counts.shape, 1, *movie.shape[3:]).abs()
    heights = (counts > 0) / counts.clamp_min(1)
    heights[:, 1:] *= chance(counts, 0.35)[..., 0, 0]  # Often no other plane has any.
    return narrow * heights[..., None, None, None]


def _flicker(noisy: Tensor, counts: Tensor, level: Tensor) -> Tensor:
    """Pixels that are warm for one plane, but too faintly for inference to replace beforehand."""
    planes, level = noisy.flatten(0, 1), level.repeat_interleave(counts.shape[1], 0)
    added = flaws.spikes(planes, level, log_uniform(planes, 6, 14)).view_as(noisy)
    return added / counts.clamp_min(1)[..., None, None, None]


def stack_pool(scenes: Scenes, mixture: Sequence[Ingredient], size: int) -> Batch:
    """What `plane_pool` gives, followed by the fields of each plane's `Neighbours`."""
    movie, groups = _movies(scenes, mixture, size)
    counts = groups.sum(2)
    noise = _noise(movie, counts, mixture)
    level = rms(noise[:, 0])
    fixed = (chance(level, 0.06) * uniform(level, 0, 0.6))[:, None]
    strength = (chance(level, 0.1) * 0.2 * normal(level, counts.shape[1])).exp()[:, :, None]
    strength = strength * (1 - fixed**2).sqrt()
    noise = noise * strength + fixed * level[:, None] * torch.randn_like(noise[:, :1])

    # Faint things are set against the noise: some that last, and some that move or flash.
    chosen = _some(len(movie), 0.2)
    movie[chosen] += fine_structures(movie[chosen, 0], level[chosen] / 2)[0][:, None]
    chosen = _some(len(movie), 0.25)
    spots = changes.particles(movie[chosen, 0], (groups / counts.clamp_min(1)[..., None])[chosen])
    movie[chosen] += spots * (level[chosen] * 3.5 * 8 ** uniform(spots, 0, 1) ** 2)[:, None]
    chosen = _some(len(movie), 0.35)
    movie[chosen] += _flashes(movie[chosen], counts[chosen]) * level[chosen, None]
    noisy = movie + noise
    unflawed = noisy[:, 0].clone()
    chosen = _some(len(movie), 0.25)
    noisy[chosen] += _flicker(noisy[chosen], counts[chosen], level[chosen])
    # Some files repeat planes, so that the first neighbours on a side are copies.
    nearest = groups @ changes.TIMES.to(groups.device).abs() / counts.clamp_min(1)
    copied = chance(level, 0.03) & (nearest[..., None, None] < log_uniform(level, 1, 60))
    copied[:, 1 : len(GROUP_EDGES)] &= chance(level, 0.5)
    noisy = torch.where(copied[:, :, None], noisy[:, :1], noisy)

    members = _runs(BLOCK_EDGES, groups.device) @ groups.mT
    totals = members.sum(2)
    means = (members @ noisy.flatten(2)) / totals[..., None]
    means = means.unflatten(2, noisy.shape[2:])
    # Registration shifts the edge of the field into a block.
    border = chance(level, 0.15) * uniform(level, -10, 25, means.shape[1])
    columns = torch.arange(size, device=means.device)
    means = means.masked_fill((columns < border)[:, :, None], torch.nan)
    hidden = flaws.digitise(noisy[:, 0], movie[:, 0])[0].isnan()
    centre, clean = noisy[:, 0].masked_fill(hidden, torch.nan), movie[:, 0].clone()
    return centre, clean, *misread(true_model(centre, clean, unflawed - clean)), means, totals
