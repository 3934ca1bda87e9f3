"""Everything that depends on the whole image, settled once before any of it is denoised."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np

from napari_prdenoise.arrays import Region, invalid, regions
from napari_prdenoise.inference.backends.devices import Device
from napari_prdenoise.inference.series import neighbours
from napari_prdenoise.inference.treatment import Treatment


@dataclass(frozen=True)
class Plan:
    """`treatments` has a row for each index of `channel_axis`, or without one, a single row.

    A row has one treatment for all the samples, or one for each.
    """

    axes: str
    model_name: str
    treatments: tuple[tuple[Treatment, ...], ...]
    dtype: np.dtype
    device: Device
    tile: int
    strength: float = 1.0
    channel_axis: int | None = None
    context_axis: int | None = None

    @property
    def _all(self) -> list[Treatment]:
        return [treatment for row in self.treatments for treatment in row]

    @property
    def grid(self) -> int:
        return int(np.lcm.reduce([invalid.CELL, *(t.variant.network.grid for t in self._all)]))

    @property
    def halo(self) -> int:
        """How many pixels around a region must be read to denoise it exactly."""
        return max(treatment.halo for treatment in self._all) + invalid.REACH

    def needed(self, region: Region, shape: Sequence[int]) -> Region:
        """A region with its halo and its neighbouring planes."""
        read = list(regions.grow(region, self.axes, shape, self.halo, self.grid))
        if (axis := self.context_axis) is not None:
            read[axis] = neighbours.needed(region[axis], shape[axis])
        return tuple(read)

    def for_part(self, region: Region) -> "Plan":
        """The plan for an array that holds only `region` of the image."""
        if self.channel_axis is None:
            return self
        return replace(self, treatments=self.treatments[region[self.channel_axis]])

    def transposed(self, order: list[int]) -> "Plan":
        """The plan for `image.transpose(order)`."""
        channel, context = (
            None if axis is None else order.index(axis)
            for axis in (self.channel_axis, self.context_axis)
        )
        axes = "".join(self.axes[axis] for axis in order)
        return replace(self, axes=axes, channel_axis=channel, context_axis=context)

    def record(self) -> dict[str, Any]:
        """How a result was made, as plain values."""
        variants = dict.fromkeys(treatment.variant for treatment in self._all)
        return {
            "software": f"napari-prdenoise {version('napari-prdenoise')}",
            "model": self.model_name,
            "variant": " and ".join(variant.label for variant in variants),
            "weights": " ".join(variant.fingerprint for variant in variants),
            "axes": self.axes,
            "context": None if self.context_axis is None else self.axes[self.context_axis],
            "strength": self.strength,
            "dtype": str(self.dtype),
            "device": str(self.device),
        }
