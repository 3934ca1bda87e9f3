"""The published fusion network without each of its parts, after equal times of training.

python benchmarks/ablation.py DATA [SECONDS]
"""

import sys
from functools import partial
from pathlib import Path

import torch
from torch import nn

from napari_prdenoise.inference.backends.devices import choose_device
from napari_prdenoise.models.networks.architectures import build
from napari_prdenoise.models.networks.layers import Conv
from napari_prdenoise.training.loop import Clock, fit
from napari_prdenoise.training.losses import residual_mse
from napari_prdenoise.training.optimiser import Optimiser
from napari_prdenoise.training.pretrain.recipes import RECIPES
from napari_prdenoise.training.pretrain.synthesis.planes import batches
from napari_prdenoise.training.pretrain.synthesis.scenes import load_scenes
from napari_prdenoise.training.pretrain.validation import psnr, validation_sets

DATA, SECONDS = Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 60
RECIPE, DEVICE = RECIPES["fusion-paper-gray"], choose_device()


class Deep(nn.Module):
    def forward(self, shallow, deep):
        return deep


def without_caffm(network):
    network.attention = Deep()


def without_progressive_residuals(network):
    for block in network.blocks:
        block.register_forward_pre_hook(lambda _, inputs: (inputs[0], None))


def without_dense_connections(network):
    """Each bottleneck, and then the transition, sees only the layer before it."""
    for block, sizes in zip(network.blocks, RECIPE.sizes.blocks, strict=True):
        for bottleneck in block.bottlenecks[1:]:
            bottleneck[0] = Conv(sizes.growth, sizes.bottleneck, 1, relu=True, bias=True)
        transition = Conv(sizes.growth, sizes.width, 1, relu=True, bias=True)
        block.transition = nn.Sequential(*block.bottlenecks, transition)
        block.bottlenecks = nn.ModuleList()


def whole(network):
    pass


scenes, held_out = load_scenes(DATA / "train", 1, DEVICE.where)
pair = validation_sets(held_out, RECIPE)["sigma_25"]
for change in (whole, without_caffm, without_progressive_residuals, without_dense_connections):
    torch.manual_seed(0)
    network = build(RECIPE.sizes)
    change(network)
    optimiser = Optimiser(network.to(DEVICE.where).train(), DEVICE.precision, residual_mse)
    clock = Clock(SECONDS, warm_up_steps=30, peak=2.5)
    for _ in fit(optimiser, batches(partial(RECIPE.pool, scenes, 40), 6).__next__, clock):
        pass
    print(f"{change.__name__:30} {clock.steps:5} steps  {psnr(network.eval(), pair):.2f} dB")
