"""Measures image files."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from napari_prdenoise.arrays import ImagePair, regions
from napari_prdenoise.io.formats import open_images
from napari_prdenoise.io.metadata import FileImage, with_axes
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.metrics.areas import LabelImage
from napari_prdenoise.metrics.assessment import assess
from napari_prdenoise.metrics.report import NamedImage, Report
from napari_prdenoise.metrics.sums import report_sums
from napari_prdenoise.workflows.denoise import MAP_OF, SPIKE_COUNT
from napari_prdenoise.workflows.flags import FLAGS
from napari_prdenoise.workflows.methods import methods_text
from napari_prdenoise.workflows.save import map_path


def _maps(path: Path, results: list[FileImage]) -> list[FileImage]:
    """The uncertainty map of each image in a result's file, if the same run wrote one beside it."""
    found: list[FileImage] = []
    with suppress(ValueError, OSError):
        found = open_images(map_path(path))
    ignored = dict.fromkeys([MAP_OF, SPIKE_COUNT, FLAGS])
    own, theirs = (
        [(x.header.shape, x.header.provenance | ignored) for x in images]
        for images in (results, found)
    )
    is_map = own == theirs and MAP_OF in found[0].header.provenance
    return found if is_map else []


def _sums(images: list[NamedImage], noisy: FileImage, labels: FileImage) -> Job[Report]:
    header = noisy.header
    for image in images[1:]:
        ImagePair.of(noisy.data, image.data, header.axes)  # This refuses another shape.
    areas = LabelImage.on(header.shape, header.axes, labels.data, labels.header.axes)
    return report_sums(
        images, header.axes, regions.whole(header.shape), areas, header.steps.get("T")
    )


def measure_files(
    results: Sequence[Path],
    noisy: Path | None,
    reference: Path | None,
    labels: Path | None,
    axes: str | None,
    data_range: float | None,
) -> Job[list[Report]]:
    """One report for each series in the files: of the sums in any `labels`, or else of the rest."""
    paths = [path for path in (*results, noisy, reference) if path is not None]
    files = {path: open_images(path) for path in paths}
    regions_of = open_images(labels) if labels else []
    count, *others = {len(images) for images in [*files.values(), regions_of] if images}
    if others:
        raise ValueError("The files hold different numbers of series, so they cannot be paired.")
    for path in filter(None, (*results, noisy)):
        if MAP_OF in files[path][0].header.provenance:
            raise ValueError(f"{path} is an uncertainty map. Give the result that it is of.")
    maps = {path: _maps(path, files[path]) for path in results if noisy and not reference}
    distinct = len({path.name for path in files}) == len(files)
    reports = []
    for i in range(count):
        images = {path: with_axes(series[i], axes) for path, series in files.items()}
        named = {
            path: NamedImage(
                (path.name if distinct else str(path)) + f" [{i}]" * (count > 1),
                image.data,
                with_axes(maps[path][i], axes).data if maps.get(path) else None,
                methods_text(image.header.provenance),
            )
            for path, image in images.items()
        }
        if labels and noisy:
            job = _sums([named[path] for path in (noisy, *results)], images[noisy], regions_of[i])
        else:
            job = assess(
                named[noisy] if noisy else None,
                [named[path] for path in results],
                images[reference].data if reference else None,
                images[paths[0]].header.axes,
                data_range=data_range,
            )
        reports.append((yield from part_of(job, i, 1, count)))
    return reports
