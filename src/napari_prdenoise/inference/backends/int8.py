"""Runs the dense blocks' 3 x 3 convolutions in 8-bit integers, which AVX2 does twice as fast.

With x = s r (q - z) for each map and w r = t p for each kernel, a convolution is s t sum (q - z) p.
Here r is how strong that map usually is. The step s is chosen for each plane, so that no plane
depends on the others in its batch.
"""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.inference.backends.onednn import FusedConv
from napari_prdenoise.inference.backends.probe import probe
from napari_prdenoise.models.networks.non_blind.network import NonBlindNetwork

# Weights get 7 bits, since AVX2 adds pairs of products in 16.
LARGEST_WEIGHT = 63
# The maps are in units of the noise. Where any is over this, the steps would be too coarse for the
# faint parts of the plane, which then goes through floating point.
HIGHEST = 64
# Adding this to a float32 rounds it to a whole number, and leaves that in its lowest bits.
ROUNDING = 1.5 * 2**23
GEOMETRY = [1, 1], [1, 1], [1, 1], 1


class Int8Conv(nn.Module):
    """A `FusedConv` of size 3 with no bias. Its input is `signed` unless it comes from a ReLU."""

    def __init__(self, conv: FusedConv, signed: bool, usual: Tensor) -> None:
        super().__init__()
        self.exact, self.zero, self.usual = conv, 128 * signed, usual[:, None, None]
        weight = (conv.weight * self.usual).contiguous()
        self.steps = weight.abs().amax((1, 2, 3)).clamp_min(1e-12) / LARGEST_WEIGHT
        whole = (weight / self.steps[:, None, None, None]).round().to(torch.int8)
        self.packed = torch.ops.onednn.qconv_prepack(whole, self.steps, 1.0, self.zero, *GEOMETRY)
        self.zeros = torch.zeros(len(weight), dtype=torch.int64)

    def _rounded(self, x: Tensor, steps: Tensor) -> Tensor:
        offset = torch.full_like(self.usual, ROUNDING + self.zero)
        shifted = torch.addcmul(offset, x, 1 / (steps * self.usual))
        whole = shifted.view(torch.int32).to(torch.uint8, memory_format=torch.channels_last)
        # oneDNN takes one step for the whole batch.
        step = float(steps) if len(x) == 1 else 1.0
        activation: tuple[object, ...] = "relu" if self.exact.relu else "none", [], ""
        weights, result = (self.packed, self.steps, self.zeros, None), (1.0, 0, torch.float32)
        x = torch.ops.onednn.qconv_pointwise(
            whole, step, self.zero, *weights, *GEOMETRY, *result, *activation
        )
        return x if len(x) == 1 else x.mul_(steps)

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        rows = x.permute(0, 2, 3, 1).flatten(2)
        highest = rows.amax(1).maximum(-rows.amin(1)) if self.zero else rows.amax(1)
        highest = highest.unflatten(1, (-1, x.shape[1])).amax(1)[..., None, None]
        if not (gentle := highest.amax((1, 2, 3)) < HIGHEST).any():
            return self.exact(x, skip)
        steps = (highest / self.usual).amax(1, keepdim=True).clamp_min(1e-6) / (255 - self.zero)
        result = self._rounded(x, steps)
        if not gentle.all():
            result[~gentle] = self.exact(x[~gentle].contiguous(memory_format=torch.channels_last))
        return result if skip is None else result.add_(skip)


def has_int8_kernels() -> bool:
    """Whether the kernels, being private, still do what we expect."""
    x = torch.arange(-16.0, 16).reshape(1, 2, 4, 4).contiguous(memory_format=torch.channels_last)
    conv = nn.Module()
    conv.weight, conv.relu = torch.arange(-20.0, 16).reshape(2, 2, 3, 3), False  # type: ignore[assignment]
    try:
        found = Int8Conv(conv, True, torch.ones(2))(x)  # type: ignore[arg-type]
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.allclose(found, F.conv2d(x, conv.weight, padding=1), atol=30)


def _layers(network: Any) -> Iterator[tuple[nn.Module, str, bool]]:
    """The parent and the name of each layer to swap, and whether its input has a sign."""
    for block in network.blocks:
        yield from ((bottleneck, "1", False) for bottleneck in block.bottlenecks)
        for number, unit in enumerate(block.units):
            yield from ((unit, "first", number > 0), (unit, "second", True))
        if block.scale == 1:
            yield block, "conv", len(block.units) > 0


def quantise(network: NonBlindNetwork) -> None:
    """Swap the layers of a network that was fused, in place."""
    layers = list(_layers(network))
    inputs: dict[nn.Module, tuple[Tensor, ...]] = {}
    hooks = [
        getattr(parent, name).register_forward_pre_hook(inputs.__setitem__)
        for parent, name, _ in layers
    ]
    network(*probe(network.sizes.channels))
    for (parent, name, signed), hook in zip(layers, hooks, strict=True):
        hook.remove()
        conv = getattr(parent, name)
        usual = inputs[conv][0].abs().amax((0, 2, 3))
        # A map that is quiet in the probe may not be so in another image.
        setattr(parent, name, Int8Conv(conv, signed, usual + 0.1 * usual.max() + 1e-6))
