"""The public functions that judge an image."""

from typing import TYPE_CHECKING, Any

from napari_prdenoise.arrays import ImageArray, ImagePair
from napari_prdenoise.jobs import drain
from napari_prdenoise.metrics.checks.job import check_result
from napari_prdenoise.metrics.checks.verdict import Verdict
from napari_prdenoise.metrics.scores import Scores, score

if TYPE_CHECKING:
    from napari_prdenoise.inference.noise.estimate import Noise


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


def check(noisy: Any, result: Any, *, axes: str | None = None) -> Verdict:
    """Judge any denoiser's result against the noise in its source, without a reference.

    The noise is measured as `denoise` measures it. What was removed is then compared with it in
    every place and at scales of 2 to 32 pixels, and the result is searched for stripes and waves.
    Of an image with over 33 million values, twelve patches are checked.

    Parameters
    ----------
    noisy, result
        Arrays of one shape, in the same units.
    axes
        As in `denoise`.

    Returns
    -------
    Verdict
        With `.ok`, `.findings` (a sentence for each kind of fault, with what to do), `.suspect` (a
        boolean array of the image's shape, which is lazy for a very large one) and `.coverage` (the
        share of the image that was checked).

    Raises
    ------
    ValueError
        If the shapes differ, an array is no image, or the axes do not fit.
    """
    return drain(check_result(ImagePair.of(noisy, result, axes)))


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
