"""Synthetic stacks of five planes, and all that can differ between the planes of a real one."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.inference.backends.devices import choose_device
from napari_prdenoise.inference.backends.runner import predict_noise
from napari_prdenoise.inference.series import neighbours
from napari_prdenoise.models.model import load_model
from napari_prdenoise.training.pretrain.synthesis import filters, structures
from napari_prdenoise.training.pretrain.synthesis.planes import Ingredient, Pair, digitise, orient
from napari_prdenoise.training.pretrain.synthesis.sampling import (
    chance,
    log_uniform,
    rms,
    scalar,
    uniform,
)
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes

PLANES, MARGIN = neighbours.WINDOW, 8


def _times(like: Tensor) -> Tensor:
    return (torch.arange(PLANES, device=like.device) - PLANES // 2)[:, None, None]


def _some(stack: Tensor, share: float, change: Callable[[Tensor], Tensor]) -> Tensor:
    chosen = chance(stack, share).flatten()
    if chosen.any():
        stack[chosen] = change(stack[chosen])
    return stack


def _field(like: Tensor, channels: int = 1) -> Tensor:
    """Smooth random values of about unit size."""
    coarse = torch.randn(len(like), channels, *[int(scalar(3, 9))] * 2, device=like.device)
    return F.interpolate(coarse, like.shape[-2:], mode="bicubic")


def _move(stack: Tensor) -> Tensor:
    """Drift, jitter, and parts that move on their own."""
    n, _, size, _ = stack.shape
    speed = torch.where(chance(stack, 0.5), log_uniform(stack, 0.1, 2), log_uniform(stack, 2, 14))
    steps = _times(stack) + chance(stack, 0.3) * torch.randn_like(stack[..., :1, :1])
    parts = torch.where(chance(stack, 0.5), 1, (6 * _field(stack) - 2).sigmoid())
    flow = speed * parts * (uniform(stack, -1, 1, 2) + chance(stack, 0.4) * _field(stack, 2) / 2)
    flow = flow[:, None] * steps[:, :, None] + uniform(stack, -0.5, 0.5, 2)[:, None]
    index = torch.arange(size, device=stack.device) + 0.5
    places = flow + torch.stack(torch.meshgrid(index, index, indexing="xy"))
    grid = (2 * places / size - 1).flatten(0, 1).permute(0, 2, 3, 1)
    moved = F.grid_sample(stack.reshape(-1, 1, size, size), grid, "bicubic", "reflection", False)
    return moved.view(n, PLANES, size, size)


def _focus(stack: Tensor) -> Tensor:
    """Two layers of a specimen, each sharpest and brightest at a depth of its own."""
    other = stack.roll(1, 0).rot90(1, (2, 3))
    step, total = log_uniform(stack, 0.06, 0.9), torch.zeros_like(stack)
    for layer in (stack, other * uniform(stack, 0, 1)):
        depth = uniform(stack, -1.3, 1.3) + step * _times(stack)
        fading = (-((depth + chance(stack, 0.6) * _field(stack) / 2) ** 2) / 4).exp()
        total += filters.blur(layer, uniform(stack, 0, 2) * depth.abs()) * fading
    return total / 1.3


def _bleach(stack: Tensor) -> Tensor:
    flicker = chance(stack, 0.6) * torch.randn_like(stack[..., :1, :1])
    return stack * (log_uniform(stack, 0.015, 0.2) * (flicker - _times(stack) / 2)).exp()


def _cut(stack: Tensor) -> Tensor:
    return torch.where(_times(stack) > uniform(stack, -2, 2), stack.roll(1, 0).flip(2), stack)


def _unrelated(stack: Tensor) -> Tensor:
    """Other scenes, or other views of one scene, which are harder to tell apart."""
    if scalar(0, 1) < 0.35:
        down, across = int(scalar(0, 16)) * int(scalar(0, 2)), int(scalar(10, 24))
        planes = [stack[:, i].roll((i * down, i * across), (1, 2)) for i in range(PLANES)]
        return torch.stack(planes, 1)
    apart = int(scalar(0, 2))
    planes = [stack[:, i].roll(i * apart, 0).rot90(i, (1, 2)) for i in range(PLANES)]
    return torch.stack([*planes[:-1], planes[-1].mT], 1)


def _denoised_singly(noisy: Tensor, teacher: str) -> Tensor:
    """Where neighbours cannot help, a stack must come out just like this."""
    planes, gray = noisy.flatten(0, 1)[:, None], load_model(teacher).variants[0]
    noise = predict_noise(gray, choose_device(str(noisy.device)), planes.cpu().numpy())
    return (noisy - torch.tensor(noise, device=noisy.device).view(noisy.shape)).nan_to_num()


def _flashes(like: Tensor, most: int = 5) -> Tensor:
    """Spots that last for one plane, in units of the noise; their targets; marks of faint ones."""
    planes, size = like.flatten(0, 1)[:, None], like.shape[-1]
    most = most * size**2 // 64**2
    width = 0.42 * 8 ** (uniform(planes, 0, 1, most) ** 1.5)
    index = torch.arange(size, device=like.device)[:, None]
    places = (uniform(planes, 0, size - 1, most) for _ in range(2))
    down, across = (
        (-0.5 * ((index - torch.where(width < 0.5, at.round(), at)) / width) ** 2)
        .clamp_min(-30)
        .exp()[..., 0]
        for at in places
    )
    # How clearly a matched filter would see each, in standard deviations.
    clarity = 4.5 * 13 ** (uniform(planes, 0, 1, most) ** 2.1) * torch.where(width < 0.5, 1.2, 1)
    height = clarity / (down.norm(dim=2) * across.norm(dim=2))[..., None, None]
    faintness = (7 / clarity).clamp(0.45, 1) ** 2 * torch.minimum(width + 0.15, 1.6 / width)
    present = chance(planes, 0.4, most)
    # A squared error shrinks what it is unsure of, so the faint ones' targets make up for that.
    peaks = height, height * (1 + 6.5 / clarity**2), faintness
    return torch.stack([((down * (x * present)[..., 0]).mT @ across).view_as(like) for x in peaks])


def _add_structures(noisy: Tensor, clean: Tensor) -> Pair:
    """Spots and lines that last, blink or wander."""
    level, one = rms(noisy - clean).clamp_min(0.004), clean[:, :1]
    extra = structures.some(one).repeat(1, PLANES, 1, 1)
    extra = _some(extra, 0.25, _move)
    extra = _some(extra, 0.25, lambda x: x * chance(x, 0.5, PLANES))
    extra = _some(extra, 0.2, lambda x: structures.spots(x.flatten(0, 1)[:, None]).view(x.shape))
    return noisy + level * extra, clean + level * extra


def _repeat(both: Tensor) -> Tensor:
    """Planes that are copies of others, or interpolated between them."""
    if scalar(0, 1) < 0.55:
        return both[:, :, torch.randint(PLANES, (PLANES,)).sort().values]
    return F.interpolate(
        both[:, :, ::2], (PLANES, *both.shape[3:]), mode="trilinear", align_corners=True
    )


def _stacks(scenes: Scenes, part: Ingredient, size: int, teacher: str) -> Tensor:
    """Noisy planes, clean planes and marks of flashes, one after another."""
    clean = orient(part.scene(scenes, part.count, size + 2 * MARGIN)).repeat(1, PLANES, 1, 1)
    for change, share in ((_move, 0.17), (_focus, 0.2), (_bleach, 0.22), (_cut, 0.06)):
        clean = _some(clean, share, change)
    unrelated, identical = chance(clean, 0.15).flatten(), chance(clean, 0.25).flatten()
    clean[unrelated] = _unrelated(clean[unrelated])
    clean = clean[..., MARGIN:-MARGIN, MARGIN:-MARGIN].contiguous()

    # As one tall crop, a stack's planes share a detector but not a draw of its noise.
    noise = part.noise(clean.view(len(clean), 1, -1, size)).reshape(clean.shape)
    noise = noise * torch.where(chance(clean, 0.12), log_uniform(clean, 0.6, 1.6, PLANES), 1)
    fixed = chance(clean, 0.1) * uniform(clean, 0, 0.8)
    noisy = clean + noise * (1 - fixed**2).sqrt() + noise[:, :1].roll(7, 3) * fixed
    if n := int(part.count * part.structured + scalar(0, 1)):
        noisy[:n], clean[:n] = _add_structures(noisy[:n], clean[:n])
    alone = unrelated | identical
    flashing = chance(clean, max(0.25, 0.7 * part.structured)) & ~alone[:, None, None, None]
    flashes, targets, marks = _flashes(clean) * flashing
    level = rms(noisy - clean).clamp_min(0.004)
    noisy, clean = digitise(noisy + level * flashes, clean + level * targets)
    noisy[identical] = noisy[identical, :1]
    if alone.any():
        clean[alone] = _denoised_singly(noisy[alone], teacher)
    return _some(torch.stack([noisy, clean, marks], 1), 0.05, _repeat).flatten(1, 2)


def synthesise_stacks(
    scenes: Scenes, mixture: Sequence[Ingredient], size: int, teacher: str
) -> Pair:
    """A shuffled pool: planes with their neighbours, and clean planes with marks of flashes."""
    pool = orient(torch.cat([_stacks(scenes, part, size, teacher) for part in mixture]))
    noisy, clean, marks = pool.chunk(3, 1)
    samples = []
    # Near the end of a stack, the neighbours that are lacking come from the other side.
    for i, centre in enumerate((2, 2, 2, 2, 0, 1, 3, 4, 3, 3, 1, 1)):
        rows, around = slice(i % 4, None, 4), neighbours.indices(slice(centre, centre + 1), PLANES)
        inputs = noisy[rows, [centre, *around[:, 0].tolist()]]
        lacking = chance(inputs, 0.3) & chance(inputs, 0.35, PLANES - 1)
        inputs[:, 1:].masked_fill_(lacking, torch.nan)
        samples.append(torch.cat([inputs, clean[rows, centre, None], marks[rows, centre, None]], 1))
    pool = torch.cat(samples)
    noisy, clean = pool[torch.randperm(len(pool))].split([PLANES, 2], 1)
    return noisy, clean
