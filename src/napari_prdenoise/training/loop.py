"""The time-boxed training loop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import perf_counter

from napari_prdenoise.training.optimiser import Batch, Optimiser


@dataclass
class Clock:
    """How far a run has come. The learning rate falls to zero as its time runs out."""

    budget: float
    warm_up_steps: int
    peak: float = 1.0
    seconds: float = 0.0
    steps: int = 0
    pixels: int = 0

    @property
    def fraction(self) -> float:
        """The share of the time that is spent."""
        return min(self.seconds / self.budget, 1.0)

    @property
    def rate(self) -> float:
        """What to multiply the learning rates by now."""
        return self.peak * min((self.steps + 1) / self.warm_up_steps, 1 - self.fraction)


def fit(optimiser: Optimiser, next_batch: Callable[[], Batch], clock: Clock) -> Iterator[float]:
    """Train until the clock runs out, yielding each step's loss. Time between steps is free."""
    while clock.fraction < 1:
        start = perf_counter()
        batch = next_batch()
        loss = float(optimiser.step(batch, clock.rate))
        clock.seconds += perf_counter() - start
        clock.steps += 1
        clock.pixels += batch[0][:, 0].numel()
        yield loss
