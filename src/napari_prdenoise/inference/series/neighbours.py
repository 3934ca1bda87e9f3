"""Which other planes of a stack go with each plane."""

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region
from napari_prdenoise.arrays.axes import colour_planes
from napari_prdenoise.models.networks.stack import OFFSETS

REACH, WINDOW = max(OFFSETS), 1 + len(OFFSETS)


def needed(part: slice, length: int) -> slice:
    """The planes that must be read to denoise `part` of a stack."""
    start, stop = min(part.start - REACH, length - WINDOW), max(part.stop + REACH, WINDOW)
    return slice(max(start, 0), min(stop, length))


def indices(part: slice, length: int) -> np.ndarray:
    """For each of OFFSETS and each plane of `part`, its neighbour, or -1 if there is none.

    Near an end of the stack, the window stops moving, and the offsets wrap around within it.
    """
    planes = np.arange(part.start, part.stop)
    first = (planes - REACH).clip(0, max(length - WINDOW, 0))
    found = first + (planes - first + np.array(OFFSETS)[:, None]) % WINDOW
    return np.where(found < length, found, -1)


def gather(own: np.ndarray, image: ImageArray, region: Region, axis: int) -> np.ndarray:
    """Follows each of a region's float planes with its neighbours, which are NaN where missing.

    `own` is laid out as `colour_planes` gives it. The result is (..., WINDOW, Y, X).
    """
    planes = np.empty((*own.shape[:-2], WINDOW, *own.shape[-2:]), own.dtype)
    planes[..., 0, :, :] = own
    span = needed(region[axis], image.shape[axis])
    stack = colour_planes(image.read((*region[:axis], span, *region[axis + 1 :])), image.axes)
    place = sum(letter not in "YXS" for letter in image.axes[:axis])
    stack, targets = (np.moveaxis(x, place, 0) for x in (stack, planes))
    for (slot, i), source in np.ndenumerate(indices(region[axis], image.shape[axis])):
        target = targets[i, ..., 1 + slot, :, :]
        target[...] = stack[source - span.start] if source >= 0 else np.nan
        if stack.dtype.kind == "f":
            target[np.isinf(target)] = np.nan
    return planes
