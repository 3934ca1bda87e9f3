"""How one channel's planes reach a network, and how its answer comes back in their units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_prdenoise.inference.backends.devices import Device
from napari_prdenoise.inference.backends.runner import predict_noise
from napari_prdenoise.inference.noise import anscombe
from napari_prdenoise.inference.noise.anscombe import Stabiliser, natural_sigma
from napari_prdenoise.inference.noise.readings import Reading
from napari_prdenoise.models.model import Variant

# Planes are scaled to about this range: far from both ends of what float16 holds.
RANGE_BITS = 8
# The noise is put this far inside the trained range, since its estimate can be off.
LEEWAY = 1.1


@dataclass(frozen=True)
class Treatment:
    """A variant that knows only some `sigmas` needs a stabiliser. Without one, it does nothing."""

    variant: Variant
    stabiliser: Stabiliser | None = None

    @classmethod
    def fitted(cls, variants: Sequence[Variant], readings: Sequence[Reading]) -> "Treatment":
        """The variant whose range of noise is nearest, for one channel or for three colours."""
        if not all(reading.variance > 0 for reading in readings):
            return cls(variants[0])
        sigma, ranges = natural_sigma(readings), {v: v.sigmas for v in variants if v.sigmas}
        variant = min(ranges, key=lambda v: max(ranges[v][0] / sigma, sigma / ranges[v][1]))
        sigma = min(max(sigma, ranges[variant][0] * LEEWAY), ranges[variant][1] / LEEWAY)
        return cls(variant, Stabiliser.of(readings, sigma / 255))

    @property
    def halo(self) -> int:
        return self.variant.network.halo + (anscombe.REACH if self.variant.sigmas else 0)

    def noise(self, planes: np.ndarray, device: Device) -> np.ndarray:
        """For float planes (n, channels, Y, X), and after the channels any neighbouring planes.

        NaN is a missing pixel.
        """
        if self.variant.sigmas is None:
            return self._blind_noise(planes, device)
        if self.stabiliser is None:
            return np.zeros_like(planes)
        even = self.stabiliser.apply(planes)
        noise = predict_noise(self.variant, device, even)
        # Tuning can teach a network to remove noise that the estimate does not see.
        return self.stabiliser.undo(even, noise, guarded=not self.variant.tuned)

    @np.errstate(over="ignore")  # A neighbour can be of any size, and the network limits it.
    def _blind_noise(self, planes: np.ndarray, device: Device) -> np.ndarray:
        own = planes[:, : self.variant.channels]
        low = np.fmin.reduce(own, axis=(2, 3), keepdims=True)
        span = np.fmax.reduce(np.fmax.reduce(own, axis=(2, 3), keepdims=True) - low, 1)[:, None]
        # Scaling by a power of two is exact, so it cannot make one tile differ from the next.
        limit = np.finfo(planes.dtype).maxexp - 2
        exponent = (RANGE_BITS - np.frexp(np.nan_to_num(span))[1]).clip(-limit, limit)
        scale = np.ldexp(planes.dtype.type(1), exponent)
        batch = planes - low
        batch *= scale
        return predict_noise(self.variant, device, batch.astype(np.float32, copy=False)) / scale
