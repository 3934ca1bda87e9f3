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
class TuningResult:
    """`model` is the base model unless that was `improved` on. Its `report` says how it went.

    `save_error` says why an improved model could not be kept among the user's.
    """

    model: "Model"
    improved: bool
    save_error: OSError | None = None
