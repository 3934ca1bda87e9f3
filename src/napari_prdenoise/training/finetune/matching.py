"""Turns the pairs that people acquire into matched patches to train on."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_prdenoise.arrays import ImagePair, Region, regions
from napari_prdenoise.inference.backends.transfers import upload
from napari_prdenoise.inference.buffer import PlaneBuffer
from napari_prdenoise.inference.noise.metering import measure_planes, meter_for, to_own_units
from napari_prdenoise.inference.series.neighbours import Series, block_means
from napari_prdenoise.inference.tiles import replace_spikes
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.metrics.windows import mask_in
from napari_prdenoise.models.model import load_model
from napari_prdenoise.training.finetune import registration
from napari_prdenoise.training.finetune.patches import Patch, evenly_spaced

SIDE, SMALLEST_SIDE = 512, 48
NOISIER = 0.69
MOST_WARP, MOST_BLUR = 0.15, 0.4


class HarmfulPairError(ValueError):
    """A true pair that would do harm. Among others, it is left out rather than refused."""


def check_size(name: str, sides: Sequence[int]) -> None:
    """Refuse planes that are too small."""
    if min(sides) < SMALLEST_SIDE:
        raise ValueError(
            f"{name} is too small to train and validate on. "
            f"Use at least {SMALLEST_SIDE} x {SMALLEST_SIDE} pixels."
        )


def _regions(pair: ImagePair, count: int) -> list[Region]:
    """Patches that do not overlap. Each channel has its share of them."""
    shape, axes = regions.shape_of(pair.region), pair.axes
    steps = [
        math.ceil(n / math.ceil(n / SIDE)) if a in "YX" else n if a == "S" else 1
        for n, a in zip(shape, axes, strict=True)
    ]
    pieces = list(regions.split(pair.region, steps))
    if pair.mask is not None:
        pieces = [piece for piece in pieces if mask_in(pair, piece).any()]
    return evenly_spaced(sorted(pieces, key=pair.first.channel_of), count)


def hide_spikes(planes: np.ndarray) -> None:
    """A hot pixel in either half would set the gain, and teach nothing."""
    samples = planes[:, None]
    noise = measure_planes(samples, meter_for(load_model("fusion").variants[0]))
    samples[replace_spikes(noise.to_units(upload(samples)).contiguous(), noise, None).numpy()] = (
        np.nan
    )


def _read(pair: ImagePair, region: Region, series: Series | None) -> tuple[Patch, np.ndarray]:
    """A patch whose halves each span about 1, and what they were divided by."""
    noisy, clean = (image.read_planes(region)[None] for image in (pair.first, pair.second))
    units, noisy = to_own_units(noisy)
    # The network never sees a noisy image's flat patches, but a reference's are good targets.
    reference, clean = to_own_units(clean, hide_flat=False)
    for planes in (noisy, clean):
        hide_spikes(planes[0])
    neighbours, counts = np.empty((0, *noisy.shape[1:]), np.float32), np.empty(0, np.float32)
    if series is not None:
        span = series.needed(region[series.axis], pair.first.shape[series.axis])
        wide = regions.grow(region, pair.axes, pair.first.shape, series.margin, 1)
        buffer = PlaneBuffer.read(pair.first, regions.along(wide, series.axis, span))
        neighbours, counts = (x[0].numpy() for x in block_means(buffer, region, series, units))
    spans = np.array([units.unit[0, 0] or 1, reference.unit[0, 0] or 1])
    return Patch(noisy[0], clean[0], neighbours, counts), spans


def _shares_noise(patch: Patch) -> bool:
    """Whether the reference was made from neighbouring planes, which a network would copy.

    Take the finest detail of own = noisy - clean, and of other = neighbour - clean. If the
    reference's noise is independent of both, their variances are equal and their covariance is at
    least 0. If the reference is the mean of n frames, then with

    - the neighbour but not this plane among them, var(other) / var(own) = (n - 1) / (n + 1), which
      is under 0.7 for n up to 5;
    - both among them, cov(own, other) / var(own) = -1 / (n - 1), which is under -0.06 for n up to
      17.
    """
    own = registration.band_pass(patch.noisy - patch.clean, 0, 1)
    for plane in patch.neighbours[patch.counts == 1]:
        other = registration.band_pass(plane - patch.clean, 0, 1)
        if other.var() < 0.7 * own.var() or np.mean(own * other) < -0.06 * own.var():
            return True
    return False


def _check_noise(patches: list[Patch], name: str) -> None:
    """Refuse a reference that is the noisy image itself, or that is clearly noisier.

    The scene adds the same variance to a, the noisy half, and b, the reference. So with independent
    noise, the reference's share of the pair's noise variance is

        1 / 2 + (var(b) - var(a)) / (2 * var(a - b))

    A second frame gives 0.5 and must pass. NOISIER is the share at 1.5 times the noisy image's RMS,
    1.5 ** 2 / (1 + 1.5 ** 2). A difference under 1e-7 of the variance is taken for rounding.
    """
    noisy = clean = difference = 0.0
    for patch in evenly_spaced(patches, 4):
        gaps = (patch.noisy + patch.clean) * 0
        a, b = (registration.band_pass(half + gaps, 0, 2) for half in (patch.noisy, patch.clean))
        noisy, clean, difference = noisy + a.var(), clean + b.var(), difference + (a - b).var()
    if difference <= 1e-7 * noisy:
        raise ValueError(
            f"{name}: the two images are the same. Use a cleaner one, or a second frame."
        )
    if 0.5 + (clean - noisy) / (2 * difference) > NOISIER:
        raise ValueError(f"{name}: the reference is noisier than the noisy image. Swap the two.")


def _check_geometry(patches: list[Patch], name: str) -> None:
    """Refuse a warped or blurred reference, by the median over three patches.

    A model would learn to blur in order to match such a reference, and score well for it. Noise
    alone gives about 0 or less for both figures, so MOST_WARP and MOST_BLUR pass a misfit only
    while it is small beside the noise.
    """
    warp, blur = np.median(
        [registration.warp_and_blur(p.noisy, p.clean) for p in evenly_spaced(patches, 3)], 0
    )
    if warp > MOST_WARP:
        raise HarmfulPairError(
            f"{name}: the reference is rotated, scaled or warped. Register it first."
        )
    if blur > MOST_BLUR:
        raise HarmfulPairError(f"{name}: the reference is blurred. Use one with the same focus.")


def _in_gain(patch: Patch, sums: np.ndarray, span: np.ndarray) -> tuple[Patch, float] | None:
    """The patch with its reference matched in gain and offset, and that gain, if there is one."""
    total = sums.sum(1, keepdims=True)
    sums = np.where((sums > 0.002 * total).all(0), sums, total)
    if not (sums > 0).all():
        return None
    gain = sums[0] / sums[1]
    clean = patch.clean * (gain * span[1] / span[0]).astype(np.float32)[:, None, None]
    noise = np.ma.masked_invalid(patch.noisy - clean)
    if not noise.count():
        return None
    clean += noise.mean((1, 2)).filled(0)[:, None, None]
    return replace(patch, clean=clean), gain.mean()


def _describe(name: str, shift: np.ndarray, gain: float) -> str:
    moved = f"moved by ({shift[0]:zg}, {shift[1]:zg}) pixels in (Y, X)"
    place = moved if shift.any() else "already aligned"
    return f"{name}: the reference was {place}. It was scaled by {gain:.3g} and matched in offset."


def match_pair(
    pair: ImagePair, name: str, count: int, series: Series | None = None
) -> Job[tuple[list[Patch], str]]:
    """Up to `count` matched patches, and a sentence on what was done to the reference.

    Each patch holds planes (samples, Y, X), and any neighbours in the `series`. Its
    reference becomes

        clean = gain * translate(reference, shift) + offset

    1. Each half is scaled to span 1, and invalid pixels become NaN.
    2. `registration.find_shift` gives the shift. A patch without one takes the median of the rest.
    3. `registration.gain_terms` gives a gain for each sample. Its sums are put in common units, so
       that a patch without a shift can take those of its whole channel. A colour with under 0.2 %
       of the sums would have a gain made of noise, and takes that of all colours together. A
       patch whose sums are not positive is dropped.
    4. The offset makes the mean of noisy - clean zero, since denoising keeps the mean.
    5. The pair is checked. Its neighbours are dropped if over 30 % of up to five patches find
       their noise in the reference, so that one false alarm in five does not cost them.

    Raises HarmfulPairError for a warped or blurred reference, and ValueError for a pair that is too
    small, unrelated, identical, swapped or without structure.
    """
    check_size(name, [regions.shape_of(pair.region)[pair.axes.index(letter)] for letter in "YX"])
    places, patches, spans, shifts = _regions(pair, count), [], [], []
    for i, place in enumerate(places):
        patch, span = _read(pair, place, series)
        patches.append(patch)
        spans.append(span)
        shifts.append(registration.find_shift(patch.noisy, patch.clean))
        yield Progress(i + 1, len(places))
    found = [shift for shift in shifts if shift is not None]
    if not found:
        raise ValueError(f"{name}: the images seem unrelated. Use two images of the same field.")

    usual, terms = np.median(found, axis=0), []
    for i, (patch, shift, span) in enumerate(zip(patches, shifts, spans, strict=True)):
        clean = registration.translate(patch.clean, usual if shift is None else shift)
        clean = np.where(mask_in(pair, places[i]), clean, np.nan)
        patches[i] = replace(patch, clean=clean)
        terms.append(registration.gain_terms(patch.noisy, clean) * span[:, None] / spans[0][1])
        terms[-1] *= span[1] / spans[0][1]
        yield Progress(1, 1)

    channels = np.array([pair.first.channel_of(place) for place in places])
    sums = [
        np.array(terms)[channels == channel].sum(0) if shift is None else own
        for shift, own, channel in zip(shifts, terms, channels, strict=True)
    ]
    scaled = list(filter(None, map(_in_gain, patches, sums, spans)))
    if not scaled:
        raise ValueError(f"{name} has too little structure to match. Use a field with more in it.")
    matched, gains = [patch for patch, _ in scaled], [gain for _, gain in scaled]
    _check_noise(matched, name)
    _check_geometry(matched, name)
    note = _describe(name, usual, float(np.median(gains)))
    if series is not None and np.mean(list(map(_shares_noise, evenly_spaced(matched, 5)))) > 0.3:
        matched = [patch.alone() for patch in matched]
        note += " It holds the neighbouring planes' own noise, so they were not used."
    return matched, note
