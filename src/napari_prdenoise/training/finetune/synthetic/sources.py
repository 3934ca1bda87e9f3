"""Draws the user's noise afresh, for any scene, from a sample of it."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.inference.noise.metering import on_grid
from napari_prdenoise.inference.tuned.block_offsets import enlarged, find_block
from napari_prdenoise.inference.tuned.structure import DRIFT, NO_BLOCK, Structure
from napari_prdenoise.inference.tuned.waves import MOST_WAVES, find_waves, fit_waves, separation
from napari_prdenoise.models.networks.non_blind.meter import LAWS
from napari_prdenoise.models.networks.non_blind.noise_model import NoiseModel, local_mean
from napari_prdenoise.training.finetune.patches import Sample

# A structure is believed if this share of the samples show it.
QUORUM = 0.3
HELD_OUT = 0.25
# Noise with less skew and kurtosis than this is as good as Gaussian.
MOST_SKEW, MOST_KURTOSIS = 0.15, 3.5


def find_structure(samples: list[Sample]) -> Structure:
    """The interference and the blocks that samples of noise agree on."""
    planes = [plane for sample in samples for plane in sample.noise if np.isfinite(plane).any()]
    if not planes:
        return Structure()
    each = [find_waves(plane) for plane in planes]
    waves = np.vstack(each)
    near = separation(waves, waves) < DRIFT / 2
    waves = waves[(near.sum(1) >= QUORUM * len(planes)) & ~np.tril(near, -1).any(1)]
    blocks = Counter(find_block(x - fit_waves(x, f)) for x, f in zip(planes, each, strict=True))
    agreed = (b for b, n in blocks.most_common() if b != NO_BLOCK and n >= QUORUM * len(planes))
    return Structure(waves[:MOST_WAVES], next(agreed, NO_BLOCK))


def _rms(x: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(np.square(x))))


def _deviation(model: NoiseModel, clean: Tensor) -> Tensor:
    return F.interpolate(model.variance_at(local_mean(clean)), scale_factor=2).sqrt()


def _finest(x: Tensor) -> Tensor:
    """The band that a specimen hardly reaches. White noise keeps its variance in it."""
    taps = F.normalize(torch.tensor(LAWS[-1], dtype=torch.float32), dim=0)
    kernel = torch.outer(taps, taps).expand(x.shape[1], 1, -1, -1)
    return F.conv2d(F.pad(x, (2,) * 4, value=torch.nan), kernel, groups=x.shape[1])


def _wrapped(field: Tensor, side: int, corner: Tensor) -> Tensor:
    rows, columns = (
        (torch.arange(side) + c) % n for c, n in zip(corner, field.shape[2:], strict=True)
    )
    return field[:, :, rows][..., columns]


@dataclass(frozen=True)
class NoiseSource:
    """Noise in four parts, all in the units of one patch.

    Attributes
    ----------
    field, curve
        Real noise (1, channel, Y, X) of unit variance, and the variance that it has by intensity.
    shot
        The variance of white noise that the image has over and above its blank.
    structure, wave_rms, block_rms
        What was filtered out of the field. That is made anew, since the field is tiled.
    unit
        What 1 is in the image's own units.
    """

    field: Tensor
    curve: NoiseModel
    shot: NoiseModel
    structure: Structure
    wave_rms: float
    block_rms: float
    unit: float

    @classmethod
    def of(cls, sample: Sample, structure: Structure) -> "NoiseSource":
        """Split a sample into its parts."""
        waves, offsets, _ = zip(*map(structure.fit, sample.noise), strict=True)
        rest = on_grid((sample.noise - np.array(waves) - np.array(offsets))[None])
        image = on_grid(structure.filtered(sample.image)[None])
        if sample.paired:
            curve = NoiseModel.fit(image, image, rest)
            field, extra = rest / _deviation(curve, image), 0 * curve.variances
        else:
            curve = NoiseModel.fit(image, image, _finest(image))
            extra = curve.variances - _finest(rest).square().nanmean((2, 3)).nan_to_num()[..., None]
            variance = rest.square().nanmean((2, 3)).nan_to_num()[..., None] + 1e-12
            curve = curve._replace(variances=variance.expand_as(extra))
            field = rest / variance[..., None].sqrt()
        shot = curve._replace(variances=extra.relu())
        field = field[..., : sample.noise.shape[1], : sample.noise.shape[2]]
        strengths = (_rms(np.array(part)) for part in (waves, offsets))
        return cls(field, curve, shot, structure, next(strengths), next(strengths), sample.unit)

    @property
    def sigma(self) -> float:
        """The whole RMS, at a middling intensity."""
        variance = float((self.curve.variances + self.shot.variances).median())
        return (variance + self.wave_rms**2 + self.block_rms**2) ** 0.5

    @property
    def intensities(self) -> tuple[Tensor, float]:
        """The image's darkest level (1, channel, 1, 1), and its range: ten sigmas at least."""
        low, high = self.curve.knots[..., 0], self.curve.knots[..., -2]
        return low[..., None, None], max(float((high - low).max()), 10 * self.sigma)

    def split(self) -> tuple["NoiseSource", "NoiseSource"]:
        """Sources to train on and to validate on, which share no pixel of the field."""
        present = self.field.isfinite().sum((0, 1, 2)).cumsum(0)
        edge = int((present < HELD_OUT * present[-1]).sum()) + 1
        rest, strip = self.field[..., edge:], self.field[..., :edge]
        return replace(self, field=rest), replace(self, field=strip)

    def _real(self, side: int) -> Tensor:
        """A crop of the tiled field.

        Gaussian noise is mixed from two crops, so that a small blank cannot be learnt by heart.
        They lie whole 8 x 8 cells apart, which keeps what goes with a sensor's mosaic or JPEG.
        """
        corner = torch.randint(1024, (2,))
        noise = _wrapped(self.field, side, corner)
        skew, kurtosis = (float(self.field.pow(n).nanmean()) for n in (3, 4))
        if abs(skew) < MOST_SKEW and kurtosis < MOST_KURTOSIS and self.field.isfinite().all():
            sizes = torch.tensor(self.field.shape[2:]) // 8
            step = 8 * (sizes * (0.25 + torch.rand(2) / 2)).long().clamp_min(1)
            angle = 2 * torch.pi * torch.rand(())
            noise = angle.cos() * noise + angle.sin() * _wrapped(self.field, side, corner + step)
        return noise

    def _structured(self, like: Tensor) -> Tensor:
        side, block = like.shape[-1], self.structure.block
        noise, waves = torch.zeros_like(like), torch.from_numpy(self.structure.waves).float()
        if self.wave_rms:
            places = torch.stack(torch.meshgrid(*[torch.arange(float(side))] * 2, indexing="ij"), 2)
            cycles = places @ waves.T + torch.rand(len(waves))
            noise += self.wave_rms * (2 / len(waves)) ** 0.5 * (2 * torch.pi * cycles).sin().sum(2)
        if self.block_rms:
            y, x = (int(torch.randint(size, ())) for size in block)
            for plane in noise[0]:
                offsets = torch.randn(side // block[0] + 2, side // block[1] + 2).numpy()
                plane += (
                    self.block_rms
                    * torch.from_numpy(enlarged(offsets, block))[y:, x:][:side, :side]
                )
        return noise

    def draw(self, clean: Tensor) -> Tensor:
        """Fresh noise for a square scene (1, channel, side, side), whose side is even."""
        real = self._real(clean.shape[-1]) * _deviation(self.curve, clean)
        return (
            real + torch.randn_like(clean) * _deviation(self.shot, clean) + self._structured(clean)
        )
