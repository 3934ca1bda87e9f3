"""Clean images, and random crops of them."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from string import ascii_letters, digits

import imageio.v3 as iio
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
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
SMALLEST_SIDE = 128
HELD_OUT = 0.05


class Atlas:
    """Images (channel, Y, X) of any sizes in one tensor, from which one lookup cuts many crops."""

    def __init__(self, images: list[Tensor], device: torch.device) -> None:
        self.pixels = torch.cat([image.flatten(1) for image in images], 1).to(device)
        self.sizes = torch.tensor([image.shape[1:] for image in images], device=device)
        self.starts = self.sizes.prod(1).cumsum(0) - self.sizes.prod(1)

    def crops(self, count: int, size: int) -> Tensor:
        """Random crops. An image that is smaller than they are is mirrored."""
        which = torch.randint(len(self.sizes), (count,), device=self.sizes.device)
        sides = self.sizes[which, :, None]
        corners = (torch.rand_like(sides, dtype=torch.float32) * (sides - size + 1).relu()).long()
        index = (corners + torch.arange(size, device=sides.device)) % (2 * sides)
        rows, columns = index.minimum(2 * sides - 1 - index).unbind(1)
        rows = self.starts[which, None] + rows * sides[:, 1]
        crops = self.pixels[:, rows[:, :, None] + columns[:, None]]
        return crops.transpose(0, 1).to(torch.float32, memory_format=torch.contiguous_format)


@dataclass(frozen=True)
class Scenes:
    """Images in 0..1. Each method returns `count` clean crops of one kind."""

    photos: Atlas
    shrunk: Atlas
    cells: Atlas
    text: Atlas
    sources: Counter[str]

    @property
    def channels(self) -> int:
        """1 for gray scenes, and 3 for RGB."""
        return len(self.photos.pixels)

    def photo(self, count: int, size: int) -> Tensor:
        """Photographs as they are, or a little shrunk."""
        return self.photos.crops(count, size)

    def grainy_photo(self, count: int, size: int) -> Tensor:
        """Photographs with a grain so far below their texture that it counts as part of it."""
        x = self.photo(count, size)
        grain = (rms(x.diff()) * uniform(x, 0, 0.25)).clamp_max(uniform(x, 1, 2.8) / 255)
        return x + grain * torch.randn_like(x)

    def clean_photo(self, count: int, size: int) -> Tensor:
        """Photographs shrunk until their own grain and JPEG artefacts are gone."""
        return self.shrunk.crops(count, size)

    def soft_photo(self, count: int, size: int) -> Tensor:
        """Photographs with the blur of a lens that the sensor out-resolves."""
        x = filters.enlarge(self.clean_photo(count, size), scalar(1.15, 2.2) ** 2, (size, size))
        return x.clamp(0, 1) ** log_uniform(x, 0.8, 2.5 if self.channels == 1 else 1.5)

    def filmy_photo(self, count: int, size: int) -> Tensor:
        """Photographs with the soft, faint grain that a picture has before any noise is added."""
        x = self.soft_photo(count, size) if scalar(0, 1) < 0.5 else self.clean_photo(count, size)
        grain = filters.filtered(torch.randn_like(x), filters.random_response(x, 1.1))
        return x + grain * rms(x - x.mean((2, 3), keepdim=True)) * uniform(x, 0.02, 0.1)

    def dim_photo(self, count: int, size: int) -> Tensor:
        """Soft photographs of little contrast, as a small part of a large picture has."""
        x = self.soft_photo(count, size)
        return x.mean((2, 3), keepdim=True).lerp(x, log_uniform(x, 0.08, 0.7)) * uniform(
            x, 0.3, 1.1
        )

    def microscopy(self, count: int, size: int) -> Tensor:
        """Micrographs; in colour, an unrelated one in each channel."""
        x = self.cells.crops(count * self.channels, size)
        x[: len(x) // 4] = filters.enlarge(x[: len(x) // 4], scalar(1.1, 2), (size, size))
        x = x.clamp_min(0) ** log_uniform(x, 0.7, 1.4) * uniform(x, 0.4, 1.1)
        return x[torch.randperm(len(x))].reshape(count, self.channels, size, size)

    def bright_microscopy(self, count: int, size: int) -> Tensor:
        """Micrographs with many times a photograph's contrast."""
        x = self.microscopy(count, size)
        return x * log_uniform(x, 1, 20)

    def contrasty_photo(self, count: int, size: int) -> Tensor:
        """Photographs with up to five times their contrast."""
        x = self.clean_photo(count, size) if scalar(0, 1) < 0.5 else self.soft_photo(count, size)
        return x * log_uniform(x, 1, 5)

    def background(self, count: int, size: int) -> Tensor:
        """Flat fields and gentle gradients."""
        like = self.photo(count, 1)
        index = torch.linspace(-0.5, 0.5, size, device=like.device)
        slope = uniform(like, -1, 1) * index + uniform(like, -1, 1) * index[:, None]
        return log_uniform(like, 0.03, 0.8, self.channels) * (1 + chance(like, 0.5) * slope)

    def glow(self, count: int, size: int) -> Tensor:
        """Smooth light, whose brightness varies by up to a few hundred times."""
        like = self.photo(count, size)
        light = (filters.smooth_field(like[:, :1], 3) * uniform(like, 0.2, 1.6)).exp()
        return light / light.amax((2, 3), keepdim=True) * uniform(like, 0.5, 1, self.channels)


def _versions(image: np.ndarray, scales: tuple[float, ...]) -> list[Tensor]:
    """Shrinking gives more varied and cleaner detail."""
    x = torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)[None].float()
    sized = (F.interpolate(x, scale_factor=s, mode="bicubic", antialias=True)[0] for s in scales)
    return [v.clamp_min(0).half() for v in sized if min(v.shape[1:]) >= SMALLEST_SIDE]


def _photo(path: Path, channels: int) -> np.ndarray:
    image = iio.imread(path, mode="RGB") / np.float32(255)
    return image if channels == 3 else image @ np.array([0.299, 0.587, 0.114], np.float32)


def _micrograph(path: Path) -> list[Tensor]:
    image = np.atleast_3d(iio.imread(path)).mean(2, dtype=np.float32)
    low, high = np.percentile(image, [0.1, 99.9]).tolist()
    image = (image - low) / max(high - low, 1)
    # These images have faint noise of their own, which a network must not learn to keep.
    smooth, sharp = gaussian_filter(image, 0.6), gaussian_filter(image, 0.45)
    return _versions(smooth, (1, 1, 0.75)) + _versions(sharp, (1, 0.55, 0.38))


def _page(height: int) -> Tensor:
    """Lines of random letters of this height; those of odd heights have no antialiasing."""
    rng, page = np.random.default_rng(height), Image.new("L", (384, 384))
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(height)
    pen.fontmode = "1" if height % 2 else "L"
    for top in range(0, page.height, 4 * height):
        letters = rng.choice(list(ascii_letters + digits + "..::--==__      " * 2), 80)
        pen.text((0, top), "".join(letters), 255, font)
    return torch.tensor(np.array(page))[None].half() / 255


def load_scenes(folder: Path, channels: int, device: torch.device) -> tuple[Scenes, Scenes]:
    """Training and validation scenes. The last files of each folder are held out."""
    images: dict[tuple[bool, str], list[Tensor]] = defaultdict(list)
    sources: dict[bool, Counter[str]] = defaultdict(Counter)
    folders = [folder / PHOTOS, *sorted((folder / MICROSCOPY).glob("*/"))]
    for source in (f for f in folders if f.name != TOO_GRAINY):
        paths = sorted([*source.glob("*.png"), *source.glob("*.jpg")])
        for i, path in enumerate(paths):
            held_out = i >= len(paths) - max(1, round(HELD_OUT * len(paths)))
            sources[held_out][source.name] += 1
            if source.name == PHOTOS:
                photo = _photo(path, channels)
                images[held_out, "photos"] += _versions(photo, (1, 0.85, 0.7))
                images[held_out, "shrunk"] += _versions(photo, (0.55, 0.42))
            else:
                images[held_out, "cells"] += _micrograph(path)
    kinds = "photos", "shrunk", "cells"
    if not all(images[held_out, kind] for held_out in (False, True) for kind in kinds):
        raise ValueError(
            f"Training needs two or more images, at least {2 * SMALLEST_SIDE} pixels a side, in "
            f"{folder / PHOTOS} and in a subfolder of {folder / MICROSCOPY}."
        )
    text = Atlas([_page(height) for height in (8, 9, 10, 11, 12, 13, 15, 18, 21, 28)], device)

    def scenes(held_out: bool) -> Scenes:
        photos, shrunk, cells = (Atlas(images[held_out, kind], device) for kind in kinds)
        return Scenes(photos, shrunk, cells, text, sources[held_out])

    return scenes(False), scenes(True)
