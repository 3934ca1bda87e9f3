"""Everything that depends on the whole image, settled once before any of it is denoised."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np

from napari_prdenoise.arrays import Region, regions
from napari_prdenoise.arrays.axes import channel_axis
from napari_prdenoise.arrays.dtypes import error_dtype
from napari_prdenoise.inference import adapters, invalid
from napari_prdenoise.inference.backends.base import Device
from napari_prdenoise.inference.noise.estimate import faint_channels, summarise
from napari_prdenoise.inference.noise.survey import ImageNoise
from napari_prdenoise.inference.series.neighbours import Series
from napari_prdenoise.inference.tuned.structure import Structure
from napari_prdenoise.models.model import Variant
from napari_prdenoise.models.spec import Footprint

NO_NOISE = (
    "Next to no noise was found{where}, so little changes. An image that was enlarged, smoothed or "
    "denoised has no noise from pixel to pixel: denoise the original, or give the noise level."
)


@dataclass(frozen=True, eq=False)
class Plan:
    """How one image is denoised.

    Attributes
    ----------
    variants, chosen
        The networks, and for each plane that `noise` measured, the number of the one for each
        group of samples. There are several only if they differ in their range of noise.
    noise, noise_given
        The noise, and whether its level is the user's.
    pattern
        The sensor's fixed pattern (sample, Y, X), if the model has one for planes of this size.
    structure, unfamiliar
        What a tuned model filters out before its network, and a sentence if the image's noise is
        unlike what it was tuned on.
    series, context
        The neighbouring planes, if any are used, and a phrase that says which or why none.
    """

    axes: str
    model_name: str
    variants: tuple[Variant, ...]
    chosen: np.ndarray
    noise: ImageNoise
    noise_given: bool
    series: Series | None
    context: str
    dtype: np.dtype
    device: Device
    tile: int
    strength: float
    spikes: str
    uncertainty: bool
    pattern: np.ndarray | None
    structure: Structure
    unfamiliar: str

    @property
    def dtypes(self) -> tuple[np.dtype, ...]:
        """That of the result, and then that of any uncertainty map."""
        return (self.dtype, error_dtype(self.dtype))[: 1 + self.uncertainty]

    @cached_property
    def footprint(self) -> Footprint:
        """The grid and the halo that suit all of the networks."""
        each = [adapters.footprint(variant, self.series is not None) for variant in self.variants]
        return Footprint(math.lcm(*(f.grid for f in each)), max(f.halo for f in each))

    def needed(self, region: Region, shape: Sequence[int]) -> Region:
        """What must be read to denoise a region: its halo, and its neighbouring planes."""
        read = regions.grow(region, self.axes, shape, self.footprint.halo, self.footprint.grid)
        margin = max(invalid.REACH, self.series.margin if self.series else 0)
        read = regions.grow(read, self.axes, shape, margin + self.footprint.grid, 1)
        if self.series is None:
            return read
        axis = self.series.axis
        return regions.along(read, axis, self.series.needed(region[axis], shape[axis]))

    def transposed(self, order: list[int]) -> "Plan":
        """The plan for `image.transpose(order)`."""
        axes, series = "".join(self.axes[axis] for axis in order), self.series
        series = series and series.transposed(order)
        return replace(self, axes=axes, noise=self.noise.transposed(order), series=series)

    @property
    def _channel_axis(self) -> int | None:
        return channel_axis(self.noise.numbers.shape, self.axes)

    @cached_property
    def warning(self) -> str:
        """Sentences if the noise is not the model's, or if there is next to none to remove."""
        faint = faint_channels(self.noise, self._channel_axis)
        if self.noise_given or self.structure or not any(faint):
            return self.unfamiliar
        numbers = ", ".join(str(i) for i, is_faint in enumerate(faint, 1) if is_faint)
        where = "" if all(faint) else f" in channel {numbers}"
        return f"{NO_NOISE.format(where=where)} {self.unfamiliar}".strip()

    def record(self) -> dict[str, Any]:
        """How a result is made, as plain values."""
        used = [self.variants[number] for number in np.unique(self.chosen)]
        sigmas = np.ravel(summarise(self.noise, self._channel_axis).sigma)
        remarks = {"filtered": str(self.structure), "warning": self.warning}
        return {
            "software": f"napari-prdenoise {version('napari-prdenoise')}",
            "model": self.model_name,
            "variant": " and ".join(variant.label for variant in used),
            "weights": " ".join(variant.fingerprint for variant in used),
            "axes": self.axes,
            "context": self.series and self.axes[self.series.axis],
            "neighbours": self.context,
            "noise": [float(f"{sigma:.3g}") for sigma in sigmas],
            "noise_source": "given" if self.noise_given else "measured",
            "spikes": self.spikes,
            "strength": self.strength,
            "dtype": str(self.dtype),
            "device": str(self.device),
        } | {key: text for key, text in remarks.items() if text}
