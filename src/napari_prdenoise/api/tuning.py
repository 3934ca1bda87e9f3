"""The public function that fine-tunes."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_prdenoise.arrays import ImageArray, ImagePair
from napari_prdenoise.jobs import drain_to
from napari_prdenoise.settings import TUNING_SECONDS, Settings
from napari_prdenoise.training.finetune.data import TuningData, as_blank

if TYPE_CHECKING:
    from napari_prdenoise.models.model import Model


def _data(noisy: Any, clean: Any, blank: Any, axes: str | None) -> TuningData:
    images, references = (x if isinstance(x, list | tuple) else [x] for x in (noisy, clean))
    if not images or (clean is not None and len(images) != len(references)):
        raise ValueError("Give at least one noisy image, and one clean image for each or none.")
    if clean is None:
        named = {f"Image {i}": ImageArray.of(x, axes) for i, x in enumerate(images, 1)}
        data = TuningData(noisy=named)
    else:
        pairs = enumerate(zip(images, references, strict=True), 1)
        data = TuningData({f"Pair {i}": ImagePair.of(a, b, axes) for i, (a, b) in pairs})
    return data if blank is None else replace(data, blank=as_blank(blank, data.images[0]))


def finetune(
    noisy: Any,
    clean: Any = None,
    model: "str | Path | Model" = "fusion",
    *,
    axes: str | None = None,
    seconds: float = TUNING_SECONDS,
    device: str = "auto",
    progress: Callable[[float, float], object] | None = None,
    name: str | None = None,
    context: str | None = "auto",
    blank: Any = None,
) -> "Model":
    """Adapt a model to the noise of some images, with references for them or without.

    Each reference is registered to its noisy image, and matched to it in gain and offset. Without
    one, the noise is taken from the `blank` and from a stack's own planes, or else from the
    emptiest part of the image. Some of this is held out, and what scores best on it is kept. On
    noise that is unlike this, the tuned model falls back on its base.

    Parameters
    ----------
    noisy
        An array or a list of arrays, at least 48 x 48 pixels each.
    clean
        For each of them, a cleaner image or a second frame of the same scene and shape.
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
    blank
        In place of `clean`: an image or stack of the same noise with no specimen, such as dark
        frames or an empty corner, of at least 32 x 32 pixels. Four or more dark frames of the
        images' own size also give the sensor's fixed pattern, which is then removed.

    Returns
    -------
    Model
        The tuned model, saved among the user's, if it clearly beats the base. Otherwise the base
        model. Its `.report` gives the held-out scores and what they rest on.

    Raises
    ------
    ValueError
        If a setting is unusable, or a pair is mismatched, unrelated, identical or swapped; if the
        blank shows a specimen; or if, without either, nothing shows the noise alone.

    Warns
    -----
    UserWarning
        If the base model is kept, or the tuned one could not be saved.
    """
    from napari_prdenoise.workflows.finetune import tune_and_keep

    data = _data(noisy, clean, blank, axes)
    settings = Settings(model, axes, device=device, context=context)
    result = drain_to(tune_and_keep(data, settings, name, seconds), progress)
    if not result.improved:
        warnings.warn(result.model.report, stacklevel=2)
    elif error := result.save_error:
        warnings.warn(f"The model was not saved ({error}). Use its save method.", stacklevel=2)
    return result.model
