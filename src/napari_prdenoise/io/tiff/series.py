"""Sorts the pages of a TIFF into series, so that each plane is in one and none is made up."""

import itertools
import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tifffile

from napari_prdenoise.arrays.axes import UNKNOWN, guess_axes
from napari_prdenoise.io.metadata import Step
from napari_prdenoise.io.scenes import full_parts, incomplete
from napari_prdenoise.io.tiff.pixels import CUT_SHORT

RGB = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)


@dataclass(frozen=True)
class Series:
    """Pages that form one image.

    Attributes
    ----------
    pages
        In C order. The first stands for all, if their bytes follow each other.
    index
        Which of the file's descriptions of images applies, if any.
    picked
        For a part of an unfinished acquisition, the indices that it has along each axis.
    steps
        Any calibration that came with the layout.
    """

    pages: list[Any]
    shape: tuple[int, ...]
    axes: str
    index: int | None = None
    name: str = ""
    is_pyramid: bool = False
    picked: dict[str, list[int]] = field(default_factory=dict)
    steps: dict[str, Step] = field(default_factory=dict)
    note: str = ""

    @property
    def key(self) -> tifffile.TiffPage:
        """The page that tells how all of them are stored."""
        return self.pages[0].keyframe


def _with_samples(axes: str, key: tifffile.TiffPage) -> str:
    """With S only for what really is colour or alpha."""
    colours = 3 if key.photometric in RGB else 1
    alpha = sum(extra in ALPHA for extra in key.extrasamples[:1])
    if key.samplesperpixel == colours + alpha:
        return axes
    return axes.replace("S", UNKNOWN if "C" in axes else "C")


def _of_pages(pages: list[Any], sizes: dict[str, int], **more: Any) -> Series:
    key, kept = pages[0].keyframe, {letter: size for letter, size in sizes.items() if size > 1}
    axes = _with_samples("".join(kept) + key.axes, key)
    return Series(pages, (*kept.values(), *key.shape), axes, **more)


def _acquired(pages: list[Any], sizes: dict[str, int], **more: Any) -> list[Series]:
    """The planes of an acquisition that may have stopped or skipped some. Those are None."""
    numbers = np.arange(len(pages)).reshape(*sizes.values())
    there = np.reshape([page is not None for page in pages], numbers.shape)
    parts = list(full_parts(there, [np.arange(size) for size in numbers.shape]))
    if not there.all():
        more["note"] = incomplete(there.sum(), len(parts))
    found = []
    for picks in parts:
        picked = {letter: pick.tolist() for letter, pick in zip(sizes, picks, strict=True)}
        own = [pages[number] for number in numbers[np.ix_(*picks)].ravel()]
        found.append(_of_pages(own, {a: len(p) for a, p in picked.items()}, picked=picked, **more))
    return found


def _micro_manager(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> list[Series]:
    """Each stage position, which tifffile calls R, is a series."""
    declared = dict(zip(series.axes, series.shape, strict=True))
    sizes = {letter: declared.get(letter, 1) for letter in "RTZC"}
    stored = [*(a for a in series.axes if a in sizes), *(a for a in sizes if a not in series.axes)]
    numbers = np.arange(len(series)).reshape([sizes[letter] for letter in stored])
    numbers = numbers.transpose([stored.index(letter) for letter in sizes])
    del sizes["R"]
    index_map = (tiff.micromanager_metadata or {})["IndexMap"]
    first = 0 if series.is_multifile else int(index_map[:, 3].min())
    return [
        part
        for position, own in enumerate(numbers, first)
        for part in _acquired([series[int(i)] for i in own.ravel()], sizes, index=position)
    ]


def _scanimage(tiff: tifffile.TiffFile, pages: list[Any]) -> list[Series]:
    """The settings tell what was planned. Only the pages tell how far it went."""
    settings = (tiff.scanimage_metadata or {}).get("FrameData", {})

    def number(*names: str, default: float = 1) -> float:
        values = (settings.get(f"SI.{name}") for name in names)
        return next((v for v in values if isinstance(v, int | float) and 0 < v < math.inf), default)

    channels = np.size(settings.get("SI.hChannels.channelSave", 1)) or 1
    averaged, fast = number("hScan2D.logAverageFactor"), settings.get("SI.hFastZ.enable")
    repeats = max(int(number("hStackManager.framesPerSlice") // averaged), 1)
    slices = int(number("hStackManager.actualNumSlices", "hStackManager.numSlices"))
    if not settings.get("SI.hStackManager.enable", True):
        slices = 1
    volume = slices * repeats
    if fast:  # Frames taken while the focus flies back are in the file too.
        if settings.get("SI.hFastZ.discardFlybackFrames", True):
            volume += int(number("hFastZ.numDiscardFlybackFrames", default=0))
        volume = int(number("hStackManager.numFramesPerVolumeWithFlyback", default=volume))
    frames = math.ceil(len(pages) / channels)
    volumes, period = math.ceil(frames / volume), 1
    if slices == 1:
        sizes = {"T" if "SI.hChannels.channelSave" in settings else UNKNOWN: frames}
    elif repeats == 1 or volume != slices * repeats:
        sizes, period = {"T": volumes, "Z": volume}, volume if fast else 0
    else:
        sizes = {UNKNOWN: volumes, "Z": slices, "T": repeats}
    sizes["C"] = channels

    steps = {}
    if period and (rate := number("hRoiManager.scanFrameRate", default=0)):
        steps["T"] = Step(period * averaged / rate, "s")
    depth = settings.get("SI.hStackManager.stackZStepSize")
    if slices > 1 and isinstance(depth, int | float) and depth:
        steps["Z"] = Step(abs(depth), "µm")
    return _acquired(pages + [None] * (math.prod(sizes.values()) - len(pages)), sizes, steps=steps)


def _as_declared(tiff: tifffile.TiffFile, index: int) -> Series:
    series = tiff.series[index]
    key, shape, axes = series.keyframe, series.shape, series.axes.upper().replace("I", UNKNOWN)
    count = 1 if series.dataoffset is not None else series.size // key.size
    pages = list(itertools.islice(series, count))
    declared = tiff.is_shaped or (tiff.imagej_metadata or {}).get("images", 1) > 1
    too_few = series.dataoffset is None and len(pages) * key.size < series.size
    if too_few or any(page is None for page in pages) or (declared and series.kind == "generic"):
        raise OSError(CUT_SHORT)
    own, whole = ([size for size in sizes if size > 1] for sizes in (key.shape, shape))
    if whole[len(whole) - len(own) :] != own:  # The description is older than the pixels.
        return _of_pages(pages, {UNKNOWN: series.size // key.size})
    bare = series.kind == "shaped" and "axes" not in (tiff.shaped_metadata or ())[index]
    # tifffile stores a bare array of three or four planes as planar RGB.
    if (bare and ("SYX" in axes or "S" not in axes)) or not {"Y", "X"} <= set(axes):
        axes = guess_axes(shape)
    else:
        axes = _with_samples(axes, key)
    return Series(pages, shape, axes, index, series.name, series.is_pyramidal)


def _were_appended(tiff: tifffile.TiffFile) -> bool:
    """Whether frames were saved one at a time, which leaves each a nameless series of its own."""
    first, described = tiff.series[0], tiff.shaped_metadata or ()
    return (
        len(described) == len(tiff.series) > 1
        and first.axes in ("YX", "YXS")
        and all(entry.keys() <= {"shape", "axes"} for entry in described)
        and all(
            s.shape == first.shape and s.keyframe.hash == first.keyframe.hash for s in tiff.series
        )
    )


def _other_pages(tiff: tifffile.TiffFile, file: tifffile.TiffFile, starts: set[int]) -> list[Any]:
    """The pages of `tiff`, or of a companion, whose pixels begin at none of `starts`."""
    with nullcontext(file) if file is tiff else tifffile.TiffFile(file.filehandle.path) as opened:
        if len(opened.pages) <= len(starts):
            return []
        levels = [page for s in tiff.series for level in s.levels[1:] for page in level]
        known = starts | {page.dataoffsets[0] for page in levels if page is not None}
        pages = (opened.pages[i].aspage() for i in range(len(opened.pages)))
        images = (page for page in pages if page.shape and not (page.is_reduced or page.is_mask))
        return [page for page in images if page.dataoffsets[0] not in known]


def _left_over(tiff: tifffile.TiffFile, found: list[Series]) -> Iterator[Series]:
    """The pages that the metadata does not mention, apart from previews."""
    files = {page.parent: set[int]() for series in found for page in series.pages}
    for series in found:
        starts = files[series.pages[0].parent]
        for page in series.pages:
            files[page.parent].add(page.dataoffsets[0])
        if len(series.pages) == 1:
            start, step = series.pages[0].dataoffsets[0], series.key.nbytes
            end = start + math.prod(series.shape) // series.key.size * step
            starts.update(range(start, min(end, series.key.parent.filehandle.size), step))
    kinds: dict[int, list[Any]] = {}
    for file, starts in files.items():
        for page in _other_pages(tiff, file, starts):
            kinds.setdefault(page.hash, []).append(page)
    for pages in kinds.values():
        note = (
            f"Its metadata leaves out {len(pages)} of its planes, which are kept as another series."
        )
        yield _of_pages(pages, {UNKNOWN: len(pages)}, note=note)


def find_series(tiff: tifffile.TiffFile) -> list[Series]:
    """Every series at full resolution. Raises OSError if planes that should be there are not."""
    first = tiff.series[0]
    if first.kind == "lsm":  # Its other series is of thumbnails.
        return [_as_declared(tiff, 0)]
    if first.kind == "mmstack":
        found = _micro_manager(tiff, first)
    elif first.kind == "scanimage":
        found = _scanimage(tiff, list(first))
    elif _were_appended(tiff):
        pages = [series.keyframe for series in tiff.series]
        found = [_of_pages(pages, {UNKNOWN: len(pages)}, index=0)]
    else:
        found = [_as_declared(tiff, index) for index in range(len(tiff.series))]
    return [*found, *_left_over(tiff, found)]
