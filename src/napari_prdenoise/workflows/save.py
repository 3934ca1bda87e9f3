"""Writes results to files a chunk at a time, with their calibration and how they were made."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.arrays.blocks import decoded_once
from napari_prdenoise.arrays.dtypes import error_dtype
from napari_prdenoise.io.formats import create_images, format_of
from napari_prdenoise.io.metadata import FileImage, Header, Write, file_order, in_file_order
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.workflows.denoise import MAP_OF, SPIKE_COUNT

if TYPE_CHECKING:
    from napari_prdenoise.inference.engine import Denoised
    from napari_prdenoise.inference.plan import Plan

# Takes a denoised chunk, whose count of spikes includes those before it.
Deliver = Callable[[Region, "Denoised"], object]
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
            header = replace(header, dtype=plan.dtype)
            record = plan.record() | record | {SPIKE_COUNT: 0}
            plan = plan.transposed(file_order(plan.axes))
        provenance = {key: value for key, value in record.items() if key not in PRIVATE}
        return cls(ImageArray(data, header.axes), replace(header, provenance=provenance), plan)


def map_header(header: Header) -> Header:
    """For a result's uncertainty map: the same calibration, but not the source's display range."""
    native = {key: own for key, own in header.native.items() if key != "imagej"}
    if "zarr" in native:
        native["zarr"] = native["zarr"] | {"omero": None}
    record = {key: value for key, value in header.provenance.items() if key != SPIKE_COUNT}
    record[MAP_OF] = "each pixel's expected RMS error"
    return replace(header, dtype=error_dtype(header.dtype), native=native, provenance=record)


def map_path(path: Path) -> Path:
    """Where a result's uncertainty map goes: beside it, in its format if that can hold floats."""
    stem = Path(path.stem).stem if path.stem.lower().endswith(".ome") else path.stem
    suffix = ".tif" if format_of(path).is_picture else path.name.removeprefix(stem)
    return path.with_name(f"{stem}_uncertainty{suffix}")


def _copy(image: ImageArray, write: Write) -> Job[None]:
    done = 0
    for chunk in regions.chunks(image.shape, image.axes):
        write(chunk, image.read(chunk))
        done += regions.size_of(chunk)
        yield Progress(done, math.prod(image.shape))


def _fill(output: Output, writers: Sequence[Write], stream: Stream | None) -> Job[object]:
    """`writers` are the result's, and then any uncertainty map's."""
    image, header, plan = output
    if plan is None:
        return _copy(image, writers[0])
    from napari_prdenoise.inference.engine import denoise_chunks

    def deliver(chunk: Region, denoised: "Denoised") -> None:
        header.provenance[SPIKE_COUNT] = denoised.spikes
        for write, pixels in zip(writers, denoised.arrays, strict=True):
            write(chunk, pixels)

    return (stream or denoise_chunks)(plan, image, deliver)


def save(
    path: Path,
    outputs: Sequence[Output],
    *,
    overwrite: bool = False,
    stream: Stream | None = None,
    check: Callable[[], None] = lambda: None,
) -> Job[None]:
    """Write one file, which appears only once it is complete. No image has to fit in memory.

    `check` is called just before that, and may raise to prevent it. Any uncertainty maps go to a
    second file, at `map_path`, which appears after the first.
    """
    sizes = [math.prod(output.header.shape) for output in outputs]
    files = {path: [output.header for output in outputs]}
    if outputs[0].plan and outputs[0].plan.uncertainty:
        files[map_path(path)] = [map_header(output.header) for output in outputs]
    with ExitStack() as stack:
        writers = {  # The file that is opened last appears first.
            name: stack.enter_context(create_images(name, headers, overwrite))
            for name, headers in reversed(files.items())
        }
        for i, output in enumerate(outputs):
            job = _fill(output, [writers[name][i] for name in files], stream)
            yield from part_of(job, sum(sizes[:i]), sizes[i], sum(sizes))
        check()
