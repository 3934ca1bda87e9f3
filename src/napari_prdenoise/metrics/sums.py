"""The summed intensity of regions before and after denoising, with its error.

The raw sum's error N follows from the noise model, with the correlation of neighbouring pixels.
A result's errors are correlated in ways that no map gives, but its sum is the raw one less what was
removed, D. By Stein's unbiased risk estimate its squared error is D^2 - N^2 + 2 d N^2, where d says
how closely its sum follows the raw one. That is at most 1, so the error is at most hypot(D, N).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.io.metadata import Step
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.metrics.areas import Areas, Members
from napari_prdenoise.metrics.report import NamedImage, Report, Row
from napari_prdenoise.metrics.windows import Window, measure_window

MOST_ROWS = 20
# A change of this many times the raw sum's error is more than noise.
BEYOND_NOISE = 3
# The noise at a pixel depends on those up to this far away.
MARGIN = 4
ADVICE = (
    "No background is subtracted. A sum averages the noise itself, so report the raw sum, and use "
    "the result to find and outline things."
)


class Sums(NamedTuple):
    """For one frame. `numbers` and `pixels` are (region,), and the others (image, region)."""

    frame: Region
    numbers: np.ndarray
    pixels: np.ndarray
    sums: np.ndarray
    errors: np.ndarray


def _shared(colours: np.ndarray) -> float:
    """For colours whose noise was measured apart: from 1 if it is independent, to 3 if the same."""
    steps = np.diff(np.where(np.isfinite(colours), colours, np.nan))
    power = np.nansum(np.square(steps))
    return max(np.nansum(np.square(steps.sum(0))) / power, 1) if power else 1


def _plane_sums(
    images: Sequence[ImageArray], window: Window, plane: Region, members: Members
) -> tuple[np.ndarray, np.ndarray]:
    """The regions' numbers, and rows of their pixel counts, raw variances and sums in each image.

    For RGB the intensity is the mean of the colours.
    """
    from napari_prdenoise.metrics.local_noise import image_variances, sum_power

    axes, box = images[0].axes, list(plane)
    for letter, places in zip("YX", members[1:], strict=True):
        box[axes.index(letter)] = slice(int(places.min()), int(places.max()) + 1)
    region = regions.grow(tuple(box), axes, images[0].shape, MARGIN, 2)
    at = ..., members.y - region[axes.index("Y")].start, members.x - region[axes.index("X")].start
    planes = [image.read_planes(region) for image in images]
    values = np.array([x[at] for x in planes])
    counted = np.isfinite(values).all((0, 1))
    numbers, index = np.unique(members.numbers, return_inverse=True)

    def total(x: np.ndarray) -> np.ndarray:
        return np.bincount(index[counted], x[counted], len(numbers))

    pixels, variance = total(np.ones(len(index))), np.zeros(len(numbers))
    groups = list(window.noise_at(region))
    for samples, noise in groups:
        each = image_variances(noise, planes[0][samples], planes[1][samples])[at].sum(0)
        variance += total(each) * sum_power(noise.traits[0, 0], pixels**0.5)
    variance *= (_shared(planes[0]) if len(groups) > 1 else 1) / len(planes[0]) ** 2
    return numbers, np.array([pixels, variance, *map(total, np.where(counted, values, 0).mean(1))])


def _frame_sums(images: Sequence[ImageArray], window: Window, frame: Region, areas: Areas) -> Sums:
    parts = [(np.empty(0, int), np.empty((2 + len(images), 0)))]
    for plane in regions.split_planes(frame, images[0].axes):
        if len((members := areas.members(plane)).numbers):
            parts.append(_plane_sums(images, window, plane, members))
    each, rows = (np.concatenate(x, -1) for x in zip(*parts, strict=True))
    numbers, index = np.unique(each, return_inverse=True)
    pixels, variances, *totals = (np.bincount(index, row, len(numbers)) for row in rows)
    sums = np.where(pixels > 0, totals, np.nan)
    return Sums(frame, numbers, pixels, sums, np.hypot(sums - sums[0], np.sqrt(variances)))


def _summed_axes(axes: str, areas: Areas) -> str:
    """Labels that reach through Z are volumes."""
    return "YXSZ" if "Z" in (axes[axis] for axis in areas.spanned) else "YXS"


def sum_regions(images: Sequence[ImageArray], region: Region, areas: Areas) -> Job[list[Sums]]:
    """The sums in each frame of a region of whole planes. The first image is the noisy one."""
    shape, axes = images[0].shape, images[0].axes
    summed = _summed_axes(axes, areas)
    region = tuple(
        slice(0, n) if a in summed else s for s, n, a in zip(region, shape, axes, strict=True)
    )
    window = yield from part_of(measure_window(images[0], region), 0, 0, 1)
    steps = [n if letter in summed else 1 for n, letter in zip(shape, axes, strict=True)]
    frames, found = list(regions.split(region, steps)), []
    for frame in frames:
        found.append(_frame_sums(images, window, frame, areas))
        yield Progress(len(found), len(frames))
    return found


def _records(
    report: Report, frames: list[Sums], axes: dict[int, str], interval: Step | None
) -> None:
    """A row for each image, region and frame. An image's methods text is in its first row."""
    time = next((axis for axis, letter in axes.items() if letter == "T" and interval), None)
    titles = [f"Axis {axis}" if letter == "Q" else letter for axis, letter in axes.items()]
    titles += [f"Time, {interval.unit}"] if interval and time is not None else []
    report.records.append(["Image", "Region", *titles, "Pixels", "Sum", "Error", "Methods"])
    for column, name in enumerate(report.names):
        methods = report.methods.get(column)
        for frame, numbers, pixels, sums, errors in frames:
            place: list[float] = [frame[axis].start for axis in axes]
            place += [frame[time].start * interval.size] if interval and time is not None else []
            rows = numbers, pixels.astype(int), sums[column], errors[column]
            for number, *figures in zip(*(row.tolist() for row in rows), strict=True):
                report.records.append([name, number, *place, *figures, methods])
                methods = None


def _add_trace(report: Report, frames: list[Sums], number: int) -> None:
    for column in range(len(report.names)):
        for curves, field in ((report.curves, "sums"), (report.bands, "errors")):
            found = (getattr(x, field)[column, x.numbers == number] for x in frames)
            curves[column] = [float(x[0]) if len(x) else np.nan for x in found]
    report.curve_labels = "Frame", f"Sum in region {number}"
    report.notes.append("Each band is twice the standard error.")


def _add_table(report: Report, first: Sums) -> None:
    for i, number in enumerate(first.numbers[:MOST_ROWS]):
        sums, errors = first.sums[:, i].tolist(), first.errors[:, i].tolist()
        report.rows.append(Row(f"Region {number}", sums, ".6g", errors))
    report.notes.append("± is one standard error.")


def _changes(names: Sequence[str], frames: list[Sums]) -> Iterator[str]:
    """A sentence for each result whose sums lie too far from the raw ones."""
    sums = np.concatenate([frame.sums for frame in frames], 1)
    errors = np.concatenate([frame.errors[0] for frame in frames])
    for name, own in zip(names[1:], sums[1:], strict=True):
        changed = np.abs(own - sums[0]) > BEYOND_NOISE * errors
        if changed.mean() > 0.01:  # Noise alone takes 0.3 % of sums that far.
            yield f"{name}: " * (len(names) > 2) + (
                f"Denoising changed {changed.sum():,} of {changed.size:,} sums by more than noise "
                "explains. Measure on the raw data."
            )


def report_sums(
    images: Sequence[NamedImage],
    axes: str,
    region: Region,
    areas: Areas,
    interval: Step | None = None,
    traced: int | None = None,
) -> Job[Report]:
    """The sums in a noisy image and its results. `interval` is the time between frames.

    With the number of a region to be `traced`, the report has its curves in place of a table.
    """
    arrays = [ImageArray.of(image.data, axes) for image in images]
    frames = yield from sum_regions(arrays, region, areas)
    numbers = np.unique(np.concatenate([frame.numbers for frame in frames]))
    if not len(numbers):
        raise ValueError("The regions hold no pixel here. Draw or paint one on the image.")
    interval = interval if interval and interval.unit else None
    report, summed = Report.of(images), _summed_axes(axes, areas)
    _records(report, frames, {i: a for i, a in enumerate(axes) if a not in summed}, interval)
    if traced is None:
        _add_table(report, next(frame for frame in frames if len(frame.numbers)))
    else:
        _add_trace(report, frames, traced if traced in numbers else numbers[0])

    report.notes[:0] = _changes(report.names, frames)
    if "Z" in summed:
        report.notes.append("The labels are summed through Z.")
    if len(numbers) > max(len(report.rows), 1) or (len(frames) > 1 and traced is None):
        report.notes.append("The CSV file has every region and frame.")
    report.notes.append(ADVICE)
    return report
