"""The result's dtype, and rounding to it."""

import warnings

import numpy as np
from numpy.typing import DTypeLike

TOLERATED_LOSS = 0.01


def result_dtype(source: np.dtype, requested: DTypeLike | None) -> np.dtype:
    """The requested dtype, checked and in native byte order, or else a float for `source`."""
    if requested is None:
        return np.dtype(np.float64 if source.kind == "f" and source.itemsize >= 8 else np.float32)
    try:
        if (dtype := np.dtype(requested)).kind in "iuf":
            return dtype.newbyteorder("=")
    except TypeError:
        pass
    raise ValueError(f"The result cannot be {requested!r}. Use a dtype such as float32 or uint16.")


def error_dtype(result: np.dtype) -> np.dtype:
    """That of the uncertainty map of a result."""
    return np.dtype(np.float64 if result.itemsize > 4 else np.float32)


class Caster:
    """Rounds and clips pieces of a result, keeping count of the intensity that this costs."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.change = self.total = 0.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.dtype.kind == "f":
            if self.dtype.itemsize >= values.dtype.itemsize:
                return values
            limit = float(np.finfo(self.dtype).max)
            return np.where(np.isinf(values), values, values.clip(-limit, limit))
        if not np.isfinite(values).all():
            raise ValueError(
                f"The image has NaN or infinite pixels, which {self.dtype} cannot hold. "
                "Use a float dtype."
            )
        limits = np.iinfo(self.dtype)
        # As a float, a wide integer's maximum can round up to a value that would wrap.
        top = values.dtype.type(limits.max)
        top = top if int(top) <= limits.max else np.nextafter(top, 0)
        rounded = np.rint(values).clip(limits.min, top)
        self.change += float((rounded - values).sum())
        self.total += float(np.abs(values).sum())
        return rounded

    def warn_of_loss(self) -> None:
        """Warn if the pieces so far lost or gained over TOLERATED_LOSS of their intensity."""
        if abs(self.change) > TOLERATED_LOSS * self.total:
            warnings.warn(
                f"Rounding and clipping to {self.dtype} changed the total intensity by more than "
                f"{TOLERATED_LOSS:.0%}. A float32 result keeps it.",
                stacklevel=2,
            )
