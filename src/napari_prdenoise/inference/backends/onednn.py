"""Runs convolutions as fused oneDNN kernels, as torch's compiler would, and with fewer copies."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.models.networks.attention import CAFFM
from napari_prdenoise.models.networks.layers import Conv, Maps

# oneDNN computes this many maps at once, however few are wanted.
LANES = 16


class FusedConv(nn.Module):
    """A `Conv` whose bias, activation and concatenated inputs are handled inside the kernel."""

    def __init__(self, conv: Conv) -> None:
        super().__init__()
        self.weight, self.bias, self.relu = conv.weight, conv.bias, conv.relu
        self.padding, self.stride = conv.padding, conv.stride

    def forward(self, x: Maps, skip: Tensor | None = None) -> Tensor:
        """Convolve maps (n, channels, Y, X), or a list of such parts, and add any `skip`."""
        x = self._whole(x) if isinstance(x, Tensor) else self._in_parts(x)
        return x if skip is None else x.add_(skip)

    def _geometry(self, run: int = 1) -> tuple[list[int], list[int], list[int], int]:
        return [self.padding] * 2, [self.stride, self.stride * run], [1, 1], 1

    def _whole(self, x: Tensor) -> Tensor:
        n, _, height, width = x.shape
        activation: tuple[object, ...] = "relu" if self.relu else "none", [], ""
        kernel = torch.ops.mkldnn._convolution_pointwise.default
        run = math.gcd(LANES // len(self.weight) or 1, width) if self.padding else 1
        if run == 1:
            return kernel(x, self.weight, self.bias, *self._geometry(), *activation)
        # With few maps, shifted copies of the kernel fill the lanes with a run of pixels.
        weight = torch.cat([F.pad(self.weight, (i, run - 1 - i)) for i in range(run)])
        bias = None if self.bias is None else self.bias.repeat(run)
        x = kernel(x, weight, bias, *self._geometry(run), *activation)
        return x.permute(0, 2, 3, 1).reshape(n, height, width, -1).permute(0, 3, 1, 2)

    def _in_parts(self, parts: list[Tensor]) -> Tensor:
        """Convolves each part and adds up the results, which spares their concatenation."""
        first, *weights = self.weight.split([part.shape[1] for part in parts], 1)
        kernel = torch.ops.mkldnn._convolution_pointwise.default
        total = kernel(parts[0], first, self.bias, *self._geometry(), "none", [], "")
        for part, weight in zip(parts[1:], weights, strict=True):
            activation = "relu" if self.relu and part is parts[-1] else None
            torch.ops.mkldnn._convolution_pointwise_.binary(
                total, part, weight, None, *self._geometry(), "add", None, activation, [], None
            )
        return total


def has_fused_kernels() -> bool:
    """Whether the kernels suit this processor and, being private, still do what we expect."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    x = torch.arange(32.0).reshape(1, 2, 4, 4).contiguous(memory_format=torch.channels_last)
    weight, geometry = torch.arange(-20.0, 16).reshape(2, 2, 3, 3), ([1, 1], [1, 1], [1, 1], 1)
    try:
        total = torch.ops.mkldnn._convolution_pointwise.default(
            x, weight, None, *geometry, "none", [], ""
        )
        torch.ops.mkldnn._convolution_pointwise_.binary(
            total, x, weight, None, *geometry, "add", None, "relu", [], None
        )
        return torch.allclose(total, F.conv2d(2 * x, weight, padding=1).relu())
    except (AttributeError, RuntimeError, TypeError):
        return False


def fuse(network: nn.Module) -> None:
    """Swap a network's convolutions for fused ones, in place. It can then no longer be trained."""
    for module in network.modules():
        if isinstance(module, CAFFM):
            module.freeze()
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, Conv):
                setattr(parent, name, FusedConv(child))
