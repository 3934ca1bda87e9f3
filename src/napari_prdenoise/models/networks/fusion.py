"""The progressive residual fusion network.

Wang, Hu and Guan 2024, doi:10.1038/s41598-024-60139-x. docs/models.md lists the departures.
"""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from napari_prdenoise.models.networks import detail
from napari_prdenoise.models.networks.attention import CAFFM
from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.networks.cells import differences, from_cells, to_cells, with_presence
from napari_prdenoise.models.networks.layers import (
    Conv,
    GatedUnit,
    Maps,
    as_input,
    conserve,
    joined,
    unfold,
)
from napari_prdenoise.models.spec import Footprint, Needs, Spec

CONSERVING_RADIUS = 8


@dataclass(frozen=True)
class BlockSizes:
    """One dense block, which works at 1/`scale` of the trunk's resolution.

    It has `layers` bottlenecks, and after them `units` gated units.
    """

    scale: int
    width: int
    bottleneck: int
    growth: int
    layers: int
    units: int = 0


@dataclass(frozen=True)
class FusionSizes:
    """The whole network. Its trunk has `width` maps at 1/`scale` of the image's resolution.

    An `equivariant` network lets any gain and offset pass through, and conserves intensity.
    Otherwise it has the paper's biases and batch norm, and a scale of 1.
    """

    channels: int
    scale: int
    stem: int
    width: int
    blocks: tuple[BlockSizes, ...]
    attention: int = 8
    equivariant: bool = True


class Stem(nn.Module):
    """The first convolution. It sees differences between pixels, and so ignores any offset."""

    def __init__(self, sizes: FusionSizes) -> None:
        super().__init__()
        self.conv = Conv(sizes.channels * (sizes.scale**2 + 2), sizes.stem, 3, relu=True)

    def forward(self, phases: Tensor) -> Tensor:
        return self.conv(as_input(differences(phases)[0].flatten(1, 2), self.conv))


class DenseBlock(nn.Module):
    """Densely connected bottlenecks, a transition, any gated units, and ReLU + convolution."""

    def __init__(self, trunk: int, sizes: BlockSizes, bias: bool) -> None:
        super().__init__()
        conv = partial(Conv, bias=bias)
        self.scale = scale = sizes.scale
        self.down = conv(trunk, sizes.width, scale, stride=scale) if scale > 1 else nn.Identity()
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(
                conv(sizes.width + i * sizes.growth, sizes.bottleneck, 1, relu=True),
                conv(sizes.bottleneck, sizes.growth, 3, relu=True),
            )
            for i in range(sizes.layers)
        )
        self.transition = conv(sizes.width + sizes.layers * sizes.growth, sizes.width, 1, relu=True)
        self.units = nn.Sequential(*(GatedUnit(sizes.width) for _ in range(sizes.units)))
        self.conv = conv(sizes.width, trunk * scale**2, 3 if scale == 1 else 1)

    def forward(self, x: Tensor, skip: Tensor, fast: int = 0) -> Tensor:
        """The first `fast` images of the batch go around the gated units."""
        maps: Maps = self.down(x)
        for bottleneck in self.bottlenecks:
            x = joined(maps)
            maps = [x, bottleneck(x)]
        x = self.transition(maps)
        x = torch.cat([x[:fast], self.units(x[fast:])]) if fast and self.units else self.units(x)
        if self.scale == 1:
            return self.conv(x, skip)
        return unfold(self.conv(x), self.scale).add_(skip)


class FusionNetwork(Network):
    """Dense blocks that each add to the shallow features, blended with those by attention."""

    architecture = "fusion"

    def __init__(self, sizes: FusionSizes) -> None:
        super().__init__()
        self.sizes, plain = sizes, not sizes.equivariant
        conv = partial(Conv, bias=plain)
        self.stem = conv(sizes.channels, sizes.stem, 3, relu=True) if plain else Stem(sizes)
        self.shallow = conv(sizes.stem, sizes.width, 3)
        self.blocks = nn.ModuleList(DenseBlock(sizes.width, block, plain) for block in sizes.blocks)
        self.merge = conv(sizes.width * len(sizes.blocks), sizes.width, 1)
        self.attention = CAFFM(sizes.width, sizes.attention, plain)
        self.head = conv(sizes.width, sizes.channels * sizes.scale**2, 3)
        self.head.weight.data *= 0.1

    def _footprint(self, reach: int, grid: int = 1) -> Footprint:
        """For what reaches `reach` cells beyond the trunk, and needs a `grid` of its own."""
        blocks, scale = self.sizes.blocks, self.sizes.scale
        grid = math.lcm(grid, scale * math.lcm(*(block.scale for block in blocks)))
        # The stem, the next convolution and the head; the attention; each block's convolutions.
        reach += 4 + CAFFM.SIZE // 2 + sum(b.scale * (b.layers + 2 * b.units) + 1 for b in blocks)
        return Footprint(grid, math.ceil(reach * scale / grid) * grid)

    @property
    def spec(self) -> Spec:
        if self.sizes.equivariant:
            return Spec(self.sizes.channels, Needs.NOTHING, self._footprint(CONSERVING_RADIUS))
        footprint = self._footprint(detail.REACH, detail.GRID)
        return Spec(self.sizes.channels, Needs.EVEN_NOISE, footprint)

    def adam_layers(self) -> list[nn.Module]:
        return [self.stem, self.head, self.attention]

    def features(self, x: Tensor, extra: Tensor | None = None, fast: int = 0) -> Tensor:
        """From the first layer's maps to those that the last layer reads.

        The first `fast` images go around the gated units of the blocks at a lower resolution.
        """
        x = shallow = self.shallow(x, extra)
        outputs = []
        for block, sizes in zip(self.blocks, self.sizes.blocks, strict=True):
            x = block(x, shallow, fast if sizes.scale > 1 else 0)
            outputs.append(x)
        x, outputs = self.merge(outputs), []  # Frees them.
        return self.attention(shallow, x)

    def noise_in(self, features: Tensor) -> Tensor:
        """The last layer, with one channel for each pixel of a cell."""
        return self.head(features).to(torch.float32, memory_format=torch.contiguous_format)

    def trunk(self, x: Tensor, extra: Tensor | None = None) -> Tensor:
        """From the first layer's maps to the noise."""
        return self.noise_in(self.features(x, extra))

    def forward(self, image: Tensor) -> Tensor:
        if not self.sizes.equivariant:
            x, factor = detail.split_detail(image)
            return self.trunk(self.stem(as_input(x, self.head))) * factor
        phases = with_presence(to_cells(image, self.sizes.scale))
        noise = self.trunk(self.stem(phases)).view(phases.shape[1:])
        return from_cells(conserve(noise * phases[1], phases[1], CONSERVING_RADIUS))
