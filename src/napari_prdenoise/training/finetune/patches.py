"""A piece of a training pair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_prdenoise.inference.noise.anscombe import Stabiliser


@dataclass(frozen=True)
class Patch:
    """Float32 planes of shape (samples, Y, X), in which NaN is a pixel to leave out.

    `around` holds the noisy planes' neighbours in a stack, as (neighbours, samples, Y, X).
    """

    noisy: np.ndarray
    clean: np.ndarray
    around: np.ndarray
    stabiliser: Stabiliser | None = None

    def __getitem__(self, window: tuple[slice, ...]) -> "Patch":
        noisy, clean, around = self.noisy[window], self.clean[window], self.around[:, *window]
        return replace(self, noisy=noisy, clean=clean, around=around)

    @property
    def inputs(self) -> np.ndarray:
        """What a network is given."""
        return np.concatenate([self.noisy, *self.around])


def spread(items: Sequence[Any], count: int) -> list[Any]:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]
