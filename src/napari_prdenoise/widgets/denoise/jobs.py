"""The Denoise widget's work. It runs in workers, which is also where torch is first imported."""

import gc
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from napari_prdenoise.arrays import ImageArray, ImagePair, Region, Sliceable, regions
from napari_prdenoise.arrays.binning import pyramid
from napari_prdenoise.io.metadata import FileImage, Header, file_order
from napari_prdenoise.io.ome_zarr.reader import read_levels
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.metrics.checks.job import quick_check
from napari_prdenoise.metrics.checks.verdict import Kind
from napari_prdenoise.settings import TUNING_SECONDS, Settings
from napari_prdenoise.training.finetune.data import TuningData
from napari_prdenoise.training.finetune.results import TuningResult
from napari_prdenoise.widgets.common import Source
from napari_prdenoise.workflows.denoise import SPIKE_COUNT, Destination, plan_image
from napari_prdenoise.workflows.finetune import tune_and_keep
from napari_prdenoise.workflows.save import Output, map_path, save

if TYPE_CHECKING:
    from napari_prdenoise.inference.engine import Denoised
    from napari_prdenoise.inference.plan import Plan


class LayerResult(NamedTuple):
    """A denoised layer's pyramid, or its one level, how it was made, and its calibration.

    `errors` holds the levels of any uncertainty map, and `error_limit` bounds most of its values.
    `found` is what the checks found wrong with a sample of it.
    """

    levels: Sequence[Sliceable]
    record: dict[str, Any]
    header: Header
    found: dict[Kind, str]
    errors: Sequence[Sliceable] = ()
    error_limit: float = 1.0


def plan_layer(source: Source, settings: Settings) -> Job[tuple["Plan", ImageArray]]:
    """Plan for a result that will be a layer. Finding the axes may read the layer's file.

    The image holds the blocks that planning decoded, so it is the one to go on reading.
    """
    header = source.header(settings.axes)
    image = ImageArray.of(source.data, header.axes)
    to = Destination(rgb_layer=source.rgb, calibrated=header.has_calibration_function)
    return (yield from plan_image(image, settings, to)), image


def region_to_read(source: Source, plan: "Plan", region: Region, shown: list[int]) -> Region:
    """What to denoise for a region in view. The `shown` axes must be Y and X."""
    if shown != sorted(map(plan.axes.index, "YX")):
        raise ValueError("This needs the 2-D view of the Y and X axes.")
    # Colour is denoised jointly, even where the viewer has a slider for it.
    return tuple(
        slice(0, size) if letter == "S" else s
        for s, letter, size in zip(region, plan.axes, source.data.shape, strict=True)
    )


def describe_device(name: str) -> Job[str]:
    """The device and precision that a name stands for. A job, since it loads torch.

    It also loads the code that denoises, which would otherwise stall the first press.
    """
    yield Progress(0, 1)
    for module in ("inference.planning", "inference.engine", "metrics.checks.plane"):
        import_module(f"napari_prdenoise.{module}")
    gc.collect()  # So many new objects make a full collection due, which holds Python's lock.
    from napari_prdenoise.inference.backends.devices import choose_device

    return str(choose_device(name))


def _upper_limit(errors: ImageArray) -> float:
    patches = [errors.read(r) for r in regions.sample(errors.shape, errors.axes, 256, 9)]
    return float(np.percentile(np.nan_to_num(patches), 99.8)) or 1.0


def _denoise_layer(
    source: Source, plan: "Plan", image: ImageArray, store: Path | None
) -> Job[LayerResult]:
    from napari_prdenoise.inference.engine import denoise_chunks

    pyramids: list[Sequence[Sliceable]]
    if store is None:
        arrays = [np.empty(image.shape, dtype) for dtype in plan.dtypes]

        def keep(chunk: Region, denoised: "Denoised") -> None:
            for array, pixels in zip(arrays, denoised.arrays, strict=True):
                array[chunk] = pixels

        spikes = yield from denoise_chunks(plan, image, keep)
        record = plan.record() | {SPIKE_COUNT: spikes}
        pyramids = [pyramid(x, plan.axes) if source.multiscale else [x] for x in arrays]
    else:
        output = Output.of(FileImage(image.data, source.header(plan.axes)), plan, {})
        yield from save(store, [output])
        record, order = output.header.provenance, np.argsort(file_order(plan.axes)).tolist()
        stores = [store, map_path(store)][: len(plan.dtypes)]
        pyramids = [[level.transpose(order) for level in read_levels(path)] for path in stores]
    checking = quick_check(image, ImageArray(pyramids[0][0], plan.axes), plan)
    verdict = yield from part_of(checking, 1, 0, 1)
    result = LayerResult(pyramids[0], record, source.calibration(plan.axes), verdict.found)
    if not plan.uncertainty:
        return result
    limit = _upper_limit(ImageArray(pyramids[1][0], plan.axes))
    return result._replace(errors=pyramids[1], error_limit=limit)


def denoise_layers(
    sources: Sequence[Source], stores: Sequence[Path | None], settings: Settings
) -> Job[list[LayerResult]]:
    """Each result goes to its OME-Zarr store if it has one, and otherwise into memory."""
    plans = []
    for source in sources:
        plans.append((yield from plan_layer(source, settings)))
    sizes = [math.prod(source.data.shape) for source in sources]
    results = []
    for i, (source, planned, store) in enumerate(zip(sources, plans, stores, strict=True)):
        start, job = time.perf_counter(), _denoise_layer(source, *planned, store)
        message = f"Denoising {source.name}…"
        result = yield from part_of(job, sum(sizes[:i]), sizes[i], sum(sizes), message)
        record = result.record | {
            "source": source.name,
            "source_file": source.path and str(source.path),
            "seconds": round(time.perf_counter() - start, 3),
        }
        results.append(result._replace(record=record))
    return results


def tune_and_denoise(
    source: Source, clean: Source | None, store: Path | None, settings: Settings
) -> Job[tuple[list[LayerResult], TuningResult]]:
    """Fine-tune on a layer and any reference, and denoise it with the better of the two models."""
    name, axes = source.name, source.header(settings.axes).axes
    files = tuple(x.path for x in (source, clean) if x and x.path)
    if clean:
        data = TuningData({name: ImagePair.of(source.data, clean.data, axes)}, files=files)
    else:
        data = TuningData(noisy={name: ImageArray.of(source.data, axes)}, files=files)
    tuning = tune_and_keep(data, settings, f"{name} tuned", TUNING_SECONDS)
    tuned = yield from part_of(tuning, 0, 9, 10, "Fine-tuning…")
    denoising = denoise_layers([source], [store], replace(settings, model=tuned.model))
    return (yield from part_of(denoising, 9, 1, 10, "Denoising…")), tuned
