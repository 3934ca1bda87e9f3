"""What a user asks for, which can be put together and checked without loading torch."""

from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

TUNING_SECONDS = 30


class OutputFormat(StrEnum):
    """The formats that the command and the save dialog offer, by suffix."""

    TIFF = "tif"
    OME_TIFF = "ome.tif"
    OME_Zarr = "ome.zarr"


@dataclass(frozen=True)
class Settings:
    """`denoise` documents the fields."""

    model: Any = "fusion"
    axes: str | None = None
    strength: float = 1.0
    dtype: DTypeLike | None = None
    device: str = "auto"
    tile: int | None = None
    context: str | int | None = "auto"
    noise: Any = None
    spikes: str = "remove"
    uncertainty: bool = False

    def __post_init__(self) -> None:
        strength: Any = self.strength
        if not (isinstance(strength, Real) and 0.0 <= float(strength) <= 1.0):
            raise ValueError(f"The strength must be between 0 and 1, not {strength!r}.")
        tile: Any = self.tile
        if not (tile is None or (isinstance(tile, Integral) and int(tile) > 0)):
            raise ValueError(f"The tile size must be a whole number of pixels, not {tile!r}.")
        if self.spikes not in ("remove", "keep"):
            raise ValueError(f"spikes must be 'remove' or 'keep', not {self.spikes!r}.")
        if self.noise is not None:
            levels = np.ravel(self.noise)
            if not (
                levels.dtype.kind in "iuf"
                and levels.size
                and np.isfinite(levels).all()
                and levels.min() >= 0
            ):
                raise ValueError(
                    f"The noise must be its RMS in the image's units, such as 12.5, or one such "
                    f"number for each channel, not {self.noise!r}."
                )
            object.__setattr__(self, "noise", tuple(levels.astype(float).tolist()))
