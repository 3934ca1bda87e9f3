"""What the feature-space denoiser sees of an image, before and after it denoises."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from napari_prdenoise.arrays import ImageArray, Region
from napari_prdenoise.inference.adapters import stabiliser_for
from napari_prdenoise.inference.backends.runner import prepared
from napari_prdenoise.inference.backends.transfers import start
from napari_prdenoise.inference.buffer import PlaneBuffer
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.tiles import hide_invalid
from napari_prdenoise.models.networks.cells import padded
from napari_prdenoise.models.networks.feature_space import FeatureSpaceNetwork


def feature_maps(
    plan: Plan, image: ImageArray, region: Region, numbers: Sequence[int]
) -> np.ndarray:
    """Maps of one plane's region, at half resolution: (before and after, number, Y, X).

    The numbers start at 1, as in the paper.
    """
    # Of samples that are denoised apart, the first in which anything varies.
    [number], channels = plan.noise.numbers_in(region, plan.axes), plan.variants[0].channels
    noise = plan.noise.planes[[number]]
    group = int((noise.grouped(channels).unit[:, 0] > 0).argmax())
    variant = plan.variants[plan.chosen[number, group]]
    if not isinstance(variant.network, FeatureSpaceNetwork):
        raise ValueError(f"'{plan.model_name}' has no feature maps. Choose 'feature-space'.")
    count = variant.network.sizes.features
    if not all(1 <= number <= count for number in numbers):
        raise ValueError(f"The feature maps are numbered from 1 to {count}.")
    if not noise.unit.any():
        raise ValueError("No noise was found in this image, so nothing is denoised.")
    x = hide_invalid(PlaneBuffer.read(image, region).floats(region), noise)
    x = x[:, group * channels :][:, :channels]
    height, width = (-(-size // 2) for size in x.shape[2:])
    batch = stabiliser_for(variant, noise.grouped(channels)[[group]]).apply(x)

    def work() -> list[torch.Tensor]:
        network: Any = prepared(variant, plan.device)
        maps = network.feature_maps(
            padded(batch.to(plan.device.where), variant.spec.footprint.grid)
        )
        return [m[0, [number - 1 for number in numbers], :height, :width].float() for m in maps]

    return np.stack(start(plan.device.where, work)())
