"""Regions of an array, as one slice for each axis, and ways to cut them up."""

import itertools
import math
from collections.abc import Iterator, Sequence

Region = tuple[slice, ...]

CHUNK_PIXELS = 2**22
# Planes are cut into bands of a multiple of this many rows, which suits stores and pyramids.
BAND = 512


def whole(shape: Sequence[int]) -> Region:
    """The region that covers an array of this shape."""
    return tuple(slice(0, size) for size in shape)


def shape_of(region: Region) -> tuple[int, ...]:
    """The shape of the array that reading a region gives."""
    return tuple(s.stop - s.start for s in region)


def size_of(region: Region) -> int:
    """The number of values in a region."""
    return math.prod(shape_of(region))


def within(region: Region, outer: Region) -> Region:
    """Where `region` lies in an array that holds `outer`."""
    return tuple(
        slice(s.start - o.start, s.stop - o.start) for s, o in zip(region, outer, strict=True)
    )


def along(region: Region, axis: int, part: slice) -> Region:
    """The region with another extent along one axis."""
    return (*region[:axis], part, *region[axis + 1 :])


def overlap(first: Region, second: Region) -> Region | None:
    """What two regions share, if anything."""
    pairs = zip(first, second, strict=True)
    shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
    return shared if all(s.start < s.stop for s in shared) else None


def split(region: Region, steps: Sequence[int]) -> Iterator[Region]:
    """Pieces of at most `steps`, in C order."""
    cuts = (
        [slice(start, min(start + step, s.stop)) for start in range(s.start, s.stop, step)]
        for s, step in zip(region, steps, strict=True)
    )
    return itertools.product(*cuts)


def split_planes(region: Region, axes: str) -> Iterator[Region]:
    """Each plane of a region, with all its samples, in C order."""
    sizes = zip(shape_of(region), axes, strict=True)
    return split(region, [size if letter in "YXS" else 1 for size, letter in sizes])


def grow(region: Region, axes: str, shape: Sequence[int], halo: int, grid: int) -> Region:
    """Add `halo` in Y and X, out to multiples of `grid`, but not beyond the array."""
    return tuple(
        slice(max((s.start - halo) // grid * grid, 0), min(round_up(s.stop + halo, grid), size))
        if letter in "YX"
        else s
        for s, letter, size in zip(region, axes, shape, strict=True)
    )


def round_up(value: float, multiple: int) -> int:
    """The least multiple of `multiple` that is at least `value`."""
    return math.ceil(value / multiple) * multiple


def batch_steps(shape: Sequence[int], axes: str, height: int, width: int, pixels: int) -> list[int]:
    """Steps for pieces of `height` x `width`, with as many planes as fit in `pixels`."""
    steps = list(shape)
    steps[axes.index("Y")] = height = min(height, shape[axes.index("Y")])
    steps[axes.index("X")] = width = min(width, shape[axes.index("X")])
    planes = pixels // (height * width)
    for axis in reversed(range(len(shape))):
        if axes[axis] not in "YXS":
            steps[axis] = max(1, min(planes, shape[axis]))
            planes //= shape[axis]
    return steps


def tile_steps(shape: Sequence[int], axes: str, side: int, grid: int) -> list[int]:
    """Steps for tiles of about equal size, none wider than `side`."""
    sizes = (shape[axes.index(letter)] for letter in "YX")
    height, width = (round_up(size / math.ceil(size / side), grid) for size in sizes)
    return batch_steps(shape, axes, height, width, side**2)


def chunk_steps(shape: tuple[int, ...], axes: str, area: float = math.inf) -> list[int]:
    """Whole planes, or bands as wide as the plane: where Y and X come last, a run of bytes.

    A band has at most `area` pixels, unless it would be under BAND rows high.
    """
    height, width = shape[axes.index("Y")], shape[axes.index("X")]
    if height * width > (area := min(area, CHUNK_PIXELS)):
        height = max(int(area) // width // BAND, 1) * BAND
        return batch_steps(shape, axes, height, width, 0)
    return batch_steps(shape, axes, height, width, CHUNK_PIXELS)


def split_along(region: Region, steps: Sequence[int], axis: int | None) -> Iterator[Region]:
    """As `split`, but pieces that follow each other along `axis` come one after another."""
    if axis is None:
        return split(region, steps)
    whole_axis = [region[axis].stop if i == axis else step for i, step in enumerate(steps)]
    return (piece for run in split(region, whole_axis) for piece in split(run, steps))


def chunks(
    shape: tuple[int, ...], axes: str, axis: int | None = None, area: float = math.inf
) -> Iterator[Region]:
    """The pieces that an image is read and written in, in C order or running along `axis`."""
    return split_along(whole(shape), chunk_steps(shape, axes, area), axis)


def sample(shape: Sequence[int], axes: str, side: int, count: int) -> list[Region]:
    """Up to `count` patches, spread evenly and repeatably over the planes and the field."""
    sizes = [
        min(side, n) if a in "YX" else n if a == "S" else 1
        for n, a in zip(shape, axes, strict=True)
    ]
    # Multiples of unrelated irrational numbers fill a box evenly.
    strides = itertools.cycle(math.sqrt(prime) for prime in (2, 3, 7, 13, 5, 11))
    spans = [(n - size + 1, stride) for n, size, stride in zip(shape, sizes, strides, strict=False)]
    corners = {tuple(int((0.5 + i * stride) % 1 * n) for n, stride in spans) for i in range(count)}
    return [
        tuple(slice(start, start + size) for start, size in zip(corner, sizes, strict=True))
        for corner in sorted(corners)
    ]
