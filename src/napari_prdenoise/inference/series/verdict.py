"""Judges whether the planes along an axis show one scene, and how much they can help each other."""

from dataclasses import dataclass

import numpy as np

from napari_prdenoise.arrays import ImageArray
from napari_prdenoise.inference.noise.survey import ImageNoise
from napari_prdenoise.inference.series.runs import Run, read_run, sample_runs

RUNS, LONGEST_STRIDE = 3, 10
# The share of the scene's power that differs between neighbouring planes. Under the first they
# show a still scene. Over the second they are unrelated, though a lucky shift makes them agree.
STILL, UNRELATED = 0.06, 0.55


@dataclass(frozen=True)
class Verdict:
    """`benefit` is about how many planes each could be averaged with, or else `reason` is set."""

    runs: list[Run]
    stride: int = 1
    benefit: float = 0.0
    reason: str = ""


def _judge(runs: list[Run], labelled: bool) -> Verdict:
    """An axis called Z or T is used unless that cannot help. Any other must prove itself."""
    steps = np.concatenate([np.nan_to_num(np.diff(run.planes, axis=0)).any((1, 2)) for run in runs])
    if not steps.any() and any(np.nan_to_num(run.planes).any() for run in runs):
        return Verdict(runs, reason="they are copies of one plane")
    found: dict[int, np.ndarray] = {}

    def pairs(lag: int) -> np.ndarray:
        if lag not in found:
            found[lag] = np.concatenate([run.compare(lag) for run in runs])
        return found[lag]

    def changed(lag: int, share: float = 0.75) -> float:
        """The share of the scene that changes, at most, in this `share` of the pairs."""
        change, scene, noise = pairs(lag).T
        return float(np.quantile(change / (scene + 0.1 * noise), share)) if len(change) else np.inf

    stride = 1
    if changed(1) > STILL / 3:
        strides = range(2, min(LONGEST_STRIDE, len(runs[0].planes) // 3) + 1)
        least = min(map(changed, strides), default=np.inf)
        if least < 0.65 * changed(1) - STILL / 6:
            stride = next(s for s in strides if changed(s) <= 0.6 * least + 0.4 * changed(1))
    near, (change, scene, noise) = changed(stride), pairs(stride).T
    likeness = max(run.likeness(stride) for run in runs)
    # A scene with no fine detail shows only in its coarse shape, and the rest is misread noise.
    smooth = labelled and likeness > 0.5 and np.median(change / noise) < 1.5
    if changed(stride, 0.25 if labelled else 0.6) > UNRELATED and not smooth:
        return Verdict(runs, reason="they show different things")
    gradual = near < 0.7 * changed(3 * stride) < np.inf
    # The noise of scanners and cameras has slow parts, which read as a small change.
    still = near < STILL or (near < 2 * STILL and np.median(change / noise) < 0.6)
    shown = np.median(scene / noise) > 0.25 or likeness > 0.4
    if not (labelled or (shown and (still or gradual))):
        return Verdict(runs, reason="they do not clearly show one scene")

    # A lag stands for about as many planes as it is long.
    lags = [lag for lag in (1, 2, 4, 8) if len(pairs(lag * stride))]
    ratios = (pairs(lag * stride)[:, 0] / pairs(lag * stride)[:, 2] for lag in lags)
    benefit = sum(lag * np.mean(1 / (1 + ratio)) for lag, ratio in zip(lags, ratios, strict=True))
    return Verdict(runs, stride, float(benefit) + 1e-9)


def judge_axis(image: ImageArray, axis: int, noise: ImageNoise, labelled: bool) -> Verdict:
    """The verdict on an axis, from a few runs of its planes."""
    runs = [read_run(image, run, noise) for run in sample_runs(image, axis, RUNS)]
    return _judge(runs, labelled)
