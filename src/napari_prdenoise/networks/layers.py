"""Convolutions without biases, so that scaling their input scales their output."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Conv(nn.Module):
    """A convolution, then either a ReLU or the addition of a skip connection.

    The steps share a module so that inference can run them as one kernel.
    """

    def __init__(
        self, inputs: int, outputs: int, size: int, *, stride: int = 1, relu: bool = False
    ) -> None:
        super().__init__()
        self.stride, self.padding, self.relu = stride, (size - stride) // 2, relu
        self.weight = nn.Parameter(torch.empty(outputs, inputs, size, size))
        nn.init.normal_(self.weight, std=((2 if relu else 0.5) / (inputs * size**2)) ** 0.5)

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        x = F.conv2d(x, self.weight, stride=self.stride, padding=self.padding)
        if self.relu:
            return x.relu_()
        return x if skip is None else x.add_(skip)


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
