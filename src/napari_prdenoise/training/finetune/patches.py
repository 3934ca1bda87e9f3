"""A piece of a training pair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_prdenoise.inference.noise.anscombe import Stabiliser
from napari_prdenoise.jobs import T


@dataclass(frozen=True)
class Patch:
    """Float32 planes of shape (samples, Y, X), in which NaN is a pixel to leave out.

    `neighbours` holds the noisy planes' neighbours in a stack, as (neighbours, samples, Y, X).
    """

    noisy: np.ndarray
    clean: np.ndarray
    neighbours: np.ndarray
    stabiliser: Stabiliser | None = None

    def __getitem__(self, window: tuple[slice, ...]) -> "Patch":
        noisy, clean, neighbours = (
            self.noisy[window],
            self.clean[window],
            self.neighbours[:, *window],
        )
        return replace(self, noisy=noisy, clean=clean, neighbours=neighbours)

    @property
    def inputs(self) -> np.ndarray:
        """What a network is given."""
        return np.concatenate([self.noisy, *self.neighbours])


def evenly_spaced(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]
