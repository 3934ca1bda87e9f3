"""Writes results to files a chunk at a time, with their calibration and how they were made."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.arrays.blocks import decoded_once
from napari_prdenoise.io.formats import create_images
from napari_prdenoise.io.metadata import FileImage, Header, Write, file_order, in_file_order
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.workflows.denoise import SPIKE_COUNT

if TYPE_CHECKING:
    from napari_prdenoise.inference.plan import Plan

# Takes a denoised chunk, and the number of spikes that were found in it and in those before it.
Deliver = Callable[[Region, np.ndarray, int], object]
# Denoises an image and delivers its chunks: in this process, or on a cluster.
Stream = Callable[["Plan", ImageArray, Deliver], Job[object]]
# What a layer's record says of the user's folders and viewer, which no file should give away.
PRIVATE = ("source_file", "source_id")


class Output(NamedTuple):
    """One image of a file to write: `image` denoised under `plan`, or without one, as it is."""

    image: ImageArray
    header: Header
    plan: "Plan | None"

    @classmethod
    def of(cls, source: FileImage, plan: "Plan | None", record: dict[str, Any]) -> "Output":
        """Keep the source's calibration, put the axes in a file's order, and add provenance.

        The provenance is the plan's record, if there is a plan, and `record`.
        """
        data, header = in_file_order(decoded_once(source.data, source.header.axes), source.header)
        if plan is not None:
            header, record = (
                replace(header, dtype=plan.dtype),
                plan.record() | record | {SPIKE_COUNT: 0},
            )
            plan = plan.transposed(file_order(plan.axes))
        provenance = {key: value for key, value in record.items() if key not in PRIVATE}
        return cls(ImageArray(data, header.axes), replace(header, provenance=provenance), plan)


def _fill(output: Output, write: Write, stream: Stream | None) -> Job[None]:
    image, header, plan = output
    if plan is not None:
        from napari_prdenoise.inference.engine import denoise_chunks

        def deliver(chunk: Region, pixels: np.ndarray, spikes: int) -> None:
            header.provenance[SPIKE_COUNT] = spikes
            write(chunk, pixels)

        yield from (stream or denoise_chunks)(plan, image, deliver)
        return
    done = 0
    for chunk in regions.chunks(header.shape, header.axes):
        write(chunk, image.read(chunk))
        done += regions.size_of(chunk)
        yield Progress(done, math.prod(header.shape))


def save(
    path: Path,
    outputs: Sequence[Output],
    *,
    overwrite: bool = False,
    stream: Stream | None = None,
    check: Callable[[], None] = lambda: None,
) -> Job[None]:
    """Write one file, which appears only once it is complete. No image has to fit in memory.

    `check` is called just before that, and may raise to prevent it.
    """
    sizes = [math.prod(output.header.shape) for output in outputs]
    with create_images(path, [output.header for output in outputs], overwrite) as writers:
        for i, (output, write) in enumerate(zip(outputs, writers, strict=True)):
            yield from part_of(_fill(output, write, stream), sum(sizes[:i]), sizes[i], sum(sizes))
        check()
