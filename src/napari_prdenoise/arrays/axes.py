"""What each axis of an array means, in tifffile's letters."""

from collections.abc import Iterable

import numpy as np

UNKNOWN = "Q"
MOST_CHANNELS = 8
LETTERS = {"t": "T", "time": "T", "z": "Z", "c": "C", "ch": "C", "channel": "C", "y": "Y", "x": "X"}


def axes_from_names(names: Iterable[str]) -> str:
    """A letter for each name of a dimension, such as T for "time", and Q for one not known."""
    return "".join(LETTERS.get(name.lower(), UNKNOWN) for name in names)


def _ends_in_channels(height: int, width: int, last: int) -> bool:
    """Whether the last axis is too short to be X, as in (96, 96, 6) or (512, 512, 40)."""
    short, long = sorted((height, width))
    likely = last <= MOST_CHANNELS or short == long or (last <= 64 and long <= 2 * short)
    return last <= 4 or (likely and 4 * last <= short)


def guess_axes(shape: tuple[int, ...], last: str = "C") -> str:
    """The last two axes are Y and X, unless a short one follows them.

    That is called `last` if it is at most 4 long, and otherwise C.
    """
    if len(shape) < 3 or not _ends_in_channels(*shape[-3:]):
        return "YX".rjust(len(shape), UNKNOWN)
    return ("YX" + (last if shape[-1] <= 4 else "C")).rjust(len(shape), UNKNOWN)


def _named_axes(names: Iterable[str], guess: str) -> str:
    """The letters that names spell, completed by a guess. The guess alone if the two conflict."""
    named = axes_from_names(names).rjust(len(guess), UNKNOWN)
    axes = "".join(
        other if own == UNKNOWN and other not in named else own
        for own, other in zip(named, guess, strict=True)
    )
    known = axes.replace(UNKNOWN, "")
    return axes if {"Y", "X"} <= set(known) and len(set(known)) == len(known) else guess


def resolve_axes(
    shape: tuple[int, ...], dtype: np.dtype, axes: str | None, names: Iterable[str] = ()
) -> str:
    """Check that an array is an image, and that `axes` fit it; without `axes`, go by `names`."""
    if dtype.kind not in "iuf":
        raise ValueError(
            f"The image holds {dtype} values, which are not intensities. "
            "Convert it to integers or floats."
        )
    if len(shape) < 2 or 0 in shape:
        raise ValueError(
            f"An image needs two or more axes, none of them empty, but the shape is {shape}."
        )
    if axes is None:
        return _named_axes(names, guess_axes(shape, "S" if dtype == np.uint8 else "C"))
    if not (isinstance(axes, str) and axes.isascii() and axes.isalpha()) or len(axes) != len(shape):
        raise ValueError(
            f"The axes {axes!r} do not fit the shape {shape}. Give one letter for each of its "
            f"{len(shape)} axes, from T, Z, C, Y, X, S (RGB samples) and Q (anything else)."
        )
    axes = axes.upper()
    known = axes.replace(UNKNOWN, "")
    if "Y" not in axes or "X" not in axes or len(set(known)) < len(known):
        raise ValueError(f"The axes '{axes}' must include Y and X, and repeat no letter but Q.")
    if "S" in axes and shape[axes.index("S")] > 4:
        raise ValueError(
            f"S means RGB samples, but that axis is {shape[axes.index('S')]} long. "
            "Use C for channels."
        )
    return axes


def to_planes(block: np.ndarray, axes: str) -> np.ndarray:
    """A view whose last three axes are samples (added if there are none), Y and X."""
    if "S" not in axes:
        block, axes = block[None], "S" + axes
    return np.moveaxis(block, [axes.index(letter) for letter in "SYX"], [-3, -2, -1])


def colour_planes(block: np.ndarray, axes: str) -> np.ndarray:
    """As `to_planes`, but without alpha, which is the last of two or four samples."""
    planes = to_planes(block, axes)
    return planes[..., : 3 if planes.shape[-3] >= 3 else 1, :, :]


def channel_axis(shape: tuple[int, ...], axes: str, *, guess: bool = False) -> int | None:
    """The axis along which noise and gain may differ: C, if there is one.

    With `guess`, the last short axis of unknown meaning stands in for a missing C. That suits a
    caller for whom pooling true channels does more harm than splitting a short stack.
    """
    if "C" in axes:
        return axes.index("C")
    short = (i for i, a in enumerate(axes) if a not in "TZYXS" and 1 < shape[i] <= MOST_CHANNELS)
    return max(short, default=None) if guess else None


def stack_axes(shape: tuple[int, ...], axes: str) -> list[int]:
    """The axes along which neighbouring planes can show the same scene."""
    return [i for i, letter in enumerate(axes) if letter not in "CYXS" and shape[i] > 1]


def describe_axis(shape: tuple[int, ...], axes: str, axis: int) -> str:
    """An axis in plain words: "time", "Z", or such as "the axis of 48 planes"."""
    return {"T": "time", "Z": "Z"}.get(axes[axis], f"the axis of {shape[axis]} planes")


def context_axis(shape: tuple[int, ...], axes: str, context: str | int | None) -> int | None:
    """The axis whose neighbouring planes are used. `denoise` documents `context`."""
    stacks = stack_axes(shape, axes)
    if context is None or (type(context) is int and context in stacks):
        return context
    if context == "auto":
        known = [i for i in stacks if axes[i] in "ZT"]
        return max(known, key=lambda i: (min(shape[i], 3), axes[i] == "Z"), default=None)
    letter = context.upper() if isinstance(context, str) and len(context) == 1 else "?"
    unknown = [i for i in stacks if axes[i] == UNKNOWN]
    if letter not in "CYXS" and axes.count(letter) == 1:
        return axes.index(letter) if axes.index(letter) in stacks else None
    if letter in "ZT" and UNKNOWN in axes and len(unknown) <= 1:
        return unknown[0] if unknown else None
    raise ValueError(
        f"With the axes '{axes}', neighbouring planes cannot be taken along {context!r}. Name a Z "
        "or T that is in the axes, or use 'auto' or no context. Channels are always kept apart."
    )
