"""Seeded test images, and scores for them."""

from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage import data

# The smallest network, for tests of what is read and written.
TINY = Path(__file__).with_name("version-1.safetensors")
# As small, but of the default model's architecture, which measures noise and takes neighbours.
TINY_DEFAULT = TINY.with_name("version-5.safetensors")


def noise(shape, sigma=1.0, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, shape)


def blobs(shape=(96, 96), seed=0):
    """Smooth structure from 20 to 220, in the last two axes."""
    x = gaussian_filter(noise(shape, seed=seed + 1000), 4, axes=(-2, -1))
    return 20 + 200 * (x - x.min()) / (np.ptp(x) or 1)


def noisy_blobs(shape=(96, 96), seed=0, dtype=np.float32):
    return (blobs(shape, seed) + noise(shape, 10, seed)).clip(0, 255).astype(dtype)


def photo():
    return data.astronaut()[40:200, 140:300].astype(np.float32)


def noisy_photo():
    return (photo() + noise(photo().shape, 15)).round().clip(0, 255).astype(np.uint8)


def rms(x):
    return float(np.sqrt(np.mean(np.square(x, dtype=float))))


def agreement(a, b):
    """In dB, with b's range as the peak."""
    b = np.asarray(b, float)
    return 20 * np.log10(np.ptp(b) / max(rms(np.asarray(a, float) - b), 1e-300))


def spot_field(width, side=384, spacing=32, seed=0):
    """Spots of peak 1 at random sub-pixel places, and a mask of where they lie."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:side, :side]
    offsets = rng.uniform(-2, 2, (2, side // spacing, side // spacing)) + spacing / 2
    dy, dx = offsets[:, rows // spacing, columns // spacing]
    distance = np.hypot(rows % spacing - dy, columns % spacing - dx)
    return np.exp(-0.5 * (distance / width) ** 2), distance <= 3 * width + 0.5


def humming(shape=(128, 128), seed=0):
    """A noisy and a clean image. The noise is interference, which the default model keeps."""
    y, x = np.indices(shape[-2:])
    hum = 20 * np.sin(0.9 * x + 0.4 * y + seed)
    return blobs(shape, seed) + hum + noise(shape, 4, seed), blobs(shape, seed)


def gain(noisy, result, clean, where=...):
    """In dB: the error of `noisy` over that of `result`."""
    return 20 * np.log10(rms((noisy - clean)[where]) / rms((result - clean)[where]))


def texture(width, shape=(128, 128), seed=0):
    """A Gaussian random field of unit variance."""
    field = gaussian_filter(noise(shape, seed=seed + 2000), width, mode="wrap")
    return field / field.std()


def puncta(share, width, shape=(128, 128), seed=0):
    """Spots of peak 0.4 to 1 on this share of the pixels."""
    rng = np.random.default_rng(seed + 3000)
    heights = rng.uniform(0.4, 1, shape) * (rng.random(shape) < share)
    return gaussian_filter(heights, width, mode="wrap") * 2 * np.pi * width**2


def specimen(shape=(128, 128), seed=0):
    """Cells with fibres and puncta in them, from 0.1 to about 1."""
    cells = 1 / (1 + np.exp(-4 * texture(9, shape, seed)))
    fibres = np.exp(-8 * texture(4, shape, seed + 1) ** 2)
    return 0.1 + cells * (0.3 + 0.35 * fibres + 0.4 * puncta(0.004, 1.4, shape, seed))


def counted(image, chunks):
    """The image as a dask array, and a list that gains the size of each chunk that is computed."""
    sizes = []

    def decode(block):
        sizes.append(block.size)
        return block

    return da.from_array(image, chunks).map_blocks(decode, meta=image[:0]), sizes


def known_shortfall(request, applies, measured):
    """The bound stands, and the bundled weights miss it."""
    request.applymarker(pytest.mark.xfail(applies, reason=f"the weights reach {measured}"))
