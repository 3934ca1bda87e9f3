"""What the checks can find, and how each finding is put to the user."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import dask.array as da
import numpy as np

from napari_prdenoise.arrays import regions
from napari_prdenoise.metrics.windows import MOST_VALUES, Patchwork


class Kind(StrEnum):
    """What can be wrong with a result. The values are the words for it in tables and lists."""

    BRIGHTNESS_CHANGED = "brightness changed"
    DETAIL_REMOVED = "detail removed"
    STRUCTURE_ADDED = "structure added"
    PATTERN_LEFT = "pattern left in"
    NOISE_LEFT = "noise left in"


SENTENCES = {
    Kind.BRIGHTNESS_CHANGED: "The result is brighter or darker than its source {where}: check that "
    "it is in the same units and was not rounded, or measure on the raw data.",
    Kind.DETAIL_REMOVED: "More was removed than noise explains {where}: measure on the raw data "
    "there, or denoise again with a lower noise level or strength.",
    Kind.STRUCTURE_ADDED: "The result shows structure that the data does not support {where}: "
    "trust nothing there that you cannot see in the raw data.",
    Kind.PATTERN_LEFT: "Stripes or a periodic pattern are left in {where}: unless they belong to "
    "the specimen, fine-tune a model on this noise.",
    Kind.NOISE_LEFT: "Noise is left in {where}: denoise at full strength, give the noise level, or "
    "fine-tune a model on this noise.",
}
# A fault in over this share of the pixels has no place to point at.
THROUGHOUT = 0.9
PASSED = "The checks found nothing wrong{sample}. Detail as faint as the noise can still be lost."


@dataclass(frozen=True, eq=False)
class Verdict:
    """What the checks made of a result.

    Attributes
    ----------
    found
        A sentence for each kind of fault, that says where it is and what to do.
    places
        The suspect pixels, held only for the tiles that have any.
    coverage, suspect_share
        The share of the pixels that was checked, and the share of those that is suspect.
    """

    found: dict[Kind, str]
    places: Patchwork = field(repr=False)
    coverage: float
    suspect_share: float

    @property
    def ok(self) -> bool:
        """Whether nothing was found."""
        return not self.found

    @property
    def findings(self) -> list[str]:
        """The sentences, the gravest first."""
        return list(self.found.values())

    @cached_property
    def suspect(self) -> Any:
        """A boolean array of the image's shape: NumPy, or lazy dask if the image is very large."""
        if math.prod(self.places.shape) <= MOST_VALUES:
            return self.places.read(regions.whole(self.places.shape))
        meta = np.empty((0,) * self.places.ndim, bool)
        # dask's own getter would pass on integers and strides, which the array does not take.
        return da.from_array(self.places, name=False, getitem=lambda x, key: x[key], meta=meta)

    def sentences(self) -> list[str]:
        """The findings, or else what their absence means."""
        return self.findings or [PASSED.format(sample=" in a sample" * (self.coverage < 1))]
