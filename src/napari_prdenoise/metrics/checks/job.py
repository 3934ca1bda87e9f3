"""Checks a result, or a sample of it, tile by tile. torch is loaded once a job runs."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from napari_prdenoise.arrays import ImageArray, ImagePair, Region, regions
from napari_prdenoise.arrays.axes import colour_planes
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.metrics.checks.verdict import SENTENCES, THROUGHOUT, Kind, Verdict
from napari_prdenoise.metrics.windows import (
    MOST_VALUES,
    Patchwork,
    Window,
    mask_in,
    measure_windows,
    sample,
)

if TYPE_CHECKING:
    from napari_prdenoise.inference.plan import Plan

# A quick check takes this share of an image's values, but at least and at most these many.
QUICK_SHARE, QUICK_FEWEST, QUICK_MOST = 0.4, 2**16, 2**20


@dataclass
class _Tally:
    """How many values are suspect for one reason, and the largest place among them."""

    count: int = 0
    largest: int = 0
    place: str = ""

    def add(self, mask: np.ndarray, tile: Region, image: ImageArray) -> None:
        self.count += int(mask.sum())
        labels, _ = ndimage.label(mask.any(0))
        sizes = np.bincount(labels.ravel())[1:]
        if sizes.max() <= self.largest:
            return
        pixels = np.argwhere(labels == sizes.argmax() + 1)
        middle = pixels[np.square(pixels - pixels.mean(0)).sum(1).argmin()]
        inside = dict(zip("YX", middle.tolist(), strict=True))
        self.largest = sizes.max()
        self.place = ", ".join(
            f"{'plane' if letter == 'Q' else letter} {part.start + inside.get(letter, 0)}"
            for letter, part, size in zip(image.axes, tile, image.shape, strict=True)
            if letter != "S" and (size > 1 or letter in "YX")
        )

    def where(self, checked: int) -> str:
        percent = 100 * self.count / checked
        if percent > 100 * THROUGHOUT:
            return "throughout"
        share = f"{percent:.2g}" if percent >= 0.01 else "under 0.01"
        return f"in {share} % of the pixels checked, most of all near {self.place}"


def _check_tile(
    pair: ImagePair, window: Window, tile: Region, limit: float
) -> dict[Kind, np.ndarray]:
    """The masks (sample, Y, X) of what was found."""
    from napari_prdenoise.metrics.checks.plane import check_plane

    noisy, result = (image.read_planes(tile) for image in (pair.first, pair.second))
    noisy[:, ~mask_in(pair, tile)] = np.nan
    step = float(pair.second.dtype.kind != "f" and (noisy != result).any())
    found: dict[Kind, np.ndarray] = {}
    for samples, noise in window.noise_at(tile):
        for kind, mask in check_plane(noisy[samples], result[samples], noise, step, limit):
            if mask.any():
                found.setdefault(kind, np.zeros(noisy.shape, bool))[samples] |= mask
    return found


def check_windows(
    pair: ImagePair, windows: Sequence[Window], allowed: Container[Kind] = ()
) -> Job[Verdict]:
    """Judge a pair's second image, the result, within windows of its first, the noisy one."""
    from napari_prdenoise.metrics.checks.excess import significance

    tiles = [(window, tile) for window in windows for tile in window.tiles()]
    size = sum(regions.size_of(window.region) for window in windows)
    tallies, places = {kind: _Tally() for kind in Kind}, Patchwork(pair.first.shape, np.dtype(bool))
    checked = 0
    for i, (window, tile) in enumerate(tiles):
        suspect = np.zeros(regions.shape_of(tile), bool)
        planes = colour_planes(suspect, pair.axes)
        for kind, mask in _check_tile(pair, window, tile, significance(size)).items():
            if kind not in allowed:
                tallies[kind].add(mask, tile, pair.first)
                planes |= mask
        if suspect.any():
            places.patches.append((tile, suspect))
        checked += planes.shape[-3] * int(mask_in(pair, tile).sum())
        yield Progress(i + 1, len(tiles))
    found = {
        kind: SENTENCES[kind].format(where=tally.where(checked))
        for kind, tally in tallies.items()
        if tally.count
    }
    suspects = sum(patch.sum() for _, patch in places.patches)
    coverage = min(size / regions.size_of(pair.region), 1)
    return Verdict(found, places, coverage, float(suspects / max(checked, 1)))


def check_result(pair: ImagePair, values: int = MOST_VALUES) -> Job[Verdict]:
    """Measure the noise in a pair's first image, and check up to so many values of its second."""
    windows = yield from part_of(measure_windows(pair.first, pair.region, values), 0, 1, 2)
    return (yield from part_of(check_windows(pair, windows), 1, 1, 2))


def _quick_values(shape: Sequence[int]) -> int:
    return int(np.clip(QUICK_SHARE * math.prod(shape), QUICK_FEWEST, QUICK_MOST))


def quick_sample(image: ImageArray) -> list[Region]:
    """All that `quick_check` reads of a result."""
    return sample(regions.whole(image.shape), image.axes, _quick_values(image.shape))


def quick_check(noisy: ImageArray, result: ImageArray, plan: "Plan | None" = None) -> Job[Verdict]:
    """Check a sample that costs little beside denoising.

    The `plan` that made the result spares measuring the noise again. If its strength is under 1,
    noise was left in on purpose, and that is no finding.
    """
    pair = ImagePair(noisy, result, regions.whole(noisy.shape))
    if plan is None:
        return (yield from check_result(pair, _quick_values(noisy.shape)))
    windows = [Window(part, plan, pair.region) for part in quick_sample(noisy)]
    wanted = {Kind.NOISE_LEFT} if plan.strength < 1 else set()
    return (yield from check_windows(pair, windows, wanted))
