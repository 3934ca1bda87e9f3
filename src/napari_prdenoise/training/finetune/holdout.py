"""Splits the user's patches into what is trained on and what judges the training."""

import numpy as np

from napari_prdenoise.training.finetune.patches import Patch, evenly_spaced

HELD_OUT = 0.2
VALIDATION_PATCHES = 10
GRID = 8


def _variance(patch: Patch) -> float:
    values = patch.clean[np.isfinite(patch.clean)]
    return float(values.var()) if values.size else 0.0


def _cut(patch: Patch, edge: int) -> tuple[Patch, Patch]:
    """The rest of a patch, and the strip along one of its four edges."""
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


def choose_edge(patches: list[Patch]) -> int:
    """The edge to hold out. All patches share it, so no plane of a stack gives away another's.

    It is the edge with the most structure, since an empty one would judge only the background.
    """
    judges = evenly_spaced(patches, VALIDATION_PATCHES)

    def structure(edge: int) -> float:
        """Of the poorer part, so that neither is left empty."""
        return np.sum([list(map(_variance, _cut(patch, edge))) for patch in judges], 0).min()

    return max(range(4), key=structure)


def hold_out(patches: list[Patch], edge: int | None = None) -> tuple[list[Patch], list[Patch]]:
    """Every patch less an edge, and of a few of them, the strips that show something."""
    edge = choose_edge(patches) if edge is None else edge
    strips = [_cut(patch, edge)[1] for patch in evenly_spaced(patches, VALIDATION_PATCHES)]
    strips = [strip for strip in strips if np.isfinite(strip.noisy - strip.clean).any()]
    return [_cut(patch, edge)[0] for patch in patches], strips
