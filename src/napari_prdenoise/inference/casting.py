"""Rounds a result to its dtype, and keeps count of the intensity that this costs."""

import warnings

import numpy as np
import torch
from torch import Tensor

TOLERATED_LOSS = 0.01


def cast(values: Tensor, dtype: np.dtype) -> tuple[Tensor, Tensor]:
    """The values in a dtype of up to 8 bytes, and (what rounding added, their absolute sum).

    The first sum is NaN if an integer could not hold some value at all.
    """
    target = getattr(torch, np.dtype(f"{dtype.kind}{min(dtype.itemsize, 8)}").name)
    if dtype.kind == "f":
        if dtype.itemsize < values.itemsize:
            limit = torch.finfo(target).max
            values = values.where(values.isinf(), values.clamp(-limit, limit))
        return values.to(target), values.new_zeros(2)
    limits = np.iinfo(dtype)
    # As a float, a wide integer's maximum can round up to a value that would wrap.
    top = np.dtype(f"f{values.itemsize}").type(limits.max)
    top = top if int(top) <= limits.max else np.nextafter(top, 0)
    rounded = values.round().clamp_(float(limits.min), float(top))
    change = (rounded - values + 0 * values).sum()
    return rounded.to(target), torch.stack([change, values.abs().sum()])


def check_rounding(change: float, dtype: np.dtype) -> None:
    """Refuse what `cast` could not hold."""
    if np.isnan(change):
        raise ValueError(
            f"The image has NaN or infinite pixels, which {dtype} cannot hold. Use a float dtype."
        )


def warn_of_loss(change: float, total: float, dtype: np.dtype) -> None:
    """Warn if rounding has lost or gained over TOLERATED_LOSS of the intensity."""
    if abs(change) > TOLERATED_LOSS * total:
        warnings.warn(
            f"Rounding and clipping to {dtype} changed the total intensity by more than "
            f"{TOLERATED_LOSS:.0%}. A float32 result keeps it.",
            stacklevel=2,
        )
