"""Arrays that combine two layers as napari slices them, so that nothing is computed ahead."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Image

from napari_prdenoise.arrays import Sliceable
from napari_prdenoise.widgets.common.layers import levels

SMALLEST_SIDE = 1024

# Takes the two layers' pixels, and how far across the image each lies, from 0 to 1.
Combine = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class CompositeArray:
    """`combine` of every `stride`-th pixel in Y and X, over the shape that the two share."""

    def __init__(
        self,
        pair: tuple[Sliceable, Sliceable],
        stride: int,
        plane: list[int],
        rgb: bool,
        combine: Combine,
    ) -> None:
        self._pair, self._plane, self._combine = pair, plane, combine
        sizes = list(map(min, pair[0].shape, pair[1].shape))
        spatial = sizes[:-1] if rgb else sizes
        self._ranges = [range(0, n, stride if i in plane else 1) for i, n in enumerate(spatial)]
        self._samples = (slice(None),) * rgb
        a, b = (np.zeros(sizes[len(spatial) :], x.dtype) for x in pair)
        example = np.asarray(combine(a, b, np.zeros((1,) * rgb)))
        self.shape = (*map(len, self._ranges), *example.shape)
        self.dtype, self.ndim, self.size = example.dtype, len(self.shape), math.prod(self.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        key = key if isinstance(key, tuple) else (key,)
        key += (slice(None),) * (self.ndim - len(key))
        count = len(self._ranges)
        picked = [
            r[k] if isinstance(k, slice) else range(r[k], r[k] + 1)
            for r, k in zip(self._ranges, key, strict=False)
        ]
        region = (*(slice(r.start, r.stop, r.step) for r in picked), *self._samples)
        a, b = (np.asarray(image[region]) for image in self._pair)
        x = self._plane[1]
        across = (np.array(picked[x]) + 0.5) / self._ranges[x].stop
        result = self._combine(a, b, across.reshape(-1, *(1,) * (a.ndim - x - 1)))
        return result[
            (*(slice(None) if isinstance(k, slice) else 0 for k in key[:count]), *key[count:])
        ]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self[()]


def combine_layers(
    first: Image, second: Image, plane: list[int], combine: Combine, *, exact: bool
) -> list[CompositeArray]:
    """The levels of a combined layer, whose screen axes are `plane`.

    Pyramids are made in different ways, so their difference shows edges that are in neither image.
    With `exact`, or when the pyramids do not match, coarse levels sample the full resolution.
    """
    a, b = levels(first), levels(second)
    pairs = list(zip(a, b, strict=False))
    alike = all(np.abs(np.subtract(x.shape, y.shape)).max() <= 1 for x, y in pairs)
    if len(pairs) > 1 and alike and not exact:
        return [CompositeArray(pair, 1, plane, first.rgb, combine) for pair in pairs]
    side = max(a[0].shape[axis] for axis in plane) if len(a) + len(b) > 2 else 1
    count = 1 + max(math.ceil(math.log2(side / SMALLEST_SIDE)), 0)
    return [CompositeArray(pairs[0], 2**level, plane, first.rgb, combine) for level in range(count)]
