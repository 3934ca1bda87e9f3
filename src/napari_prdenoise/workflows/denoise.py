"""From an image and the user's settings to a plan, and to a result in memory."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from napari_prdenoise.arrays.dtypes import result_dtype
from napari_prdenoise.arrays.wrapper import ImageArray
from napari_prdenoise.jobs import Job
from napari_prdenoise.settings import Settings

if TYPE_CHECKING:
    from napari_prdenoise.inference.plan import Plan
    from napari_prdenoise.io.formats import Format
    from napari_prdenoise.io.metadata import Header

SAME_DTYPE = "same as input"


def choose_dtype(
    source: np.dtype,
    requested: DTypeLike | None,
    *,
    rgb_layer: bool = False,
    file: "tuple[Header, Format] | None" = None,
) -> np.dtype:
    """The result's dtype, for every front end.

    What the user requested holds. Otherwise the result is float, since rounding throws away the
    gain on low counts, except where its destination needs the source's integers:

    - an `rgb_layer` of 8 bits, which is what napari and every other viewer expect;
    - a `file`, given as the source's header and the output's format, that is a picture, or whose
      calibration function ImageJ would not apply to floats.
    """
    needs_integers = rgb_layer and source == np.uint8
    if file is not None:
        needs_integers = file[0].has_calibration_function or file[1].is_picture
    same = needs_integers if requested is None else str(requested) == SAME_DTYPE
    return result_dtype(source, source if same else requested)


def plan_image(
    image: ImageArray,
    settings: Settings,
    *,
    rgb_layer: bool = False,
    file: "tuple[Header, Format] | None" = None,
) -> Job["Plan"]:
    """Plan for a destination, as `choose_dtype` describes it. torch loads once the job runs."""
    dtype = choose_dtype(image.dtype, settings.dtype, rgb_layer=rgb_layer, file=file)
    from napari_prdenoise.inference.planning import make_plan

    return (yield from make_plan(image, replace(settings, dtype=dtype)))
