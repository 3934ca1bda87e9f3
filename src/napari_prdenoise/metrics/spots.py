"""How much of a faint spot's intensity a model keeps, on the user's own image and noise."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.jobs import Job, part_of
from napari_prdenoise.metrics.report import NamedImage, Report, Row
from napari_prdenoise.metrics.windows import Window
from napari_prdenoise.settings import Settings

# The spots' peaks, in units of the noise where they lie.
HEIGHTS = 1.5, 2, 3, 5
# One spot lies in each square of this side, up to this many pixels from its middle.
SPACING, JITTER = 32, 2
FEWEST_SPOTS, ENOUGH_KEPT = 4, 90


def _squares(planes: np.ndarray) -> np.ndarray:
    """The sum over the samples and each square: from (sample, Y, X) to (y, x)."""
    return planes.reshape(len(planes), -1, SPACING, planes.shape[2] // SPACING, SPACING).sum(
        (0, 2, 4)
    )


def spot_shares(planes: np.ndarray, settings: Settings, width: float = 1) -> Job[np.ndarray]:
    """For each of HEIGHTS, the mean share that is kept and its standard error: (height, 2).

    Gaussian spots with a sigma of `width` pixels are added to a noisy plane (sample, Y, X). What
    that adds to the result, within three widths and half a pixel of each, is what is kept.
    """
    from napari_prdenoise.inference.engine import denoise_region
    from napari_prdenoise.inference.planning import make_plan
    from napari_prdenoise.metrics.local_noise import image_variances

    rows, columns = (size // SPACING for size in planes.shape[1:])
    planes, whole = planes[:, : rows * SPACING, : columns * SPACING], len(HEIGHTS) + 1
    too_few = ValueError("There is too little of a noisy image here to try spots on.")
    if rows * columns < FEWEST_SPOTS:
        raise too_few
    plan = yield from make_plan(ImageArray(planes, "SYX"), replace(settings, context=None))

    def denoise(x: np.ndarray, done: int) -> Job[np.ndarray]:
        job = denoise_region(plan, ImageArray(x, "SYX"))
        return (yield from part_of(job, done, 1, whole)).pixels

    plain, region = (yield from denoise(planes, 0)), regions.whole(planes.shape)
    groups = Window(region, plan, region).noise_at(region)
    sigma = np.sqrt(np.concatenate([image_variances(n, planes[s], plain[s]) for s, n in groups]))
    y, x = np.indices(planes.shape[1:])
    centres = SPACING / 2 + np.random.default_rng(0).uniform(-JITTER, JITTER, (2, rows, columns))
    down, across = centres[:, y // SPACING, x // SPACING]
    distance = np.hypot(y % SPACING - down, x % SPACING - across)
    middle = y - y % SPACING + SPACING // 2, x - x % SPACING + SPACING // 2
    spots = np.exp(-0.5 * (distance / width) ** 2) * sigma[:, *middle]
    near = distance <= 3 * width + 0.5
    # Missing pixels, padding and saturation come back as they are, and would keep any spot.
    with np.errstate(invalid="ignore"):
        is_kept = ~(np.abs(plain - planes) > 0).any(0)
    counted = _squares((is_kept & near)[None]) == 0
    if counted.sum() < FEWEST_SPOTS:
        raise too_few
    spots *= counted[y // SPACING, x // SPACING]

    found = []
    for i, height in enumerate(HEIGHTS, 1):
        result = yield from denoise(planes + height * spots, i)
        added = np.subtract(result, plain, out=np.zeros_like(plain), where=near & ~is_kept)
        shares = _squares(added)[counted] / _squares(height * spots * near)[counted]
        found.append((shares.mean(), shares.std(ddof=1) / len(shares) ** 0.5))
    return np.array(found)


def report_spots(
    images: list[NamedImage], planes: np.ndarray, record: dict[str, Any], channel: int
) -> Job[Report]:
    """The shares for a plane of this `channel` of a noisy image, by its result's `record`."""
    from napari_prdenoise.models.model import load_model

    if "model" not in record:
        raise ValueError(f"{images[1].name} was not made by this plugin, so its model is unknown.")
    model = load_model(record["model"])
    if not set(record.get("weights", "").split()) <= model.fingerprints:
        raise ValueError(
            f"{images[1].name} was made with other weights than '{model.name}' has now. "
            "Denoise the image again."
        )
    given = record["noise"] if record.get("noise_source") == "given" else None
    settings = Settings(
        model,
        strength=record.get("strength", 1),
        spikes=record.get("spikes", "remove"),
        noise=given and np.resize(given, (channel + 1, len(planes)))[channel],
    )
    shares = 100 * (yield from spot_shares(planes, settings))
    report = Report.of(images)
    for height, (share, error) in zip(HEIGHTS, shares.tolist(), strict=True):
        report.rows.append(Row(f"{height:g} x noise, %", [100, share], ".0f", [0, error]))
    lossy = [h for h, share in zip(HEIGHTS, shares[:, 0], strict=True) if share < ENOUGH_KEPT]
    report.notes += [
        f"Spots that peak at {max(lossy):g} times the noise or less lose over "
        f"{100 - ENOUGH_KEPT} % of their intensity. Measure such spots on the raw data."
        if lossy
        else f"Spots of all these heights keep over {ENOUGH_KEPT} % of their intensity.",
        "This is the share kept of spots 2.4 pixels wide that were added to this plane, which was "
        "then denoised on its own.",
    ]
    return report
