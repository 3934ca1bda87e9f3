"""The progressive residual fusion network.

Wang, Hu and Guan 2024, doi:10.1038/s41598-024-60139-x. docs/models.md lists the departures.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.networks.layers import Conv, box_sum, unfold

CONSERVING_RADIUS = 8


@dataclass(frozen=True)
class BlockSizes:
    """One dense block, which works at 1/`scale` of the trunk's resolution."""

    scale: int
    width: int
    bottleneck: int
    growth: int
    layers: int


@dataclass(frozen=True)
class FusionSizes:
    """The whole network. Its trunk has `width` maps at 1/`scale` of the image's resolution."""

    channels: int
    scale: int
    stem: int
    width: int
    blocks: tuple[BlockSizes, ...]
    attention: int = 8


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
    """Densely connected bottlenecks, a transition, and ReLU + convolution."""

    def __init__(self, trunk: int, sizes: BlockSizes) -> None:
        super().__init__()
        self.scale = scale = sizes.scale
        self.down = Conv(trunk, sizes.width, scale, stride=scale) if scale > 1 else nn.Identity()
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(
                Conv(sizes.width + i * sizes.growth, sizes.bottleneck, 1, relu=True),
                Conv(sizes.bottleneck, sizes.growth, 3, relu=True),
            )
            for i in range(sizes.layers)
        )
        self.transition = Conv(sizes.width + sizes.layers * sizes.growth, sizes.width, 1, relu=True)
        self.conv = Conv(sizes.width, trunk * scale**2, 3 if scale == 1 else 1)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        x = self.down(x)
        for bottleneck in self.bottlenecks:
            x = torch.cat([x, bottleneck(x)], 1)
        x = self.transition(x)
        if self.scale == 1:
            return self.conv(x, skip)
        return unfold(self.conv(x), self.scale) + skip


class CAFFM(nn.Module):
    """Blends shallow and deep features by three attention branches that pool over a window."""

    SIZE = 7

    def __init__(self, width: int, reduced: int) -> None:
        super().__init__()
        self.reduce = Conv(width, reduced, 1)
        self.branches = nn.Parameter(torch.randn(3, self.SIZE, self.SIZE) / self.SIZE)
        self.expand = Conv(reduced, width, 1)

    def kernel(self) -> Tensor:
        """The mean of the branches as one convolution, which it is because each is linear.

        A branch averages along one of channel, width and height, and convolves the other two.
        """
        height_width, channel_height, channel_width = self.branches
        reduced = len(self.reduce.weight)
        index = torch.arange(reduced, device=self.branches.device)
        tap = index - index[:, None] + self.SIZE // 2
        near = ((tap >= 0) & (tap < self.SIZE))[..., None]
        tap = tap.clamp(0, self.SIZE - 1)
        along_width = (channel_height[tap] * near)[..., :, None] / self.SIZE
        along_height = (channel_width[tap] * near)[..., None, :] / self.SIZE
        return (height_width / reduced + along_width + along_height) / 3

    def forward(self, shallow: Tensor, deep: Tensor) -> Tensor:
        x = self.reduce(shallow + deep)
        # Dividing by each pixel's own magnitude makes the attention blind to the image's scale.
        x = x / (x.abs().mean(1, keepdim=True) + max(torch.finfo(x.dtype).tiny, 1e-12))
        x = F.conv2d(x, self.kernel(), padding=self.SIZE // 2)
        return torch.lerp(deep, shallow, self.expand(x).sigmoid_())


def conserve(noise: Tensor, present: Tensor) -> Tensor:
    """Hand whatever intensity the noise estimate would remove back to the pixels around.

    The estimate then sums to zero, and is zero at missing pixels.
    """
    noise = noise * present
    share = noise.sum(1) / box_sum(present.sum(1), CONSERVING_RADIUS).clamp_min(1)
    return noise.addcmul(present, box_sum(share, CONSERVING_RADIUS).contiguous()[:, None], value=-1)


class FusionNetwork(nn.Module):
    """Predicts the noise in a float32 batch whose sides are multiples of `grid`."""

    def __init__(self, sizes: FusionSizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.stem = Stem(sizes)
        self.shallow = Conv(sizes.stem, sizes.width, 3)
        self.blocks = nn.ModuleList(DenseBlock(sizes.width, block) for block in sizes.blocks)
        self.merge = Conv(sizes.width * len(sizes.blocks), sizes.width, 1)
        self.attention = CAFFM(sizes.width, sizes.attention)
        self.head = Conv(sizes.width, sizes.channels * sizes.scale**2, 3)
        self.head.weight.data *= 0.1

    @property
    def grid(self) -> int:
        """Tiles start on multiples of this."""
        return self.sizes.scale * math.lcm(*(block.scale for block in self.sizes.blocks))

    @property
    def halo(self) -> int:
        """How far beyond a tile the pixels that affect it can lie."""
        reach = 4 + CAFFM.SIZE // 2 + CONSERVING_RADIUS
        reach += sum(block.scale * block.layers + 1 for block in self.sizes.blocks)
        return math.ceil(reach * self.sizes.scale / self.grid) * self.grid

    def forward(self, image: Tensor) -> Tensor:
        scale = self.sizes.scale
        # Each cell of the trunk's grid holds one pixel of each phase. NaN is a missing pixel.
        cells = image.unflatten(3, (-1, scale)).unflatten(2, (-1, scale))
        cells = cells.permute(0, 3, 5, 1, 2, 4).contiguous().flatten(1, 2)
        phases = torch.stack([cells, cells * 0 + 1]).nan_to_num_(0)

        x = shallow = self.shallow(self.stem(phases))
        outputs = []
        for block in self.blocks:
            x = block(x, shallow)
            outputs.append(x)
        x = self.attention(shallow, self.merge(torch.cat(outputs, 1)))
        x = self.head(x).to(torch.float32, memory_format=torch.contiguous_format)

        noise = conserve(x.view(cells.shape), phases[1])
        noise = noise.unflatten(1, (scale, scale)).permute(0, 3, 4, 1, 5, 2)
        return noise.reshape(image.shape)
