"""Clean images, and random crops of them."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter
from torch import Tensor

from napari_prdenoise.training.pretrain.synthesis import filters
from napari_prdenoise.training.pretrain.synthesis.sampling import (
    chance,
    log_uniform,
    rms,
    scalar,
    uniform,
)

PHOTOS = "bsds400-color"
MICROSCOPY = "microscopy"
TOO_GRAINY = "neubias-em"
LARGEST_CROP = 128
HELD_OUT = 0.05


def _crops(images: list[Tensor], count: int, size: int) -> Tensor:
    crops = []
    for which, y, x in torch.rand(count, 3).tolist():
        image = images[int(which * len(images))]
        top, left = int(y * (image.shape[1] - size + 1)), int(x * (image.shape[2] - size + 1))
        crops.append(image[:, top : top + size, left : left + size])
    return torch.stack(crops).float()


@dataclass(frozen=True)
class Scenes:
    """Images in 0..1. Each method returns `count` clean crops of one kind."""

    photos: list[Tensor] = field(default_factory=list)
    shrunk: list[Tensor] = field(default_factory=list)
    cells: list[Tensor] = field(default_factory=list)
    sources: Counter[str] = field(default_factory=Counter)

    @property
    def channels(self) -> int:
        return len(self.photos[0])

    def photo(self, count: int, size: int) -> Tensor:
        return _crops(self.photos, count, size)

    def grainy_photo(self, count: int, size: int) -> Tensor:
        """Photographs with a grain so far below their texture that it counts as part of it."""
        x = self.photo(count, size)
        grain = (rms(x.diff()) * uniform(x, 0, 0.25)).clamp_max(uniform(x, 1, 2.8) / 255)
        return x + grain * torch.randn_like(x)

    def clean_photo(self, count: int, size: int) -> Tensor:
        """Photographs shrunk until their own grain and JPEG artefacts are gone."""
        return _crops(self.shrunk, count, size)

    def soft_photo(self, count: int, size: int) -> Tensor:
        """Photographs with the blur of a lens that the sensor out-resolves."""
        x = filters.enlarge(self.clean_photo(count, size), scalar(1.15, 2.2) ** 2, (size, size))
        return x.clamp(0, 1) ** log_uniform(x, 0.8, 2.5 if self.channels == 1 else 1.5)

    def microscopy(self, count: int, size: int) -> Tensor:
        """Micrographs; in colour, an unrelated one in each channel."""
        x = _crops(self.cells, count * self.channels, size)
        if scalar(0, 1) < 0.25:
            x = filters.enlarge(x, scalar(1.1, 2), (size, size))
        x = x.clamp_min(0) ** log_uniform(x, 0.7, 1.4) * uniform(x, 0.4, 1.1)
        return x.reshape(count, self.channels, size, size)

    def bright_microscopy(self, count: int, size: int) -> Tensor:
        """Micrographs with many times a photograph's contrast."""
        x = self.microscopy(count, size)
        return x * log_uniform(x, 1, 20)

    def contrasty_photo(self, count: int, size: int) -> Tensor:
        x = self.clean_photo(count, size) if scalar(0, 1) < 0.5 else self.soft_photo(count, size)
        return x * log_uniform(x, 1, 5)

    def background(self, count: int, size: int) -> Tensor:
        """Flat fields and gentle gradients."""
        like = self.photo(count, 1)
        index = torch.linspace(-0.5, 0.5, size, device=like.device)
        slope = uniform(like, -1, 1) * index + uniform(like, -1, 1) * index[:, None]
        return log_uniform(like, 0.03, 0.8, self.channels) * (1 + chance(like, 0.5) * slope)


def _versions(image: np.ndarray, scales: tuple[float, ...], device: torch.device) -> list[Tensor]:
    """Shrinking gives more varied and cleaner detail."""
    x = torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)[None].float()
    sized = (F.interpolate(x, scale_factor=s, mode="bicubic", antialias=True)[0] for s in scales)
    return [
        v.clamp_min(0).to(device, torch.half) for v in sized if min(v.shape[1:]) >= LARGEST_CROP
    ]


def _photo(path: Path, channels: int) -> np.ndarray:
    image = iio.imread(path, mode="RGB") / np.float32(255)
    return image if channels == 3 else image @ np.array([0.299, 0.587, 0.114], np.float32)


def _micrograph(path: Path, device: torch.device) -> list[Tensor]:
    image = np.atleast_3d(iio.imread(path)).mean(2, dtype=np.float32)
    low, high = np.percentile(image, [0.1, 99.9]).tolist()
    image = (image - low) / max(high - low, 1)
    # These images have faint noise of their own, which a network must not learn to keep.
    smooth, sharp = gaussian_filter(image, 0.6), gaussian_filter(image, 0.45)
    return _versions(smooth, (1, 1, 0.75), device) + _versions(sharp, (1, 0.55, 0.38), device)


def load_scenes(folder: Path, channels: int, device: torch.device) -> tuple[Scenes, Scenes]:
    """Training and validation scenes. The last files of each folder are held out."""
    training, validation = Scenes(), Scenes()
    folders = [folder / PHOTOS, *sorted((folder / MICROSCOPY).glob("*/"))]
    for source in (f for f in folders if f.name != TOO_GRAINY):
        paths = sorted([*source.glob("*.png"), *source.glob("*.jpg")])
        kept = len(paths) - max(1, round(HELD_OUT * len(paths)))
        for i, path in enumerate(paths):
            scenes = training if i < kept else validation
            scenes.sources[source.name] += 1
            if source.name == PHOTOS:
                photo = _photo(path, channels)
                scenes.photos.extend(_versions(photo, (1, 0.85, 0.7), device))
                scenes.shrunk.extend(_versions(photo, (0.55, 0.42), device))
            else:
                scenes.cells.extend(_micrograph(path, device))
    if not (training.shrunk and training.cells):
        raise ValueError(
            f"Training needs two or more images, at least {2 * LARGEST_CROP} pixels a side, in "
            f"{folder / PHOTOS} and in a subfolder of {folder / MICROSCOPY}."
        )
    return training, validation
