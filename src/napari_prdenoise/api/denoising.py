"""The public function that denoises."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from napari_prdenoise.arrays import ImageArray
from napari_prdenoise.jobs import drain, drain_to
from napari_prdenoise.settings import Settings
from napari_prdenoise.workflows.denoise import Destination, plan_image

if TYPE_CHECKING:
    from napari_prdenoise.models.model import Model


def denoise(
    image: Any,
    model: "str | Path | Model" = "fusion",
    *,
    axes: str | None = None,
    context: str | None = "auto",
    strength: float = 1.0,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    tile: int | None = None,
    progress: Callable[[float, float], object] | None = None,
    noise: float | Sequence[float] | None = None,
    spikes: str = "remove",
    uncertainty: bool = False,
) -> Any:
    """Remove the noise from an image, whatever its level.

    The default model is the fusion network of Wang, Hu and Guan 2024,
    doi:10.1038/s41598-024-60139-x.

    Parameters
    ----------
    image
        An integer or float array with two or more axes. It is never modified.
    model
        "fusion", "fusion-fast", "feature-space", "fusion-paper", a saved model's name, the path of
        a model file, or a `Model`.
    axes
        One letter for each axis, such as "TZCYX", or "YXS" for RGB.
        Without `axes`, the dimension names of an xarray, HDF5 or zarr array are its axes. Otherwise
        the last two are Y and X, unless a much shorter axis follows them, as in (96, 96, 6) or
        (512, 512, 40): that is channels, or RGB for up to four uint8 samples.
    context
        The axis whose neighbouring planes help. "auto" compares the planes, and takes the Z, T or
        unlabelled axis that helps most, if any does. None denoises each plane on its own. A letter
        picks that axis; "Z" or "T" also names the only unknown one.
    strength
        From 0, which changes nothing, to 1.
    dtype
        The result's. By default float32, or float64 for float64 and for integers too large for
        float32. Integers are rounded and clipped.
    device
        "auto", "cpu", "cuda", "cuda:N" or "mps".
    tile
        The side of the largest piece that goes through the network at once, in pixels.
    progress
        Called as `progress(done, total)` after each piece of a NumPy array.
    noise
        The noise's RMS in the image's units, or one for each channel, in place of the measured one.
    spikes
        "remove" replaces hot and dead pixels and cosmic rays. "keep" returns them as they are.
    uncertainty
        Whether to return `(result, sigma)`, where `sigma` is each pixel's expected RMS error.

    Returns
    -------
    An array of the image's shape and units: NumPy for NumPy, and lazy dask for dask, zarr or
    HDF5. An xarray counts as the array inside it, and is lazy if that is still in a file.
    `sigma` is of the same kind, shape and units, and always a float.

    Raises
    ------
    ValueError
        If the image or a setting is unusable.

    Warns
    -----
    UserWarning
        If next to no noise was found, if the noise is unlike what a tuned model knows, if rounding
        to `dtype` loses intensity, or if a GPU is not used.
    """
    from napari_prdenoise.inference.engine import denoise_region

    settings = Settings(
        model, axes, strength, dtype, device, tile, context, noise, spikes, uncertainty
    )
    array = ImageArray.of(image, axes)
    plan = drain(plan_image(array, settings, Destination()))
    if plan.warning:
        warnings.warn(plan.warning, stacklevel=2)
    arrays: tuple[Any, ...]
    if isinstance(array.data, np.ndarray):
        arrays = drain_to(denoise_region(plan, array), progress).arrays
    else:
        from napari_prdenoise.inference.lazy import denoise_lazily

        arrays = denoise_lazily(plan, array)
    return arrays if uncertainty else arrays[0]
