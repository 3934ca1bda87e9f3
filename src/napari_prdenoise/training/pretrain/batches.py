"""Endless batches, cut from pools because synthesis is much faster in bulk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch

from napari_prdenoise.training.optimiser import Batch
from napari_prdenoise.training.pretrain.mixtures import Mixture
from napari_prdenoise.training.pretrain.synthesis.scenes import Scenes

FLIPS = ((), (-1,), (-2,), (-2, -1))


@dataclass(frozen=True)
class Feed:
    """One kind of training example.

    Small `crops` learn faster, and large ones at the end teach the network about distant context.
    `share` multiplies the device's usual batch. Examples that cost more to make than to learn
    from are used in `flips` mirror images.
    """

    pool: Callable[[Scenes, Mixture, int], Batch]
    mixture: Mixture
    crops: tuple[int, int]
    share: float = 1.0
    flips: int = 1

    def batches(self, scenes: Scenes, size: int, pixels: int, copies: int) -> Iterator[Batch]:
        """Batches of about `share * pixels`, from pools of `copies` times the mixture or more."""
        count = max(int(self.share * pixels) // size**2, 1)
        copies = max(copies, -(-count // sum(part.count for part in self.mixture)))
        mixture = tuple(replace(part, count=copies * part.count) for part in self.mixture)
        while True:
            pool = self.pool(scenes, mixture, size)
            total = len(pool[0])
            for axes in FLIPS[: self.flips]:
                order = torch.randperm(total, device=pool[0].device)
                for chosen in order[: total // count * count].split(count):
                    yield tuple(x[chosen].flip(axes if x.ndim > 3 else ()) for x in pool)
