"""Whether an image has the noise that a model was tuned on, and so which parts of it to use."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.inference.noise.metering import measure_planes, meter_for, to_own_units
from napari_prdenoise.inference.noise.survey import read_floats
from napari_prdenoise.inference.tuned.fixed_pattern import fitting_pattern, without_pattern
from napari_prdenoise.inference.tuned.signature import signature
from napari_prdenoise.inference.tuned.structure import Structure
from napari_prdenoise.models.model import KnownNoise, Model, Variant

SIDE, PATCHES = 320, 4
# Signatures are alike within this distance. Noise that is correlated by 0.4 lies 0.3 from white.
ALIKE = 0.25
# Levels are alike within this factor, in the image's units or as a share of its range.
LEVELS = 3.0


class Reading(NamedTuple):
    """Of one patch. `KnownNoise` says what the fields are."""

    spectrum: np.ndarray
    sigma: float
    share: float


@dataclass(frozen=True)
class Recognised:
    """The networks for planes alone and with their neighbours, and what is taken off first."""

    variant: Variant
    for_stacks: Variant
    pattern: np.ndarray | None
    structure: Structure = field(default_factory=Structure)
    familiar: bool = True


def _patches(image: ImageArray, channels: int) -> Iterator[tuple[np.ndarray, float]]:
    """A few patches (channel, Y, X) that show something, each in its own unit, and that unit."""
    for place in regions.sample(image.shape, image.axes, SIDE, PATCHES):
        planes = read_floats(image, place)
        units, x = to_own_units(planes.reshape(-1, channels, *planes.shape[2:]))
        yield from ((patch, unit) for patch, unit in zip(x, units.unit[:, 0], strict=True) if unit)


def read_noise(variant: Variant, structure: Structure, image: ImageArray) -> list[Reading]:
    """What a few patches show of the noise that the filter leaves, by the variant's own meter."""
    readings = []
    for patch, unit in _patches(image, variant.channels):
        x = structure.filtered(patch)[None]
        share = float(measure_planes(x, meter_for(variant)).sigma.mean())
        readings.append(Reading(signature(x[0]), share * float(unit), share))
    return readings


def _resembles(reading: Reading, known: KnownNoise) -> bool:
    distance = np.linalg.norm(known.spectra - reading.spectrum, axis=1).min()
    levels = (reading.sigma, known.sigmas), (reading.share, known.shares)
    return distance < ALIKE and any(low / LEVELS <= x <= high * LEVELS for x, (low, high) in levels)


def shows_pattern(image: ImageArray, pattern: np.ndarray) -> bool:
    """Whether the image's steps from pixel to pixel hold over half of those of a fixed pattern.

    Another camera's do not, nor those of an image that was already corrected.
    """
    shared = power = 0.0
    for place in regions.sample(image.shape, image.axes, SIDE, PATCHES):
        units, [x] = to_own_units(read_floats(image, place))
        if len(pattern) not in (1, len(x)):
            return False
        own = pattern[:, place[image.axes.index("Y")], place[image.axes.index("X")]]
        for axis in (1, 2):
            steps, expected = np.diff(x, axis=axis) * units.unit.max(), np.diff(own, axis=axis)
            shared += np.nansum(steps * expected)
            power += np.sum(np.isfinite(steps) * np.square(expected, dtype=float))
    return bool(shared > power / 2)


def _half(votes: list[bool]) -> bool:
    return 2 * sum(votes) >= len(votes)


def recognise(variant: Variant, image: ImageArray) -> Recognised:
    """A tuned variant's pattern, filter and weights each serve only where they fit the image.

    Otherwise its base takes over, so that on other noise it is as good as it was before tuning.
    """
    known, pattern = variant.noise, fitting_pattern(variant, image)
    if known is None or variant.base is None:
        return Recognised(variant, variant, pattern)
    if pattern is not None and not shows_pattern(image, pattern):
        pattern = None
    corrected = without_pattern(image, pattern)
    structure = Structure(np.reshape(known.waves, (-1, 2)), (known.block[0], known.block[1]))
    if structure:
        shown = [any(map(structure.shows_in, x)) for x, _ in _patches(corrected, variant.channels)]
        familiar = any(shown)
        structure = structure if familiar else Structure()
        usable = familiar and _half(shown) and known.retrained
    else:
        familiar, usable = pattern is not None, known.retrained
    readings = read_noise(variant, structure, corrected) if usable else []
    usable = usable and _half([_resembles(reading, known) for reading in readings])

    base = recognise(variant.base, image)
    return Recognised(
        variant if usable else base.variant,
        variant if usable and known.for_stacks else base.for_stacks,
        base.pattern if pattern is None else pattern,
        structure or base.structure,
        familiar or usable or (variant.base.noise is not None and base.familiar),
    )


def unfamiliar(model: Model) -> str:
    """What to tell the user of a model that did not recognise an image's noise."""
    files = model.variants[0].provenance.get("data", {}).get("files", [])
    named = f" ({', '.join(files[:3])}{', …' * (len(files) > 3)})" * bool(files)
    return (
        f"This image's noise is unlike what '{model.name}' was tuned on{named}, so the model that "
        "it started from was used. If noise is left in, fine-tune on this image."
    )
