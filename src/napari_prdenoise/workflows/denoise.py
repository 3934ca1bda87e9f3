"""From an image and the user's settings to a plan."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from napari_prdenoise.arrays import ImageArray
from napari_prdenoise.arrays.dtypes import result_dtype
from napari_prdenoise.jobs import Job
from napari_prdenoise.settings import Settings

if TYPE_CHECKING:
    from napari_prdenoise.inference.plan import Plan

SAME_DTYPE = "same as input"
# The one entry of a record that is known only once the whole image is denoised.
SPIKE_COUNT = "spike_pixels"
# The record of an uncertainty map has this entry too.
MAP_OF = "uncertainty"


class Destination(NamedTuple):
    """Where a result goes, as far as its dtype depends on that. By default, to a plain array.

    Attributes
    ----------
    rgb_layer
        A colour layer. If it has 8 bits, napari and every other viewer expect it to keep them.
    picture
        A file of a format that holds only integers.
    calibrated
        A file with a calibration function, which ImageJ would not apply to floats.
    """

    rgb_layer: bool = False
    picture: bool = False
    calibrated: bool = False


def choose_dtype(source: np.dtype, requested: DTypeLike | None, to: Destination) -> np.dtype:
    """The result's dtype, for every front end.

    What the user requested holds. Otherwise the result is float, since rounding throws away the
    gain on low counts, except where its destination needs the source's integers.
    """
    needs_integers = to.picture or to.calibrated or (to.rgb_layer and source == np.uint8)
    same = needs_integers if requested is None else str(requested) == SAME_DTYPE
    return result_dtype(source, source if same else requested)


def _outgrows_float32(source: np.dtype, plan: "Plan") -> bool:
    """Whether wide integers lie so far from zero that float32 would round their result."""
    planes = plan.noise.planes
    largest = np.abs(planes.centre) + planes.unit * np.abs(planes.knots).max(2)
    steps = largest * np.finfo(np.float32).eps
    return source.kind != "f" and bool((steps > np.maximum(planes.sigma / 30, 0.5)).any())


def plan_image(image: ImageArray, settings: Settings, to: Destination) -> Job["Plan"]:
    """Plan for a result that goes `to` a destination. torch is loaded once the job runs."""
    from napari_prdenoise.inference.planning import make_plan

    dtype = choose_dtype(image.dtype, settings.dtype, to)
    plan = yield from make_plan(image, replace(settings, dtype=dtype))
    if settings.dtype is None and dtype == np.float32 and _outgrows_float32(image.dtype, plan):
        return replace(plan, dtype=np.dtype(np.float64))
    return plan


def describe(record: dict[str, Any]) -> str:
    """What was measured and decided, from a plan's record or a result's."""
    levels = ", ".join(f"{sigma:g}" for sigma in record["noise"])
    lines = [f"Noise: {levels} ({record['noise_source']})."]
    if record["neighbours"]:
        lines.append(f"Used {record['neighbours']}.")
    if "filtered" in record:
        lines.append(f"Filtered out {record['filtered']}.")
    if record.get(SPIKE_COUNT):
        verb = "Removed" if record["spikes"] == "remove" else "Kept"
        lines.append(f"{verb} hot or dead pixels: {record[SPIKE_COUNT]:,}.")
    return "\n".join([*lines, record.get("warning", "")]).strip()
