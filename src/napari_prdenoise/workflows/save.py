"""Denoises one file into another."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from napari_prdenoise.inference.chunks import denoise_chunks
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.planning import make_plan
from napari_prdenoise.io.formats import PICTURE, create_images, open_images, suffix
from napari_prdenoise.io.metadata import Header, Image, Write, with_axes
from napari_prdenoise.io.tiff.dialects import has_calibration_function
from napari_prdenoise.jobs import Job, drain, part_of
from napari_prdenoise.settings import Settings
from napari_prdenoise.workflows.tasks import Task, signature

Stream = Callable[[Plan, Any, Write], Job[None]]


class Planned(NamedTuple):
    data: Any
    plan: Plan
    result: Header


def _plan(images: list[Image], task: Task, settings: Settings) -> Job[list[Planned]]:
    source, parts = signature(task.source), []
    for image in images:
        data, header = with_axes(image, settings.axes)
        keeps_dtype = suffix(task.output) in PICTURE or has_calibration_function(header)
        dtype = header.dtype if keeps_dtype and settings.dtype is None else settings.dtype
        plan = yield from make_plan(data, replace(settings, axes=header.axes, dtype=dtype))
        result = replace(header, dtype=plan.dtype, provenance=plan.record() | {"source": source})
        parts.append(Planned(data, plan, result))
    return parts


def is_finished(task: Task, settings: Settings) -> bool:
    """Whether the output holds this very source, denoised with these settings on any device."""
    try:
        with open_images(task.output) as images:
            found = [image.header.provenance for image in images]
    except ValueError:
        return False
    with open_images(task.source) as images:
        wanted = [part.result.provenance for part in drain(_plan(images, task, settings))]
    return [r | {"device": None} for r in found] == [r | {"device": None} for r in wanted]


def denoise_file(
    task: Task, settings: Settings, *, overwrite: bool = False, stream: Stream = denoise_chunks
) -> Job[None]:
    """Every image in the source is streamed, so neither file has to fit in memory."""
    with open_images(task.source) as images:
        parts = yield from _plan(images, task, settings)
        sizes = [math.prod(part.result.shape) for part in parts]
        with create_images(task.output, [part.result for part in parts], overwrite) as writers:
            for i, ((data, plan, _), write) in enumerate(zip(parts, writers, strict=True)):
                yield from part_of(stream(plan, data, write), sum(sizes[:i]), sizes[i], sum(sizes))
