"""Everything that depends on the whole image, settled once before any of it is denoised."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from napari_prdenoise.inference import held
from napari_prdenoise.inference.axes import is_rgb, resolve_axes
from napari_prdenoise.inference.casting import result_dtype
from napari_prdenoise.inference.colour import is_true_colour
from napari_prdenoise.inference.devices import Device, choose_device
from napari_prdenoise.models import Model, Variant, load_model
from napari_prdenoise.settings import Settings

DEFAULT_TILE = {"cpu": 512, "mps": 1024, "cuda": 1536}


@dataclass(frozen=True)
class Plan:
    axes: str
    model_name: str
    variant: Variant
    strength: float
    dtype: np.dtype
    device: Device
    tile: int

    @property
    def grid(self) -> int:
        return int(np.lcm(self.variant.network.grid, held.CELL))

    @property
    def halo(self) -> int:
        """How many pixels around a region must be read to denoise it exactly."""
        return self.variant.network.halo + held.REACH

    def record(self) -> dict[str, Any]:
        """How a result was made, as plain values."""
        return {
            "software": f"napari-prdenoise {version('napari-prdenoise')}",
            "model": self.model_name,
            "variant": "colour" if self.variant.channels == 3 else "gray",
            "weights": self.variant.fingerprint,
            "axes": self.axes,
            "strength": self.strength,
            "dtype": str(self.dtype),
            "device": str(self.device),
        }


def choose_variant(model: Model, image: Any, axes: str) -> Variant:
    gray, colour = model.variant(1), model.variant(3)
    if gray is not None:
        return colour if colour is not None and is_true_colour(image, axes) else gray
    if colour is None or not is_rgb(image, axes):
        raise ValueError(
            f"'{model.name}' is a colour model, but the image is not RGB. Use a gray one."
        )
    return colour


def make_plan(image: Any, settings: Settings) -> Plan:
    """Check the settings against the image, of which at most a small sample is read."""
    axes = resolve_axes(image, settings.axes)
    dtype = result_dtype(image.dtype, settings.dtype)
    device, model = choose_device(settings.device), load_model(settings.model)
    variant = choose_variant(model, image, axes)
    tile = int(settings.tile or DEFAULT_TILE[device.where.type])
    return Plan(axes, model.name, variant, float(settings.strength), dtype, device, tile)
