"""The fusion network, told the noise that its meter found in the whole image."""

import copy
import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from napari_prdenoise.models.networks.cells import (
    box_mean,
    differences,
    from_cells,
    to_cells,
    with_presence,
)
from napari_prdenoise.models.networks.fusion import CONSERVING_RADIUS, FusionNetwork, FusionSizes
from napari_prdenoise.models.networks.layers import Conv, as_input, box_sum, conserve
from napari_prdenoise.models.networks.non_blind import gate
from napari_prdenoise.models.networks.non_blind.gate import Averaged, Gate, Neighbours
from napari_prdenoise.models.networks.non_blind.meter import NoiseMeter
from napari_prdenoise.models.networks.non_blind.noise_model import TINY, TRAITS, NoiseModel
from napari_prdenoise.models.networks.non_blind.uncertainty import UncertaintyHead
from napari_prdenoise.models.spec import Footprint, Needs, Neighbourhood, Spec

# A network's errors grow with its input, and would ring around anything bright. So its input is
# divided by sqrt(noise^2 + (detail / CONTRAST)^2), and its answer fades out once that is over
# FADING times the noise.
CONTRAST, FADING = 16, 2.5
# Over (2 * 4 + 1)^2 cells, what is removed has at most 2.5 times the measured variance.
CEILING, CEILING_RADIUS = 2.5, 4
# Averaging planes also removes faint blotches, which a narrower window would hand back.
STACK_CONSERVING_RADIUS = 24
# The network sees further than this many pixels, but what lies beyond changes its answer by under
# half a percent of the noise, even at a tile's edge.
HALO, STACK_HALO = 48, 64


@dataclass(frozen=True)
class NonBlindSizes(FusionSizes):
    """The trunk's sizes, and the widths of the parts around it. The last may be 0, for none."""

    meter: int = 48
    gate: int = 16
    uncertainty: int = 0


def limit(removed: Tensor, present: Tensor, noise: NoiseModel) -> Tensor:
    """Scales back what is removed wherever it is too strong to be the measured noise.

    `removed` is in units of the noise. Both it and `present` are (n, phase, channel, y, x). Coarse
    noise gets up to twice the room, since a window holds few independent draws of it. A window may
    also hold a dozen pixels of the largest events, whose square is about the kurtosis.
    """
    energy, pixels = box_sum(torch.stack([removed.square().sum(1), present.sum(1)]), CEILING_RADIUS)
    coarseness = noise.coarseness.clamp(1, 2)[:, None, None, None]
    allowed = CEILING * coarseness * pixels + 12 * noise.kurtosis[..., None, None]
    return removed * (allowed / energy.maximum(allowed)).sqrt()[:, None]


class NonBlindNetwork(FusionNetwork):
    """Works in units of the local noise, on one plane or on its average with its neighbours."""

    architecture = "fusion-non-blind"

    def __init__(self, sizes: NonBlindSizes) -> None:
        super().__init__(sizes)
        channels = sizes.channels
        self.meter, self.gate = NoiseMeter(channels, sizes.meter), Gate(channels, sizes.gate)
        self.stem = Conv(7 * channels + 1, sizes.stem, 3, relu=True)
        self.traits = Conv(TRAITS * channels, 64, 1, relu=True, bias=True)
        self.modulation = Conv(64, sizes.stem + sizes.width, 1, bias=True)
        self.report = Conv(8 * channels + 4, sizes.width, 3)
        self.modulation.weight.data *= 0.2
        self.report.weight.data *= 0.1
        width = sizes.uncertainty
        self.uncertainty = UncertaintyHead(channels, sizes.width, width) if width else None

    @property
    def spec(self) -> Spec:
        alone = Footprint(self._footprint(0).grid, HALO)
        stack = Footprint(math.lcm(alone.grid, 2 * gate.GRID), STACK_HALO)
        around = Neighbourhood(gate.OFFSETS, stack)
        return Spec(self.sizes.channels, Needs.NOISE_MODEL, alone, around, bool(self.uncertainty))

    def faster(self) -> "NonBlindNetwork":
        """A copy without the coarse blocks' gated units. Training prepares the weights for that.

        The last block keeps its own, without which narrow spots and lines lose a tenth.
        """
        fast = copy.deepcopy(self)
        blocks = tuple(replace(b, units=0) if b.scale > 1 else b for b in self.sizes.blocks)
        fast.sizes = replace(self.sizes, blocks=blocks)
        for block, sizes in zip(fast.blocks, blocks, strict=True):
            if not sizes.units:
                block.units = nn.Sequential()
        return fast

    def adam_layers(self) -> list[nn.Module]:
        meter = [self.meter.shapes[0], self.meter.votes, self.meter.last]
        return [
            *super().adam_layers(),
            *meter,
            self.gate.own,
            self.gate.last,
            self.gate.closing,
            self.gate.changed,
            self.gate.fading,
            self.traits,
            self.report,
            *([self.uncertainty.last] if self.uncertainty else []),
        ]

    def _report(self, averaged: Averaged, bias: Tensor) -> Tensor:
        """What the trunk is told of the neighbours, added to its `bias`."""
        added, left = averaged.shift.flatten(1, 2).clamp(-8, 8), averaged.left
        report = torch.cat([added, left.log() / 2, 1 - left, averaged.flashes.flatten(1, 2)], 1)
        return self.report(as_input(report, self.report), bias)

    def _trunk_noise(
        self,
        detail: Tensor,
        variance: Tensor,
        present: Tensor,
        traits: Tensor,
        averaged: Averaged | None,
        fast: int,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The noise in cells, given their `detail` and the `variance` (n, channel, y, x) in it.

        With it come the trunk's last maps, and what its input was divided by, over the noise.
        """
        weight = present.mean((1, 2))[:, None]
        total = box_mean(weight).clamp_min(1e-3)
        level = variance.mean(1, keepdim=True)
        power = level + detail[:, :4].square().mean((1, 2))[:, None] / CONTRAST**2
        scale = (box_mean(power * weight) / total + TINY).sqrt()
        bend = (scale.log() - box_mean(scale.log() * weight) / total) * weight
        sigma = variance.sqrt()
        x = torch.cat([detail.flatten(1, 2), sigma * weight], 1) / scale
        x = self.stem(as_input(torch.cat([x, 2 * bend], 1), self.stem))

        modulation = self.modulation(
            self.traits(as_input(traits.flatten(1)[..., None, None], self.traits))
        )
        gain, bias = modulation.split([self.sizes.stem, self.sizes.width], 1)
        extra = bias if averaged is None else self._report(averaged, bias)
        maps, contrast = self.features(x * (1 + gain), extra, fast), scale / level.sqrt()
        fade = (1 + (contrast / FADING).clamp_max(1e6) ** 4).rsqrt()
        noise = self.noise_in(maps).view(present.shape) * (sigma * contrast * fade)[:, None]
        return noise, maps, contrast

    def forward(self, image: Tensor, *told: Tensor, fast: int = 0, errors: bool = False) -> Tensor:
        """The noise in `image`. The first `fast` images go through what `faster` keeps.

        `told` holds the fields of a `NoiseModel`, and then those of any `Neighbours`. With
        `errors`, as many channels again hold the expected RMS error of each pixel.
        """
        noise, neighbours = NoiseModel(*told[:3]), Neighbours(*told[3:]) if told[3:] else None
        cells = to_cells(image)
        phases = with_presence(cells)
        (detail, mean), present = differences(phases), phases[1]
        weight = present.mean(1)
        variance = box_mean(noise.variance_at(mean) * weight) / box_mean(weight).clamp_min(1e-3)
        least = noise.variances.amin(2)[..., None, None]
        variance = variance.maximum(least)
        sigma, averaged = variance.sqrt()[:, None], None

        if neighbours is not None:
            averaged = self.gate(cells, detail[:, :4], sigma[:, 0], noise, neighbours)
            mixed = phases[0] + averaged.shift * sigma * present
            detail = differences(torch.stack([mixed, present]))[0]
            variance = variance * averaged.left[:, :1]
        found, maps, contrast = self._trunk_noise(
            detail, variance, present, noise.traits, averaged, fast
        )
        removed = found / sigma if averaged is None else found / sigma - averaged.shift
        removed = limit(removed * present, present, noise) * sigma
        # What a bright spot's noise adds up to goes back to the spot, not to the dark around it.
        radius = CONSERVING_RADIUS if averaged is None else STACK_CONSERVING_RADIUS
        removed = conserve(removed, present * sigma * least.rsqrt()[:, None], radius)
        if errors and self.uncertainty:
            left = torch.ones_like(maps[:, :2]).float() if averaged is None else averaged.left
            kept, contrast = (detail[:, :4] - found) / sigma, contrast.clamp_min(1)
            error = self.uncertainty(maps, kept, removed / sigma, contrast, left)
            removed = torch.cat([removed, error * sigma.detach()], 2)
        return from_cells(removed)
