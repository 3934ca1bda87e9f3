"""From a model and a sample image to a file. torch loads once the job runs."""

from collections.abc import Iterable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region
from napari_prdenoise.io.atomic import atomic_path, refuse_existing, refuse_unwritable
from napari_prdenoise.io.inputs import Inputs
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.models.papers import papers_behind
from napari_prdenoise.settings import Settings

if TYPE_CHECKING:
    from napari_prdenoise.inference.plan import Plan

# By the names that a save dialog shows.
FORMATS = {"bioimage.io package": "zip", "ONNX graph": "onnx"}
FIXED_NOISE = (
    "The noise model is fixed from the sample image. Use this only on raw images that were taken "
    "as the sample was: with the same detector, gain and exposure, and in the same units."
)
TEST_SIDE = 256
# The graph's result may differ from torch's by this share of the RMS that is removed.
TOLERANCE = 0.02
RECORDED = (
    "software",
    "model",
    "variant",
    "weights",
    "noise_source",
    "spikes",
    "strength",
    "warning",
)


def check_destination(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Raise ValueError unless a model can be exported to `path`."""
    if path.suffix.lower()[1:] not in FORMATS.values():
        raise ValueError(f"{path.name} must end in .onnx, or in .zip for a bioimage.io package.")
    if not all(map(find_spec, ("onnx", "onnxruntime", "yaml"))):
        raise ValueError(
            "Exporting needs napari-prdenoise's extra 'export'. "
            "Install that, or run: pip install onnx onnxruntime pyyaml"
        )
    Inputs(inputs).refuse(path)
    refuse_existing(path, overwrite)
    refuse_unwritable(path)


def limits(sample: ImageArray) -> str:
    """What to tell the user of a model that was exported with this sample."""
    lengths = dict(zip(sample.axes, sample.shape, strict=True))
    count = lengths.get("C", 1) * (3 if sample.is_rgb else 1)
    return (
        f"It denoises one plane at a time, with {count} channel{'s' * (count > 1)}. {FIXED_NOISE}"
    )


def _middle(image: ImageArray, side: int) -> Region:
    """The middle of the middle plane, with all its channels."""
    sizes = [
        min(n, side) if letter in "YX" else n if letter in "CS" else 1
        for letter, n in zip(image.axes, image.shape, strict=True)
    ]
    starts = [(n - size) // 2 for n, size in zip(image.shape, sizes, strict=True)]
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))


def _refuse_filters(plan: "Plan") -> None:
    if plan.pattern is not None or max(plan.structure.block) > 1:
        what = "the offsets of blocks" if plan.pattern is None else "a sensor's fixed pattern"
        raise ValueError(
            f"'{plan.model_name}' filters out {what}, which an exported graph cannot do. "
            "Denoise such images here, or export another model."
        )


def _test_image(image: ImageArray, smallest: int, grid: int) -> np.ndarray:
    """(1, channel, Y, X), all finite, and mirrored out to a size that a package admits."""
    from napari_prdenoise.inference.noise.survey import read_floats

    planes = read_floats(image, _middle(image, TEST_SIDE))
    planes = planes.reshape(1, -1, *planes.shape[2:])
    planes = np.where(np.abs(planes) < 1e38, planes, 0).astype(np.float32)
    extra = [(0, max(smallest - n, (smallest - n) % grid)) for n in planes.shape[2:]]
    return np.pad(planes, [(0, 0), (0, 0), *extra], "symmetric")


def export_model(
    path: Path, sample: ImageArray, settings: Settings, overwrite: bool = False
) -> Job[str]:
    """Write `settings.model` with the noise model of a sample. Gives the plan's warning."""
    from napari_prdenoise.export import graph, package
    from napari_prdenoise.inference.planning import make_plan

    settings = replace(
        settings, context=None, device="cpu", dtype=None, tile=None, uncertainty=False
    )
    plan = yield from part_of(make_plan(sample, settings), 0, 0, 3)
    _refuse_filters(plan)
    yield Progress(1, 3, "Writing the graph…")
    module, footprint = graph.PlaneGraph(plan, sample, _middle(sample, plan.tile)), plan.footprint
    record = {key: value for key, value in plan.record().items() if key in RECORDED}
    record["noise"] = [float(f"{sigma:.3g}") for sigma in module.noise.sigma.ravel()]
    record["limit"] = FIXED_NOISE
    file = graph.to_onnx(module, record)

    yield Progress(2, 3, "Testing the graph…")
    noisy = _test_image(sample, package.smallest_tile(footprint), footprint.grid)
    denoised, expected = graph.run_onnx(file, noisy), module.run(noisy)
    rounding = 1e-6 * np.abs(noisy).mean()
    if not np.std(denoised - expected) <= TOLERANCE * np.std(noisy - expected) + rounding:
        raise ValueError(
            "The graph does not give this model's result, so nothing was written. "
            "Upgrade torch and onnxruntime, and try again."
        )
    with atomic_path(path, overwrite=overwrite) as draft:
        if path.suffix.lower() == ".onnx":
            draft.write_bytes(file)
        else:
            papers = papers_behind(variant.network.architecture for variant in plan.variants)
            package.write_package(draft, file, (noisy, denoised), footprint, record, papers)
    return plan.warning
