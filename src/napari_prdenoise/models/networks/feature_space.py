"""The feature-space denoiser.

Aghajarian, McInroy and Muknahallipatna 2020, doi:10.1117/1.JEI.29.4.043005. docs/models.md lists
the departures.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.models.networks import detail
from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.networks.layers import BatchNorm, Conv, ResidualBlock
from napari_prdenoise.models.spec import Footprint, Needs, Spec


@dataclass(frozen=True)
class FeatureSpaceSizes:
    """The paper gives `parallel` and `features`, and leaves the others open."""

    channels: int
    first: int = 32
    second: int = 16
    parallel: int = 64
    features: int = 190
    decoder: int = 64
    decoder_blocks: int = 6


class Classifier(nn.Module):
    """Tells noisy images from clean ones. Its max-pooled maps are the features."""

    def __init__(self, sizes: FeatureSpaceSizes) -> None:
        super().__init__()
        self.first = Conv(sizes.channels, sizes.first, 3, relu=True, bias=True)
        self.second = Conv(sizes.first, sizes.second, 3, relu=True, bias=True)
        self.parallel = nn.ModuleList(
            Conv(sizes.second, sizes.parallel, size, relu=True, bias=True) for size in (3, 5)
        )
        self.norm = BatchNorm(2 * sizes.parallel)
        self.maps = nn.Conv2d(2 * sizes.parallel, sizes.features, 1)
        self.verdict = nn.Conv2d(sizes.features, 1, 1)

    def features(self, x: Tensor) -> Tensor:
        """The feature maps, at half resolution."""
        x = self.second(self.first(x.to(self.maps.weight.dtype, memory_format=torch.channels_last)))
        x = self.maps(self.norm(torch.cat([conv(x) for conv in self.parallel], 1)))
        return F.max_pool2d(x, 2).relu()

    def forward(self, x: Tensor) -> Tensor:
        """The log-odds that each image is noisy."""
        return self.verdict(F.max_pool2d(self.features(x), 8)).float().mean((1, 2, 3))


class Decoder(nn.Module):
    """Turns denoised features, which lie in 0..1, back into pixels."""

    def __init__(self, sizes: FeatureSpaceSizes) -> None:
        super().__init__()
        self.reduce = Conv(sizes.features, sizes.decoder, 1, bias=True)
        self.blocks = nn.Sequential(
            *(ResidualBlock(sizes.decoder) for _ in range(sizes.decoder_blocks))
        )
        self.head = Conv(sizes.decoder, 4 * sizes.channels, 3, bias=True)

    def forward(self, features: Tensor) -> Tensor:
        x = self.blocks(self.reduce(4 * features - 2))
        x = F.pixel_shuffle(self.head(x).float(), 2)
        # The sigmoid spans twice the detail's range, so that no pixel needs it to saturate.
        span = 4 * detail.LIMIT * detail.GAIN
        return span * ((4 * x / span).sigmoid() - 0.5)


class FeatureSpaceNetwork(Network):
    """Denoises the classifier's feature maps, and decodes them into pixels."""

    architecture = "feature-space"

    def __init__(self, sizes: FeatureSpaceSizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.classifier = Classifier(sizes)
        # Without its sigmoid, the denoiser estimates the features of the clean image.
        self.denoiser = nn.Sequential(
            Conv(sizes.features, sizes.features, 3, relu=True, bias=True),
            Conv(sizes.features, sizes.features, 3, bias=True),
        )
        self.decoder = Decoder(sizes)

    @property
    def spec(self) -> Spec:
        reach = 4 + 2 * (3 + 2 * self.sizes.decoder_blocks)
        halo = detail.REACH + math.ceil(reach / detail.GRID) * detail.GRID
        return Spec(self.sizes.channels, Needs.EVEN_NOISE, Footprint(detail.GRID, halo))

    def adam_layers(self) -> list[nn.Module]:
        return [self.classifier.first, self.classifier.verdict, self.decoder.head]

    def feature_maps(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The features at half resolution, before and after they are denoised."""
        before = self.classifier.features(detail.split_detail(image)[0])
        return before, self.denoiser(before)

    def noise_and_features(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The noise, and the denoised features that it was decoded from."""
        x, factor = detail.split_detail(image)
        denoised = self.denoiser(self.classifier.features(x))
        return (x - self.decoder(denoised.sigmoid())) * factor, denoised

    def forward(self, image: Tensor) -> Tensor:
        return self.noise_and_features(image)[0]
