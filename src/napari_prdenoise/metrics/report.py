"""The figures that the Compare widget and the command show, and how to read them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from napari_prdenoise.arrays import ImageArray, ImagePair, Region, Sliceable
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.metrics.checks import Residual, check_residual
from napari_prdenoise.metrics.scores import Scores, score

SOME_STRUCTURE, MUCH_STRUCTURE = 0.45, 0.55
KEPT_INTENSITY = 1.0


class NamedImage(NamedTuple):
    """An image, and the title of its column."""

    name: str
    data: Sliceable


class Row(NamedTuple):
    """A figure for each image; None where it does not apply."""

    label: str
    values: Sequence[float | None]
    style: str

    def cells(self) -> list[str]:
        """The figures as text: empty where one does not apply, and "n/a" for NaN."""
        return [
            "" if v is None else "n/a" if math.isnan(v) else format(v, self.style)
            for v in self.values
        ]


@dataclass
class Report:
    """A table with a column for each image, sentences on how to read it, and curves.

    `curves` holds one value for each plane or place along a line, by column.
    """

    names: list[str]
    rows: list[Row] = field(default_factory=list)
    readings: list[str] = field(default_factory=list)
    curves: dict[int, Sequence[float]] = field(default_factory=dict)
    curve_labels: tuple[str, str] = ("", "")

    def as_text(self) -> str:
        """The table in aligned columns, and then the sentences, for a terminal."""
        table = [["", *self.names], *([row.label, *row.cells()] for row in self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [
            "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])
            for label, *cells in table
        ]
        return "\n".join([*lines, "", *self.readings])

    def as_rows(self) -> list[Sequence[object]]:
        """The table at full precision, and then the curves' points, for a CSV file."""
        rows: list[Sequence[object]] = [["Figure", *self.names]]
        rows += [[row.label, *row.values] for row in self.rows]
        along, label = self.curve_labels
        count = max(map(len, self.curves.values()), default=0)
        for i in range(count if count > 1 else 0):
            values = (
                self.curves[c][i] if c in self.curves else None for c in range(len(self.names))
            )
            rows.append([f"{label}; {along.lower()} {i}", *values])
        return rows


def _add_scores(report: Report, scores: list[Scores], colour: bool) -> None:
    fsim = "FSIMc" if colour else "FSIM"
    matched = scores[0].exposure_differs
    figures = [("PSNR, dB", "psnr", ".2f"), ("SSIM", "ssim", ".4f"), (fsim, "fsim", ".4f")]
    figures.insert(0 if matched else 1, ("SI-PSNR, dB", "si_psnr", ".2f"))
    if matched:
        figures[1:1] = [
            ("Matched SSIM", "matched_ssim", ".4f"),
            (f"Matched {fsim}", "matched_fsim", ".4f"),
        ]
        report.readings.append(
            "The reference has another exposure or offset. Go by the scale-invariant (SI) PSNR "
            "and the matched scores, which allow for that."
        )
    figures.append(("Range", "data_range", ".5g"))
    report.rows += [
        Row(label, [getattr(s, key) for s in scores], style) for label, key, style in figures
    ]
    report.curves = {i: s.plane_si_psnr if matched else s.plane_psnr for i, s in enumerate(scores)}
    report.curve_labels = "Plane", figures[0][0]


def _readings(before: float, after: float, change: float, structure: float) -> list[str]:
    noise = f"Noise: {before:.3g} before, {after:.2g} still visible."
    if abs(change) < KEPT_INTENSITY:
        intensity = f"Intensity: the mean is kept within {KEPT_INTENSITY:g} %."
    elif math.isnan(change):
        intensity = "Intensity: the mean is too near zero to give a percentage."
    else:
        intensity = f"Intensity: the mean moved by {change:+.1f} %. Take care when you quantify."
    if abs(structure) < SOME_STRUCTURE:
        residual = "Residual: it looks like noise alone."
    elif abs(structure) < MUCH_STRUCTURE:
        residual = "Residual: some detail went with the noise. See the Residual view."
    else:
        residual = "Residual: it resembles the image, so real detail was removed."
    return [noise, intensity, residual]


def _add_checks(report: Report, sigmas: list[float], residuals: list[Residual]) -> None:
    changes = [
        100 * r.mean_change / abs(r.mean) if abs(r.mean) > sigmas[0] / 100 else math.nan
        for r in residuals
    ]
    report.rows += [
        Row("Noise, RMS", sigmas, ".3g"),
        Row("Mean change, %", [None, *changes], "+z.2f"),
        Row("Residual structure", [None, *(r.structure for r in residuals)], "z.2f"),
    ]
    if len(residuals) > 1:
        report.readings.append(f"For {report.names[1]}:")
    report.readings += _readings(sigmas[0], sigmas[1], changes[0], residuals[0].structure)
    if not report.curves:
        report.curves = {i: r.plane_rms for i, r in enumerate(residuals, 1)}
        report.curve_labels = "Plane", "Removed, RMS"


def assess(
    noisy: NamedImage | None,
    results: Sequence[NamedImage],
    reference: Sliceable | None,
    axes: str,
    *,
    region: Region | None = None,
    mask: np.ndarray | None = None,
    data_range: float | None = None,
) -> Job[Report]:
    """Measure results, in a table with a column for each and for the `noisy` image.

    Scores need `reference`, and the checks of what was removed need `noisy`. `region` and `mask`
    limit what is measured, as in an `ImagePair`.
    """

    def pair(image: Sliceable, other: Sliceable) -> ImagePair:
        whole = ImagePair.of(image, other, axes)
        return replace(whole, region=region or whole.region, mask=mask)

    images = [noisy, *results] if noisy else list(results)
    report = Report([image.name for image in images])
    steps = len(images) * ((reference is not None) + 2 * bool(noisy and results))
    done = itertools.count()

    if reference is not None:
        scores: list[Scores] = []
        for image in images:
            # All columns are matched or none, as the first decides.
            match = scores[0].exposure_differs if scores else None
            job = score(pair(image.data, reference), data_range, match)
            scores.append((yield from part_of(job, next(done), 1, steps)))
        _add_scores(report, scores, ImageArray.of(reference, axes).is_rgb)

    if noisy and results:
        from napari_prdenoise.inference.noise.estimate import estimate

        residuals, sigmas = [], []
        for result in results:
            check = check_residual(pair(result.data, noisy.data))
            residuals.append((yield from part_of(check, next(done), 1, steps)))
        for image in images:
            measuring = estimate(ImageArray.of(image.data, axes), region, mask)
            noise = yield from part_of(measuring, next(done), 1, steps)
            sigmas.append(float(np.sqrt(np.mean(np.square(noise.sigma)))))
        _add_checks(report, sigmas, residuals)
    return report
