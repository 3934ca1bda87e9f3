"""File > Open Sample: images that scikit-image ships, with simulated noise."""

from typing import Any

import numpy as np
from skimage import data

PARTNER_KEY = "prdenoise-clean-partner"

LayerData = tuple[np.ndarray, dict[str, Any], str]


def _layers(name: str, noisy: np.ndarray, clean: np.ndarray, **look: Any) -> list[LayerData]:
    partner = {PARTNER_KEY: f"{name} (clean)"}
    return [
        (clean, {"name": f"{name} (clean)", "visible": False, **look}, "image"),
        (noisy, {"name": f"{name} (simulated noise)", "metadata": partner, **look}, "image"),
    ]


def _eight_bit(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)


def cell() -> list[LayerData]:
    """Photon counts, from 2 in the darkest pixel to about 60."""
    clean = data.cell().astype(np.float32) / 4.4 + 2
    noisy = np.random.default_rng(0).poisson(clean).astype(np.uint16)
    return _layers("cell", noisy, clean, contrast_limits=(0, 60))


def tissue() -> list[LayerData]:
    """An 8-bit RGB stain, with shot noise of one photon for every five levels."""
    clean = data.immunohistochemistry()
    noisy = np.random.default_rng(0).poisson(clean / 5) * 5.0
    return _layers("tissue", _eight_bit(noisy), clean, rgb=True)


def camera() -> list[LayerData]:
    """A gray photograph from 0 to 255, with Gaussian noise of deviation 25."""
    clean = data.camera()
    noisy = np.random.default_rng(0).normal(clean, 25).astype(np.float32)
    return _layers("camera", noisy, clean, contrast_limits=(0, 255))
