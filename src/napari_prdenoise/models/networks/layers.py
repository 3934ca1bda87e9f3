"""Parts that the networks share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# A list stands for the concatenation of its parts.
Maps = Tensor | list[Tensor]


def joined(x: Maps) -> Tensor:
    """The maps as one tensor."""
    return x if isinstance(x, Tensor) else torch.cat(x, 1)


def drawn(*shape: int, spread: float) -> Tensor:
    """Random weights. Drawing them on the meta device would import torch's compiler, slowly."""
    weights = torch.empty(shape)
    return weights if weights.is_meta else weights.normal_(0, spread)


class Conv(nn.Module):
    """A convolution, then either a ReLU or the addition of a skip connection.

    The steps share a module so that inference can run them as one kernel. Without a bias,
    scaling the input scales the output.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        *,
        stride: int = 1,
        relu: bool = False,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.stride, self.padding, self.relu = stride, (size - stride) // 2, relu
        spread = ((2 if relu else 0.5) / (inputs * size**2)) ** 0.5
        self.weight = nn.Parameter(drawn(outputs, inputs, size, size, spread=spread))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x: Maps, skip: Tensor | None = None) -> Tensor:
        x = joined(x).contiguous() if self.weight.is_mps else joined(x)
        x = F.conv2d(x, self.weight, self.bias, stride=self.stride, padding=self.padding)
        if self.relu:
            return x.relu_()
        return x if skip is None else x.add_(skip)


def layout_on(where: torch.device) -> torch.memory_format:
    """Channels last is fastest, but MPS trains slowly in it and can misread such weights."""
    return torch.contiguous_format if where.type == "mps" else torch.channels_last


def as_input(x: Tensor, layer: nn.Module) -> Tensor:
    """Float32 maps, in the precision and the memory layout that a convolution runs in."""
    return x.to(next(layer.parameters()).dtype, memory_format=layout_on(x.device))


class BatchNorm(nn.BatchNorm2d):
    """Batch norm that is safe on every device."""

    def forward(self, x: Tensor) -> Tensor:
        # MPS gets the gradient wrong for channels-last memory: pytorch/pytorch#175189.
        return super().forward(x.contiguous() if x.is_mps else x)


class ResidualBlock(nn.Module):
    """Two convolutions with a ReLU between them, added to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Conv(width, width, 3, relu=True, bias=True)
        self.second = Conv(width, width, 3, bias=True)
        self.second.weight.data *= 0.03

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x), x)


class PixelNorm(nn.Module):
    """Divides by each pixel's own magnitude, which makes what follows blind to the scale."""

    def forward(self, x: Tensor) -> Tensor:
        width, floor = x.shape[1], max(torch.finfo(x.dtype).tiny, 1e-12)
        if not (x.is_cpu and x.dtype == torch.bfloat16):
            return x / x.abs().mean(1, keepdim=True).add_(floor)
        # There, as a convolution, the mean and its broadcast take half the time.
        mean = x.new_full((width, width, 1, 1), 1 / width)
        return x / F.conv2d(x.abs(), mean, x.new_full((width,), floor))


class GatedUnit(nn.Module):
    """A residual pair of convolutions. A gate that is blind to the scale stands in for the ReLU.

    A fresh unit changes almost nothing, so it can be added to a trained network.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.gate = PixelNorm(), Conv(width, width, 1)
        self.first, self.second = Conv(width, width, 3), Conv(width, width, 3)
        self.gate.weight.data *= 2
        self.first.weight.data *= 2
        self.second.weight.data *= 0.02

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).mul_(self.gate(self.norm(x)).sigmoid_()), x)


class Level(nn.Module):
    """Looks at a wider field, at half the resolution, and adds what it finds to its input."""

    def __init__(self, outer: int, width: int, inner: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Conv(outer, width, 2, stride=2, relu=True, bias=True),
            Conv(width, width, 3, relu=True, bias=True),
            inner,
            Conv(width, 4 * outer, 1, bias=True),
        )
        self.mix = Conv(outer, outer, 1, bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(x, unfold(self.layers(x), 2)).relu_()


def unfold(x: Tensor, factor: int) -> Tensor:
    """Pixel shuffle for channels-last memory, which copies whole runs of channels at a time."""
    n, _, h, w = x.shape
    x = x.permute(0, 2, 3, 1).reshape(n, h, w, factor, -1)
    return x.transpose(2, 3).reshape(n, h * factor, w * factor, -1).permute(0, 3, 1, 2)


def box_sum(x: Tensor, radius: int) -> Tensor:
    """Sums over a square window, with zeros beyond the border."""
    size = 2 * radius + 1
    x = F.pad(x, (radius + 1, radius, radius + 1, radius)).cumsum(-1)
    x = (x[..., size:] - x[..., :-size]).mT.contiguous().cumsum(-1)
    return (x[..., size:] - x[..., :-size]).mT


def conserve(noise: Tensor, weights: Tensor, radius: int) -> Tensor:
    """Hand whatever intensity a noise estimate would remove back to the pixels around.

    Both are (n, phase, channel, y, x). Each pixel gets a share by its weight, and the estimate
    then sums to zero.
    """
    share = noise.sum(1) / box_sum(weights.sum(1), radius).clamp_min(0.01)
    return noise.addcmul(weights, box_sum(share, radius).contiguous()[:, None], value=-1)
