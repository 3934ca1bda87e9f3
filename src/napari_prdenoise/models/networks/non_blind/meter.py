"""Measures the noise of a whole image, in one call of a small network.

No patch can tell fine texture from correlated noise, but the whole image can: noise is everywhere,
its level follows the intensity, and it has the spectrum of a detector. So the meter describes each
block of 8 x 8 pixels, lets the blocks compare themselves with the rest, and reads the level at each
intensity from those that it trusts.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.models.networks.cells import (
    differences,
    from_cells,
    to_cells,
    with_presence,
)
from napari_prdenoise.models.networks.layers import Conv
from napari_prdenoise.models.networks.non_blind.noise_model import (
    KNOTS,
    TRAITS,
    NoiseModel,
    intensity_bins,
    opponent,
)

GRID = 8
# Laws' texture masks are the products of two of these. The last all but ignores a smooth scene.
LAWS = ((1, 4, 6, 4, 1), (1, 2, 0, -2, -1), (1, 0, -2, 0, 1), (1, -2, 0, 2, -1), (1, -4, 6, -4, 1))
MASKS = len(LAWS) ** 2 - 1
HEADS, TOKEN = 4, 16


def _pooled(values: Tensor, logits: Tensor) -> Tensor:
    """Means of (n, maps, y, x) with weights softmax(logits) of (n, k, y, x): (n, k, maps)."""
    return logits.flatten(2).softmax(2) @ values.flatten(2).mT


class Comparison(nn.Module):
    """Tells each block what several weighted means over all the blocks hold."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.logits = Conv(width, HEADS, 1)
        self.summary = Conv(HEADS * width, width, 1, bias=True)
        self.first, self.second = Conv(width, width, 1), Conv(width, width, 1)

    def forward(self, x: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        summary = self.summary(_pooled(x, self.logits(x) + prior).flatten(1)[..., None, None])
        return self.second((self.first(x) + summary).relu(), x), summary


class NoiseMeter(nn.Module):
    """From float32 images (n, channel, Y, X) with sides 8 k, in which NaN is missing, to a model.

    Gain and offset pass through. It always runs in float32, which faint noise on a bright scene
    needs.
    """

    masks: Tensor

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        taps = F.normalize(torch.tensor(LAWS, dtype=torch.float32, device="cpu"), dim=1)
        masks = (taps[:, None, :, None] * taps[None, :, None, :]).reshape(-1, 1, 5, 5)
        self.register_buffer("masks", masks[1:], persistent=False)
        narrow = 16 if channels == 1 else 32
        self.shapes = nn.Sequential(
            Conv(4 * channels, narrow, 3, relu=True, bias=True),
            Conv(narrow, 32, 2, stride=2, relu=True, bias=True),
            Conv(32, 48, 2, stride=2, relu=True, bias=True),
        )
        self.describe = nn.Sequential(
            Conv(48 + channels * (2 * MASKS + 8) + 2, width, 1, relu=True, bias=True),
            Conv(width, width, 3, relu=True, bias=True),
        )
        self.comparisons = nn.ModuleList(Comparison(width) for _ in range(3))
        self.votes = Conv(width, 2 * channels + TOKEN, 1, bias=True)
        self.read = nn.Sequential(
            Conv(width + channels * KNOTS * (TOKEN + 3), 128, 1, relu=True, bias=True),
            Conv(128, 128, 1, relu=True, bias=True),
        )
        self.last = Conv(128, channels * (KNOTS + TRAITS), 1, bias=True)
        self.votes.weight.data *= 0.2
        self.last.weight.data *= 0.1

    def _energies(self, x: Tensor, pool: int) -> Tensor:
        """The mean size of each mask's response in each block: (n, channel * MASKS, y, x)."""
        planes = F.pad(x.flatten(0, 1)[:, None], (2, 1, 2, 1), mode="replicate")
        masks = self.masks.contiguous(memory_format=torch.channels_last)
        planes = planes.to(memory_format=torch.channels_last)
        sizes = F.avg_pool2d(F.conv2d(planes, masks, stride=2).abs_(), pool)
        return sizes.reshape(len(x), -1, *sizes.shape[2:])

    def _statistics(self, detail: Tensor, mean: Tensor) -> tuple[Tensor, Tensor]:
        """Logs of each block's fine energies, and of coarser, phase-wise and robust ones."""
        least = 1e-3 * detail.abs().mean((1, 2, 3, 4))[:, None, None, None] + 1e-12
        image = opponent(from_cells(detail + mean[:, None]))
        a, b, c, d = to_cells(image).unbind(1)
        fine = (self._energies(image, 4) + least).log()
        coarse = (self._energies((a + b + c + d) / 2, 2) + least).log()
        # Demosaicing gives each phase its own variance. A mean of logs is blind to hot pixels.
        phases = (F.avg_pool2d(detail.abs().flatten(1, 2), 4) + least).log()
        steps = torch.cat([a - b, a - c, a - b - c + d], 1).abs_().add_(30 * least).log_()
        return fine, torch.cat([coarse, phases, F.avg_pool2d(steps, 4)], 1)

    def forward(self, image: Tensor) -> NoiseModel:
        channels, phases = image.shape[1], with_presence(to_cells(image))
        detail, mean = differences(phases)
        detail, present = detail[:, :4], F.avg_pool2d(phases[1].mean(1), 2)
        weights, knots = intensity_bins(mean[..., ::2, ::2], present)
        present = F.avg_pool2d(present.mean(1, keepdim=True), 2)
        prior = 6 * (present + 1e-3).log()

        # Every input is a ratio to the block's own level, or to the usual level of all blocks.
        fine, others = self._statistics(detail, mean)
        level = fine.mean(1, keepdim=True)
        usual = _pooled(level, prior)[..., None]
        size = F.interpolate(level, scale_factor=4).exp()
        shapes = self.shapes((detail.flatten(1, 2) / (2 * size)).clamp_(-12, 12))
        middle = knots[..., KNOTS // 2, None, None]
        brightness = ((F.avg_pool2d(mean, 4) - middle) / usual.exp()).asinh() / 2
        x = torch.cat([shapes, fine - level, others - level, level - usual, brightness], 1)
        x = self.describe(torch.cat([x * (present > 0), present], 1))
        for comparison in self.comparisons:
            x, summary = comparison(x, prior)

        # Each knot takes the weighted vote of its own blocks, which is then put right from all.
        logits, offsets, tokens = self.votes(x).split([channels, channels, TOKEN], 1)
        shares = F.avg_pool2d(weights.flatten(1, 2), 2)
        logits = (logits + prior).repeat_interleave(KNOTS, 1) + (shares + 1e-30).log()
        votes = _pooled(torch.cat([level - usual + offsets, tokens], 1), logits)
        votes = votes.unflatten(1, (channels, KNOTS))
        voted = torch.stack([votes[:, c, :, c] for c in range(channels)], 1)
        places = ((knots - middle[..., 0]) / usual[..., 0].exp()).asinh() / 2
        counts = shares.sum((2, 3)).clamp_max(40).log1p() / 4
        parts = (summary, votes[..., channels:], voted, places, counts)
        read = self.last(self.read(torch.cat([p.flatten(1) for p in parts], 1)[..., None, None]))
        correction, traits = read.reshape(len(x), channels, -1).split([KNOTS, TRAITS], 2)
        log_sigmas = usual[..., 0] + (voted + correction).clamp(-12, 12)
        return NoiseModel(knots, (2 * log_sigmas).exp(), traits)
