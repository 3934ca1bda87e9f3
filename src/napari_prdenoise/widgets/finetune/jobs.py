"""Fine-tuning for the widgets. It runs in workers, which is where torch is imported."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from skimage.draw import polygon2mask

from napari_prdenoise.arrays import ImageArray, ImagePair, Region, regions
from napari_prdenoise.arrays.axes import to_planes
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.settings import Settings
from napari_prdenoise.training.finetune.data import TuningData
from napari_prdenoise.training.finetune.results import TuningResult
from napari_prdenoise.widgets.common import Source
from napari_prdenoise.widgets.common.drawings import bounding_region
from napari_prdenoise.workflows.finetune import tune_and_keep


class Drawn(NamedTuple):
    """A layer. Any `outlines`, in (y, x), limit the region in every plane."""

    source: Source
    outlines: Sequence[np.ndarray] = ()


def _image(source: Source) -> ImageArray:
    return ImageArray.of(source.data, source.header().axes)


def _inside(image: ImageArray, outlines: Sequence[np.ndarray]) -> tuple[Region, np.ndarray]:
    """The region around the outlines, and which of its pixels (Y, X) lie within them."""
    vertices = np.vstack(outlines)
    region, relative = bounding_region(regions.whole(image.shape), image.axes, vertices)
    size = [regions.shape_of(region)[image.axes.index(letter)] for letter in "YX"]
    masks = [polygon2mask(size, outline + relative[0] - vertices[0]) for outline in outlines]
    return region, np.any(masks, 0)


@dataclass(frozen=True)
class _Masked:
    """A region of an image, with NaN outside a mask. It is read only as far as it is asked for."""

    image: ImageArray
    region: Region
    mask: np.ndarray
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, part: Region) -> np.ndarray:
        pairs, axes = zip(self.region, part, strict=True), self.image.axes
        pixels = self.image.read(
            tuple(slice(o.start + s.start, o.start + s.stop) for o, s in pairs)
        )
        pixels, inside = pixels.astype(self.dtype), self.mask[*(part[axes.index(a)] for a in "YX")]
        to_planes(pixels, axes)[..., ~inside] = np.nan
        return pixels


def _cut_out(drawn: Drawn) -> ImageArray:
    image = _image(drawn.source)
    if not drawn.outlines:
        return image
    region, mask = _inside(image, drawn.outlines)
    if not mask.any():
        raise ValueError(f"The shapes lie outside {drawn.source.name}. Draw them on the image.")
    part = _Masked(image, region, mask, regions.shape_of(region), np.dtype(np.float64))
    return ImageArray(part, image.axes)


def _pair(noisy: Drawn, clean: Source) -> ImagePair:
    pair = ImagePair.of(noisy.source.data, clean.data, noisy.source.header().axes)
    if not noisy.outlines:
        return pair
    region, mask = _inside(pair.first, noisy.outlines)
    return replace(pair, region=region, mask=mask)


def _in_whole_layers(tuned: TuningResult, noisy: dict[str, Drawn]) -> TuningResult:
    """With the empty parts counted from each layer's corner, and not from its region's."""
    parts, report = [], tuned.model.report
    for part in tuned.empty:
        corner, (source, outlines) = [0, 0], noisy[part.name]
        if outlines:
            image = _image(source)
            corner = [_inside(image, outlines)[0][image.axes.index(a)].start for a in "YX"]
        parts.append(part.moved(*corner))
        report = report.replace(str(part), str(parts[-1]))
    return replace(tuned, model=replace(tuned.model, report=report), empty=tuple(parts))


def tune_layers(
    noisy: dict[str, Drawn],
    clean: Sequence[Source],
    blank: Drawn | None,
    settings: Settings,
    name: str,
    seconds: float,
    stop: threading.Event,
) -> Job[TuningResult]:
    """Fine-tune on named layers, with a reference for each or none, and keep a better model."""
    sources = [*(x.source for x in noisy.values()), *clean, *([blank.source] if blank else [])]
    files = tuple(source.path for source in sources if source.path)
    if clean:
        pairs = {key: _pair(a, b) for (key, a), b in zip(noisy.items(), clean, strict=True)}
        data = TuningData(pairs, files=files)
    else:
        images = {key: _cut_out(drawn) for key, drawn in noisy.items()}
        data = TuningData(noisy=images, blank=blank and _cut_out(blank), files=files)
    return _in_whole_layers((yield from tune_and_keep(data, settings, name, seconds, stop)), noisy)


def sort_pair(first: Source, second: Source) -> Job[list[int]]:
    """The numbers of the noisy and the clean of two layers of one shape, or [] if unrelated."""
    yield Progress(0, 1)
    from napari_prdenoise.training.finetune.evidence.sorting import noisy_and_clean

    return noisy_and_clean(ImagePair.of(first.data, second.data, first.header().axes))
