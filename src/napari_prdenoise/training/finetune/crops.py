"""Splits the user's patches into what is trained on and what judges the training."""

from collections.abc import Iterator

import numpy as np
import torch

from napari_prdenoise.training.finetune.patches import Patch, evenly_spaced
from napari_prdenoise.training.pretrain.synthesis.planes import Pair

HELD_OUT = 0.2
VALIDATION_PATCHES = 10
CROP, GRID = 64, 8
# Patches are scaled to this much noise, which is typical of what the loss was made for.
NOISE = 0.05
# This share of a stack's crops loses its neighbours, so that single planes are learnt too.
ALONE = 0.25


def _variance(patch: Patch) -> float:
    values = patch.clean[np.isfinite(patch.clean)]
    return float(values.var()) if values.size else 0.0


def hold_out(patches: list[Patch]) -> tuple[list[Patch], list[Patch]]:
    """Cut the same edge off every patch, so that no plane of a stack gives away another's.

    It is the edge with the most structure, since an empty one would judge only the background.
    """

    def cut(patch: Patch, edge: int) -> tuple[Patch, Patch]:
        axis, at_end = 1 + edge % 2, edge > 1
        size = patch.noisy.shape[axis]
        width = max(16, int(HELD_OUT * size) // GRID * GRID)
        parts = (
            (slice(size - width), slice(size - width, size))
            if at_end
            else (slice(width, size), slice(width))
        )
        rest, strip = ((slice(None),) * axis + (part,) for part in parts)
        return patch[rest], patch[strip]

    judges = evenly_spaced(patches, VALIDATION_PATCHES)

    def structure(edge: int) -> float:
        """Of the poorer part, so that neither is left empty."""
        return np.sum([list(map(_variance, cut(patch, edge))) for patch in judges], 0).min()

    edge = max(range(4), key=structure)
    strips = [cut(patch, edge)[1] for patch in judges]
    strips = [strip for strip in strips if np.isfinite(strip.noisy - strip.clean).any()]
    if not strips:
        raise ValueError("No region is left to validate on. Use a larger image or region.")
    return [cut(patch, edge)[0] for patch in patches], strips


def _scaled(patch: Patch, depth: int) -> np.ndarray | None:
    """The inputs, filled up to `depth` planes, and then the reference. None if they are equal."""
    inputs, noise = patch.inputs, np.nan_to_num(patch.noisy - patch.clean)
    if not noise.any():
        return None
    if patch.stabiliser is not None:
        return np.concatenate([patch.stabiliser.apply(x) for x in (inputs, patch.clean)])
    lacking = np.full((depth - len(inputs), *inputs.shape[1:]), np.nan, np.float32)
    size = np.sqrt(np.square(noise).sum() / np.count_nonzero(noise))
    return np.concatenate([inputs, lacking, patch.clean]) * (NOISE / size)


def crop_batches(patches: list[Patch], pixels: int, device: torch.device) -> Iterator[Pair]:
    """Random crops. They are never turned or flipped, since noise often has a direction."""
    side = min(CROP, *(min(patch.noisy.shape[1:]) // GRID * GRID for patch in patches))
    channels, depth = len(patches[0].noisy), max(len(patch.inputs) for patch in patches)
    scaled = (_scaled(patch, depth) for patch in patches)
    sources = [torch.from_numpy(planes).to(device) for planes in scaled if planes is not None]
    if not sources:
        raise ValueError("No region is left to train on. Use a larger image or region.")
    weights = np.array([float((x[0] + x[depth]).isfinite().sum()) for x in sources])
    rng, chances = np.random.default_rng(0), weights / weights.sum()
    while True:
        crops = []
        for which in rng.choice(len(sources), pixels // side**2, p=chances):
            y, x = rng.integers(0, np.array(sources[which].shape[-2:]) - side + 1)
            crops.append(sources[which][..., y : y + side, x : x + side])
        noisy, clean = torch.stack(crops).split([depth, channels], 1)
        noisy[torch.from_numpy(rng.random(len(noisy)) < ALONE), channels:] = torch.nan
        yield noisy, clean
