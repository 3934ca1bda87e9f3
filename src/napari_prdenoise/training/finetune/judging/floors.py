"""Fine structures that a tuned model must not take for the user's noise."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from napari_prdenoise.arrays import ImageArray
from napari_prdenoise.inference.engine import denoise_region
from napari_prdenoise.inference.planning import make_plan
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.models.model import Model, Variant
from napari_prdenoise.settings import Settings
from napari_prdenoise.training.finetune.synthetic.scenes import SIDE, seeded
from napari_prdenoise.training.finetune.synthetic.sources import NoiseSource

# Under noise that keeps even the base from a floor, the tuned model may be this many dB worse.
TOLERANCE = 0.5


def _scenes() -> dict[str, tuple[np.ndarray, float]]:
    """Scenes in units of the noise, each with the least gain in dB that it must get."""
    rng, shape = np.random.default_rng(0), (SIDE, SIDE)

    def spots(share: float, width: float) -> np.ndarray:
        points = (rng.random(shape) < share) * rng.uniform(0.3, 1, shape)
        return gaussian_filter(points, width, mode="wrap") * 2 * np.pi * width**2

    def texture(width: float, hollow: float = 0) -> np.ndarray:
        field = gaussian_filter(rng.normal(size=shape), width, mode="wrap")
        field -= hollow * gaussian_filter(field, width, mode="wrap")
        return field / field.std() + 3

    return {
        "faint spots": (15 * spots(0.002, 0.8), 3),
        "dense spots": (15 * spots(0.02, 1.3), 5),
        "bright, dense spots": (100 * spots(0.06, 0.8), -0.5),
        "grains": (4.5 * texture(0.9, 1), 0),
        "fine texture": (3.3 * texture(1), -0.5),
        "strong texture": (33 * texture(1.5), -0.5),
    }


class Floors:
    """The scenes under a source's noise, denoised just as the user's images would be."""

    def __init__(self, source: NoiseSource, base: Variant, device: str) -> None:
        self._base, self._device = base, device
        self._cases: dict[str, tuple[np.ndarray, np.ndarray, float]] = {}
        self._base_gains: dict[str, float] = {}
        with seeded(2):
            for name, (scene, floor) in _scenes().items():
                clean = source.intensities[0] + source.sigma * torch.from_numpy(scene).float()
                pair = torch.cat([clean + source.draw(clean), clean]).double() * source.unit
                self._cases[name] = pair[0].numpy(), pair[1].numpy(), floor

    def _gain(self, variant: Variant, noisy: np.ndarray, clean: np.ndarray) -> Job[float]:
        image = ImageArray(noisy, "SYX")
        plan = yield from make_plan(image, Settings(Model("", (variant,)), device=self._device))
        result = yield from part_of(denoise_region(plan, image), 0, 0, 1)
        before, after = (np.nanmean(np.square(x - clean)) for x in (noisy, result.pixels))
        return float(10 * np.log10(before / after))

    def broken_by(self, variant: Variant) -> Job[str]:
        """The name of a scene that falls under its floor and clearly under the base, if any."""
        for name, (noisy, clean, floor) in self._cases.items():
            if (gain := (yield from self._gain(variant, noisy, clean))) >= floor:
                continue
            if name not in self._base_gains:
                self._base_gains[name] = yield from self._gain(self._base, noisy, clean)
            if not gain >= self._base_gains[name] - TOLERANCE:
                return name
        return ""
