"""Splits the user's patches into what is trained on and what judges the training."""

import numpy as np

from napari_prdenoise.training.finetune.patches import Patch, evenly_spaced

HELD_OUT = 0.2
VALIDATION_PATCHES = 10
GRID = 8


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
