"""The Denoise widget's work. It runs in workers, which is also where torch is first imported."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from napari_prdenoise.arrays import regions
from napari_prdenoise.arrays.binning import pyramid
from napari_prdenoise.arrays.dtypes import result_dtype
from napari_prdenoise.arrays.regions import Region
from napari_prdenoise.io.formats import create_images
from napari_prdenoise.io.metadata import file_order, in_file_order
from napari_prdenoise.io.ome_zarr.reader import read_levels
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.settings import Settings
from napari_prdenoise.widgets.common.layers import Source

if TYPE_CHECKING:
    from napari_prdenoise.inference.plan import Plan

SAME_DTYPE = "same as input"


class Result(NamedTuple):
    levels: list[Any]
    record: dict[str, Any]


def layer_dtype(source: Source, settings: Settings) -> np.dtype:
    """8-bit RGB stays 8-bit, which is what napari and every other viewer expect."""
    photo = source.rgb and source.data.dtype == np.uint8
    if settings.dtype == SAME_DTYPE or (settings.dtype is None and photo):
        settings = replace(settings, dtype=source.data.dtype)
    return result_dtype(source.data.dtype, settings.dtype)


def plan_layer(source: Source, settings: Settings) -> Job["Plan"]:
    from napari_prdenoise.inference.planning import make_plan

    axes = source.header(settings.axes).axes
    return make_plan(source.data, replace(settings, axes=axes, dtype=layer_dtype(source, settings)))


def plan_view(
    source: Source, settings: Settings, plan: "Plan | None", region: Region, shown: list[int]
) -> Job[tuple["Plan", Region]]:
    """A plan, unless there is one, and what to read for a region of the `shown` axes."""
    plan = plan or (yield from plan_layer(source, settings))
    if shown != sorted(map(plan.axes.index, "YX")):
        raise ValueError("This needs the 2-D view of the Y and X axes.")
    # Colour is denoised jointly, even where the viewer has a slider for it.
    return plan, tuple(
        slice(0, size) if letter == "S" else s
        for s, letter, size in zip(region, plan.axes, source.data.shape, strict=True)
    )


def describe_device(name: str) -> Job[str]:
    yield Progress(0, 1)
    from napari_prdenoise.inference.backends.devices import choose_device

    return str(choose_device(name))


def _denoise_layer(source: Source, plan: "Plan", store: Path | None) -> Job[list[Any]]:
    from napari_prdenoise.inference.chunks import denoise_chunks

    if store is None:
        result = np.empty(source.data.shape, plan.dtype)
        yield from denoise_chunks(plan, source.data, result.__setitem__)
        return pyramid(result, plan.axes) if source.multiscale else [result]
    header = replace(source.header(plan.axes), dtype=plan.dtype, provenance=plan.record())
    data, header = in_file_order(source.data, header)
    with create_images(store, [header], overwrite=False) as [write]:
        yield from denoise_chunks(plan.transposed(file_order(plan.axes)), data, write)
    return [
        level.transpose(np.argsort(file_order(plan.axes)).tolist()) for level in read_levels(store)
    ]


def denoise_layers(
    sources: Sequence[Source], stores: Sequence[Path | None], settings: Settings
) -> Job[list[Result]]:
    """Each result goes to its OME-Zarr store if it has one, and otherwise into memory."""
    plans = []
    for source in sources:
        plans.append((yield from plan_layer(source, settings)))
    sizes = [math.prod(source.data.shape) for source in sources]
    results = []
    for i, (source, plan, store) in enumerate(zip(sources, plans, stores, strict=True)):
        start, job = time.perf_counter(), _denoise_layer(source, plan, store)
        message = f"Denoising {source.name}…"
        levels = yield from part_of(job, sum(sizes[:i]), sizes[i], sum(sizes), message)
        record = plan.record() | {
            "source": source.name,
            "source_file": source.path and str(source.path),
            "seconds": round(time.perf_counter() - start, 3),
        }
        results.append(Result(levels, record))
    return results


def save_layer(source: Source, path: Path) -> Job[Path]:
    """Write a layer with its axes and calibration. The record leaves out the user's folders."""
    provenance = {k: v for k, v in source.record.items() if k not in ("source_file", "source_id")}
    data, header = in_file_order(source.data, replace(source.header(), provenance=provenance))
    done = 0
    # The dialog asks before a file is replaced, but not before a folder such as an OME-Zarr is.
    with create_images(path, [header], overwrite=path.is_file()) as [write]:
        for chunk in regions.chunks(header.shape, header.axes):
            write(chunk, np.asarray(data[chunk]))
            done += regions.size_of(chunk)
            yield Progress(done, math.prod(header.shape), f"Saving {path.name}…")
    return path
