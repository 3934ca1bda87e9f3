"""Which other planes of a stack go with each plane."""

import numpy as np

from napari_prdenoise.networks.stack import OFFSETS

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
