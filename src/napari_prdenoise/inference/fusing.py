"""Runs each convolution and what follows it as one oneDNN kernel, as torch's compiler would."""

import torch
from torch import Tensor, nn

from napari_prdenoise.networks.layers import Conv


class FusedConv(nn.Module):
    def __init__(self, conv: Conv) -> None:
        super().__init__()
        self.weight, self.bias = conv.weight, conv.bias
        self.activation = "relu" if conv.relu else "none"
        self.geometry = [conv.padding] * 2, [conv.stride] * 2, [1, 1], 1

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        kernel, weights = (
            torch.ops.mkldnn._convolution_pointwise,
            (self.weight, self.bias, *self.geometry),
        )
        if skip is None:
            return kernel.default(x, *weights, self.activation, [], "")
        return kernel.binary(x, skip, *weights, "add", None, None, [], None)


def fuse(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, Conv):
                setattr(parent, name, FusedConv(child))
