"""The progressive residual fusion network.

Wang, Hu and Guan 2024, doi:10.1038/s41598-024-60139-x. docs/models.md lists the departures.
"""

import math
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.models.networks import detail
from napari_prdenoise.models.networks.attention import CAFFM
from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.networks.layers import Conv, GatedUnit, Maps, conserve, joined, unfold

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
        """`phases` stacks the values and the presence of pixels: (2, n, phase, channel, y, x)."""
        cells = F.pad(phases.sum(2) / phases.shape[2], (1, 1, 1, 1))
        rows = cells[..., :-2] + cells[..., 1:-1] + cells[..., 2:]
        columns = cells[..., :-2, :] + cells[..., 1:-1, :] + cells[..., 2:, :]
        total, weight = rows[..., :-2, :] + rows[..., 1:-1, :] + rows[..., 2:, :]
        local_mean = (total / weight.clamp_min(1e-3))[:, None]
        down = (rows[..., 2:, :] - rows[..., :-2, :]) / 3
        across = (columns[..., 2:] - columns[..., :-2]) / 3
        values, present = torch.cat([phases, down[:, :, None], across[:, :, None]], 2)
        x = values.addcmul(present, local_mean, value=-1).flatten(1, 2)
        return self.conv(x.to(self.conv.weight.dtype, memory_format=torch.channels_last))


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

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        maps: Maps = self.down(x)
        for bottleneck in self.bottlenecks:
            x = joined(maps)
            maps = [x, bottleneck(x)]
        x = self.units(self.transition(maps))
        if self.scale == 1:
            return self.conv(x, skip)
        return unfold(self.conv(x), self.scale).add_(skip)


def to_cells(image: Tensor, scale: int) -> Tensor:
    """Each cell holds one pixel of each phase: (n, phase, channel, y, x)."""
    cells = image.unflatten(3, (-1, scale)).unflatten(2, (-1, scale))
    return cells.permute(0, 3, 5, 1, 2, 4).contiguous().flatten(1, 2)


def to_phases(cells: Tensor) -> Tensor:
    """Cells of values, and of whether each pixel is present."""
    return torch.stack([cells, cells * 0 + 1]).nan_to_num_(0)


def from_cells(cells: Tensor) -> Tensor:
    scale = math.isqrt(cells.shape[1])
    return cells.unflatten(1, (scale, scale)).permute(0, 3, 4, 1, 5, 2).flatten(4).flatten(2, 3)


class FusionNetwork(Network):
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

    @property
    def grid(self) -> int:
        own = self.sizes.scale * math.lcm(*(block.scale for block in self.sizes.blocks))
        return own if self.sizes.equivariant else math.lcm(own, detail.GRID)

    @property
    def reach(self) -> int:
        """In cells."""
        reach = 4 + CAFFM.SIZE // 2
        reach += CONSERVING_RADIUS if self.sizes.equivariant else detail.REACH
        return reach + sum(b.scale * (b.layers + 2 * b.units) + 1 for b in self.sizes.blocks)

    @property
    def halo(self) -> int:
        return math.ceil(self.reach * self.sizes.scale / self.grid) * self.grid

    def ends(self) -> list[nn.Module]:
        return [self.stem, self.head, self.attention]

    def junctions(self) -> list[nn.Module]:
        """The layers whose results pass from one part of the trunk to the next."""
        return [self.shallow, *list(self.blocks)[:-1], self.merge]

    def trunk(self, x: Tensor, extra: Tensor | None = None) -> Tensor:
        """From the first layer's maps to the noise, with one channel for each pixel of a cell."""
        x = shallow = self.shallow(x, extra)
        outputs = []
        for block in self.blocks:
            x = block(x, shallow)
            outputs.append(x)
        x, outputs = self.merge(outputs), []  # Frees them.
        x = self.attention(shallow, x)
        return self.head(x).to(torch.float32, memory_format=torch.contiguous_format)

    def forward(self, image: Tensor) -> Tensor:
        if not self.sizes.equivariant:
            x, factor = detail.split_detail(image)
            x = x.to(self.head.weight.dtype, memory_format=torch.channels_last)
            return self.trunk(self.stem(x)) * factor
        phases = to_phases(to_cells(image, self.sizes.scale))
        noise = self.trunk(self.stem(phases)).view(phases.shape[1:])
        return from_cells(conserve(noise * phases[1], phases[1], CONSERVING_RADIUS))
