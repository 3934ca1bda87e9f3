"""The public function that fine-tunes."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_prdenoise.arrays import ImagePair
from napari_prdenoise.jobs import drain_to
from napari_prdenoise.settings import Settings

if TYPE_CHECKING:
    from napari_prdenoise.models.model import Model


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
    result = drain_to(tune_and_keep(pairs, settings, name, seconds), progress)
    if not result.improved:
        warnings.warn(result.model.report, stacklevel=2)
    elif error := result.save_error:
        warnings.warn(f"The model was not saved ({error}). Use its save method.", stacklevel=2)
    return result.model
