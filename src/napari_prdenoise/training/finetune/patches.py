"""A piece of a training pair, and a piece of noise alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from napari_prdenoise.jobs import T


@dataclass(frozen=True)
class Patch:
    """Float32 planes of shape (samples, Y, X), in which NaN is a pixel to leave out.

    `neighbours` holds the means of the noisy planes' neighbours in a stack, as (block, samples, Y,
    X), and `counts` says how many planes are in each. If it is kept, `unit` is what 1 is in
    the image's own units.
    """

    noisy: np.ndarray
    clean: np.ndarray
    neighbours: np.ndarray
    counts: np.ndarray
    unit: float = 1.0

    @classmethod
    def of(cls, noisy: np.ndarray, clean: np.ndarray) -> "Patch":
        """A patch that has no neighbours."""
        return cls(noisy, clean, np.empty((0, *noisy.shape), np.float32), np.empty(0, np.float32))

    def __len__(self) -> int:
        return len(self.noisy)

    def __getitem__(self, window: tuple[slice, ...]) -> "Patch":
        parts = self.noisy[window], self.clean[window], self.neighbours[:, *window]
        return Patch(*parts, self.counts, self.unit)

    def alone(self) -> "Patch":
        """Without its neighbours."""
        return replace(self, neighbours=self.neighbours[:0], counts=self.counts[:0])


@dataclass(frozen=True)
class Sample:
    """Planes (samples, Y, X) of `noise` alone, and of an `image` that it goes with, as in `Patch`.

    If `paired`, the image is the reference that the noise lay on. Otherwise it is a noisy image of
    any size, and the noise is that of a blank.
    """

    noise: np.ndarray
    image: np.ndarray
    unit: float
    paired: bool = False

    def __len__(self) -> int:
        return len(self.noise)

    def __getitem__(self, samples: tuple[slice]) -> "Sample":
        return replace(self, noise=self.noise[samples], image=self.image[samples])

    @property
    def shows_noise(self) -> bool:
        """False for such as the empty colours of an RGB image."""
        return bool(np.nan_to_num(self.noise).any() and np.isfinite(self.image).any())


Planes = TypeVar("Planes", Patch, Sample)


def in_channels(items: list[Planes], channels: int) -> list[Planes]:
    """The items cut into groups of as many samples as a network takes."""
    return [x[slice(i, i + channels),] for x in items for i in range(0, len(x), channels)]


def evenly_spaced(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]
