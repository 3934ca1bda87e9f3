"""The result's dtype."""

import numpy as np
from numpy.typing import DTypeLike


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
