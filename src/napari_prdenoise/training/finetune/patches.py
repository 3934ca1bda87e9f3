"""A piece of a training pair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_prdenoise.jobs import T


@dataclass(frozen=True)
class Patch:
    """Float32 planes of shape (samples, Y, X), in which NaN is a pixel to leave out.

    `neighbours` holds the means of the noisy planes' neighbours in a stack, as (block, samples, Y,
    X), and `counts` says how many planes are in each.
    """

    noisy: np.ndarray
    clean: np.ndarray
    neighbours: np.ndarray
    counts: np.ndarray

    def __getitem__(self, window: tuple[slice, ...]) -> "Patch":
        return Patch(
            self.noisy[window], self.clean[window], self.neighbours[:, *window], self.counts
        )

    def alone(self) -> "Patch":
        """Without its neighbours."""
        return replace(self, neighbours=self.neighbours[:0], counts=self.counts[:0])


def evenly_spaced(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]
