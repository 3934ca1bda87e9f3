"""Parts that the networks share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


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
        self.weight = nn.Parameter(torch.empty(outputs, inputs, size, size))
        nn.init.normal_(self.weight, std=((2 if relu else 0.5) / (inputs * size**2)) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        x = F.conv2d(x, self.weight, self.bias, stride=self.stride, padding=self.padding)
        if self.relu:
            return x.relu_()
        return x if skip is None else x.add_(skip)


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Conv(width, width, 3, relu=True, bias=True)
        self.second = Conv(width, width, 3, bias=True)
        self.second.weight.data *= 0.03

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x), x)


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
