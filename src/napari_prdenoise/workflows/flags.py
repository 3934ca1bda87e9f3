"""Checks a sample of each image as it is written, and keeps any findings in its record."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.io.metadata import Header
from napari_prdenoise.jobs import Job, drain
from napari_prdenoise.metrics.checks.job import quick_check, quick_sample
from napari_prdenoise.metrics.windows import Patchwork
from napari_prdenoise.workflows.save import Deliver, Output, Stream

if TYPE_CHECKING:
    from napari_prdenoise.inference.engine import Denoised
    from napari_prdenoise.inference.plan import Plan

# The entry of a record that has a sentence for each kind of fault. A result that passed has none.
FLAGS = "flags"


def checking(outputs: Sequence[Output], stream: Stream | None) -> Stream:
    """A stream for saving `outputs` that also checks them, without reading back what it wrote."""
    from napari_prdenoise.inference.engine import denoise_chunks

    headers = {output.image: output.header for output in outputs}

    def checked(plan: "Plan", image: ImageArray, deliver: Deliver) -> Job[None]:
        wanted, kept = quick_sample(image), Patchwork(image.shape, plan.dtype)

        def keep(chunk: Region, denoised: "Denoised") -> None:
            for shared in filter(None, (regions.overlap(chunk, part) for part in wanted)):
                kept.patches.append((shared, denoised.pixels[regions.within(shared, chunk)].copy()))
            deliver(chunk, denoised)

        yield from (stream or denoise_chunks)(plan, image, keep)
        verdict = drain(quick_check(image, ImageArray(kept, image.axes), plan))
        if not verdict.ok:
            headers[image].provenance[FLAGS] = {str(k): x for k, x in verdict.found.items()}

    return checked


def flags_in(headers: Sequence[Header]) -> str:
    """The findings on a file's images, one on each line."""
    return "\n".join(
        f"Series {i}: " * (len(headers) > 1) + sentence
        for i, header in enumerate(headers)
        for sentence in header.provenance.get(FLAGS, {}).values()
    )
