"""What fine-tuning reports as it goes, and at its end. Nothing here loads torch."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from napari_prdenoise.jobs import Progress

if TYPE_CHECKING:
    from napari_prdenoise.models.model import Model


@dataclass(frozen=True)
class TuningProgress(Progress):
    """One training step, for plotting. `psnr` is the held-out score, where a step measures it."""

    seconds: float = 0
    loss: float = math.nan
    psnr: float | None = None


@dataclass(frozen=True)
class EmptyPart:
    """A part of the image called `name` that was taken for noise alone."""

    name: str
    rows: range
    columns: range

    def moved(self, down: int, right: int) -> "EmptyPart":
        """The same part, in an image that begins this much further up and left."""
        rows, columns = (
            range(x.start + by, x.stop + by) for x, by in ((self.rows, down), (self.columns, right))
        )
        return EmptyPart(self.name, rows, columns)

    def __str__(self) -> str:
        return (
            f"{self.name}: the noise was taken from the emptiest part, rows {self.rows[0]} to "
            f"{self.rows[-1]} and columns {self.columns[0]} to {self.columns[-1]}."
        )


@dataclass(frozen=True)
class TuningResult:
    """`model` is the base model unless that was `improved` on. Its `report` says how it went.

    `save_error` says why an improved model could not be kept among the user's.
    """

    model: "Model"
    improved: bool
    save_error: OSError | None = None
    empty: tuple[EmptyPart, ...] = ()
