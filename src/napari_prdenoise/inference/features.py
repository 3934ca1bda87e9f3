"""What the feature-space denoiser sees of an image, before and after it denoises."""

from collections.abc import Sequence

import numpy as np
import torch

from napari_prdenoise.arrays import ImageArray, Region
from napari_prdenoise.arrays.invalid import find_invalid
from napari_prdenoise.inference.backends.runner import prepared
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.models.networks.feature_space import FeatureSpaceNetwork


def feature_maps(
    plan: Plan, image: ImageArray, region: Region, numbers: Sequence[int]
) -> np.ndarray:
    """Maps of one plane's region, at half resolution: (before and after, number, Y, X).

    The numbers start at 1, as in the paper.
    """
    # Of samples that are denoised apart, the first that has any noise.
    row = plan.for_part(region).treatments[0]
    first, treatment = max(enumerate(row), key=lambda item: item[1].stabiliser is not None)
    variant, stabiliser = treatment.variant, treatment.stabiliser
    if not isinstance(variant.network, FeatureSpaceNetwork):
        raise ValueError(f"'{plan.model_name}' has no feature maps. Choose 'feature-space'.")
    count = variant.network.sizes.features
    if not all(1 <= number <= count for number in numbers):
        raise ValueError(f"The feature maps are numbered from 1 to {count}.")
    if stabiliser is None:
        raise ValueError("No noise was found in this image, so nothing is denoised.")
    planes = image.read_planes(region)[first : first + variant.channels]
    planes[find_invalid(planes)] = np.nan
    height, width = (-(-size // 2) for size in planes.shape[1:])
    batch = torch.from_numpy(stabiliser.apply(planes)[None])
    with prepared(variant, plan.device, batch) as (network, x):
        chosen = [number - 1 for number in numbers]
        maps = [m[0, chosen, :height, :width].float().cpu() for m in network.feature_maps(x)]
    return np.stack(maps)
