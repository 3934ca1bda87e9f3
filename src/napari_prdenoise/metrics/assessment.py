"""Scores and checks results, and puts the figures in a report."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_prdenoise.arrays import ImageArray, ImagePair, Region, Sliceable
from napari_prdenoise.jobs import Job, Progress, part_of
from napari_prdenoise.metrics.checks.job import check_windows
from napari_prdenoise.metrics.report import NamedImage, Report, Row
from napari_prdenoise.metrics.scores import Scores, score
from napari_prdenoise.metrics.uncertainty import estimate_gain
from napari_prdenoise.metrics.windows import MOST_VALUES, measure_windows

GAIN = "The gain is the model's own estimate, from its uncertainty map."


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
        report.notes.append(
            "The reference has another exposure or offset. Go by the scale-invariant (SI) PSNR "
            "and the matched scores, which allow for that."
        )
    figures.append(("Range", "data_range", ".5g"))
    report.rows += [
        Row(label, [getattr(s, key) for s in scores], style) for label, key, style in figures
    ]
    report.curves = {i: s.plane_si_psnr if matched else s.plane_psnr for i, s in enumerate(scores)}
    report.curve_labels = "Plane", figures[0][0]


def _removed(pair: ImagePair) -> Job[list[float]]:
    """The RMS difference in each plane."""
    sizes = []
    for noisy, result, counted in pair:
        power = np.square(noisy - result).mean(where=counted) if counted.any() else math.nan
        sizes.append(math.sqrt(power))
        yield Progress(len(sizes), len(pair))
    return sizes


def _add_checks(report: Report, pairs: list[ImagePair], maps: list[Sliceable | None]) -> Job[None]:
    """Each pair is the noisy image and a result. Gains are estimated for those with `maps`."""
    from napari_prdenoise.inference.noise.estimate import estimate

    first, done, steps = pairs[0], itertools.count(), 2 + 3 * len(pairs)
    noise = yield from part_of(
        estimate(first.first, first.region, first.mask), next(done), 1, steps
    )
    measuring = measure_windows(first.first, first.region, MOST_VALUES)
    windows = yield from part_of(measuring, next(done), 1, steps)
    removed: dict[int, Sequence[float]] = {}
    gains = {}
    for column, (pair, errors) in enumerate(zip(pairs, maps, strict=True), 1):
        removed[column] = yield from part_of(_removed(pair), next(done), 1, steps)
        checking = check_windows(pair, windows)
        report.verdicts[column] = yield from part_of(checking, next(done), 1, steps)
        if errors is not None:
            job = estimate_gain(pair, errors, windows)
            gains[column] = yield from part_of(job, next(done), 1, steps)

    def rms(values: Sequence[float]) -> float:
        known = [value for value in values if not math.isnan(value)]
        return math.hypot(*known) / math.sqrt(len(known)) if known else math.nan

    report.rows += [
        Row("Noise, RMS", [rms(np.ravel(noise.sigma).tolist()), *[None] * len(pairs)], ".3g"),
        Row("Removed, RMS", [None, *map(rms, removed.values())], ".3g"),
        Row(
            "Suspect, %", [None, *(100 * x.suspect_share for x in report.verdicts.values())], ".3g"
        ),
    ]
    if gains:
        report.rows.append(Row("Est. gain, dB", [*map(gains.get, range(len(pairs) + 1))], "z.1f"))
        report.notes.append(GAIN)
    if not report.curves:
        report.curves, report.curve_labels = removed, ("Plane", "Removed, RMS")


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
    report = Report.of(images)
    steps = len(images) * ((reference is not None) + bool(noisy and results))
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
        pairs = [pair(noisy.data, result.data) for result in results]
        # A reference gives the true gain.
        maps = [result.uncertainty if reference is None else None for result in results]
        yield from part_of(_add_checks(report, pairs, maps), next(done), len(images), steps)
    return report
