"""Measures image files."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from napari_prdenoise.io.formats import open_images
from napari_prdenoise.io.metadata import with_axes
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.metrics.report import NamedImage, Report, assess


def measure_files(
    results: Sequence[Path],
    noisy: Path | None,
    reference: Path | None,
    axes: str | None,
    data_range: float | None,
) -> Job[list[Report]]:
    """One report for each series in the files."""
    paths = [path for path in (*results, noisy, reference) if path is not None]
    with ExitStack() as stack:
        files = {path: stack.enter_context(open_images(path)) for path in paths}
        count, *others = {len(images) for images in files.values()}
        if others:
            raise ValueError(
                "The files hold different numbers of series, so they cannot be paired."
            )
        reports = []
        for i in range(count):
            images = {path: with_axes(series[i], axes) for path, series in files.items()}
            mark = f" [{i}]" if count > 1 else ""
            names = {
                p: p.name if len({q.name for q in files}) == len(files) else str(p) for p in files
            }
            named = {
                path: NamedImage(names[path] + mark, image.data) for path, image in images.items()
            }
            job = assess(
                named[noisy] if noisy else None,
                [named[path] for path in results],
                images[reference].data if reference else None,
                images[paths[0]].header.axes,
                data_range=data_range,
            )
            reports.append((yield from part_of(job, i, 1, count)))
    return reports
