"""Stops a few crops from taking over a batch's gradient.

A crop whose noise the network mistakes for signal can have thirty times the usual gradient.
Clipping the whole batch would still leave the step pointing that one crop's way.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

# A crop counts for at most this many times the batch's median. At 1.5, clean images suffer.
MOST = 4


class _Even(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor) -> Tensor:
        ctx.save_for_backward(maps)
        return maps.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # What each crop would give a 1 x 1 convolution here tells the size of its whole gradient.
        [maps] = ctx.saved_tensors
        size = (maps.flatten(2) @ gradient.flatten(2).mT).float().norm(dim=(1, 2)) + 1e-20
        factor = (MOST * size.median() / size).clamp_max(1)
        return gradient * factor.to(gradient.dtype)[:, None, None, None]


@contextmanager
def evened(layers: list[nn.Module]) -> Iterator[None]:
    """Meanwhile, each crop's gradient is limited as it passes back through these layers."""
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(lambda _, __, maps: _Even.apply(maps)))
        yield
