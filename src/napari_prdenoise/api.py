"""The public functions. Those that need torch import it when they are called."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from napari_prdenoise.arrays import ImageArray, ImagePair
from napari_prdenoise.jobs import Job, T, drain
from napari_prdenoise.metrics.scores import Scores, score
from napari_prdenoise.settings import Settings
from napari_prdenoise.workflows.denoise import Destination, plan_image

if TYPE_CHECKING:
    from napari_prdenoise.inference.noise.estimate import Noise
    from napari_prdenoise.models.model import Model
    from napari_prdenoise.workflows.reading import Image


def _run(job: Job[T], progress: Callable[[float, float], object] | None) -> T:
    return drain(job, progress and (lambda step: progress(step.done, step.total)))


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
        The result's. By default float32, or float64 for float64. Integers are rounded and clipped.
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

    Returns
    -------
    An array of the image's shape and units: NumPy for NumPy, and lazy dask for dask, zarr or
    HDF5. An xarray counts as the array inside it, and is lazy if that is still in a file.

    Raises
    ------
    ValueError
        If the image or a setting is unusable.

    Warns
    -----
    UserWarning
        If next to no noise was found, or if rounding to `dtype` loses intensity.
    """
    from napari_prdenoise.inference.engine import denoise_region

    settings = Settings(model, axes, strength, dtype, device, tile, context, noise, spikes)
    array = ImageArray.of(image, axes)
    plan = drain(plan_image(array, settings, Destination()))
    if plan.warning:
        warnings.warn(plan.warning, stacklevel=2)
    if not isinstance(array.data, np.ndarray):
        from napari_prdenoise.inference.lazy import denoise_lazily

        return denoise_lazily(plan, array)
    return _run(denoise_region(plan, array), progress).pixels


def finetune(
    noisy: Any,
    clean: Any,
    model: "str | Path | Model" = "fusion",
    *,
    axes: str | None = None,
    seconds: float = 30,
    device: str = "auto",
    progress: Callable[[float, float], object] | None = None,
    name: str | None = None,
    context: str | None = "auto",
) -> "Model":
    """Adapt a model to noisy images, given cleaner ones or second frames of the same scenes.

    Each reference is registered to its noisy image, and matched to it in gain and offset. An edge
    of every patch is held out, and the weights that score best there are kept.

    Parameters
    ----------
    noisy, clean
        Two arrays of one shape, or two lists of such arrays, at least 48 x 48 pixels each.
    model
        The model to start from, as `denoise` takes it.
    axes, device, context
        As in `denoise`.
    seconds
        How long to spend.
    progress
        Called as `progress(done, total)` after each step.
    name
        What to save the model as. A name that is taken gets a number.

    Returns
    -------
    Model
        The tuned model, saved among the user's, if it clearly beats the base. Otherwise the base
        model. Its `.report` gives the held-out scores and what was done to the pairs.

    Raises
    ------
    ValueError
        If a setting is unusable, or a pair is mismatched, unrelated, identical or swapped.

    Warns
    -----
    UserWarning
        If the base model is kept, or the tuned one could not be saved.
    """
    from napari_prdenoise.workflows.finetune import tune_and_keep

    lists = [x if isinstance(x, list | tuple) else [x] for x in (noisy, clean)]
    if not lists[0] or len(lists[0]) != len(lists[1]):
        raise ValueError("Give one clean image for each noisy one, and at least one pair.")
    pairs = {
        f"Pair {i}": ImagePair.of(a, b, axes)
        for i, (a, b) in enumerate(zip(*lists, strict=True), 1)
    }
    settings = Settings(model, axes, device=device, context=context)
    result = _run(tune_and_keep(pairs, settings, name, seconds), progress)
    if not result.improved:
        warnings.warn(result.model.report, stacklevel=2)
    elif error := result.save_error:
        warnings.warn(f"The model was not saved ({error}). Use its save method.", stacklevel=2)
    return result.model


def measure(
    image: Any, reference: Any, *, axes: str | None = None, data_range: float | None = None
) -> Scores:
    """Score an image against a cleaner one of the same shape.

    Alpha, and pixels that are not finite in both, are left out. One plane is read at a time.

    Parameters
    ----------
    image, reference
        Arrays of one shape.
    axes
        As in `denoise`.
    data_range
        The peak for PSNR, SSIM and FSIM. By default the reference's maximum minus its minimum, or
        255 for uint8.

    Returns
    -------
    Scores
        With `.psnr`, `.si_psnr` (after a least-squares gain and offset), `.ssim` (with the Gaussian
        window of [1]_) and `.fsim` ([2]_; FSIMc for RGB).

    Raises
    ------
    ValueError
        If the shapes differ, no pixel is finite in both, or the range is not positive.

    References
    ----------
    .. [1] Wang, Bovik, Sheikh and Simoncelli 2004, IEEE Transactions on Image Processing 13.
    .. [2] Zhang, Zhang, Mou and Zhang 2011, doi:10.1109/TIP.2011.2109730.
    """
    return drain(score(ImagePair.of(image, reference, axes), data_range))


def estimate_noise(image: Any, *, axes: str | None = None) -> "Noise":
    """Estimate the noise in each channel, from a bounded and repeatable sample.

    Parameters
    ----------
    image
        An integer or float array with two or more axes.
    axes
        As in `denoise`. Each index of C, and each colour of S, is measured apart.

    Returns
    -------
    Noise
        With `.sigma` (RMS, in the image's units), `.gain` and `.constant` (of the line of variance
        against intensity) and `.correlation` (of neighbouring pixels). Each is a float, or an array
        for an image with several channels or colours.

    Raises
    ------
    ValueError
        If the array is no image, or the axes do not fit it.
    """
    from napari_prdenoise.inference.noise.estimate import estimate

    return drain(estimate(ImageArray.of(image, axes)))


def read_images(path: str | Path, *, movie: bool = False) -> "list[Image]":
    """Open every scene or series of a file, in any format that the command reads.

    Parameters
    ----------
    path
        A file or an OME-Zarr store. With `movie`, a folder.
    movie
        Whether to join the folder's numbered files as the frames of a movie.

    Returns
    -------
    list of Image
        Each has `.data` (a lazy dask array), `.axes`, `.name`, `.steps` (the size and unit of a
        step along each calibrated axis) and `.channel_names`.

    Raises
    ------
    ValueError
        If a file cannot be read, or the folder's files are no movie.

    Warns
    -----
    UserWarning
        If there is something unusual in how a file was read.
    """
    from napari_prdenoise.workflows.reading import read

    images, notes = read(Path(path), movie)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return images
