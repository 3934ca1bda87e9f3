"""The fusion paper's convolutional attention feature fusion module."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.models.networks.layers import BatchNorm, Conv, PixelNorm, drawn


class CAFFM(nn.Module):
    """Blends shallow and deep features by three attention branches that pool over a window."""

    SIZE = 7

    def __init__(self, width: int, reduced: int, batch_norm: bool) -> None:
        super().__init__()
        self.reduce = Conv(width, reduced, 1)
        self.first_norm = BatchNorm(reduced) if batch_norm else PixelNorm()
        self.branches = nn.Parameter(drawn(3, self.SIZE, self.SIZE, spread=1 / self.SIZE))
        self.expand = Conv(reduced, width, 1)
        self.last_norm = BatchNorm(width) if batch_norm else nn.Identity()
        self.frozen: nn.Module | None = None

    def kernel(self) -> Tensor:
        """The mean of the branches as one convolution, which it is because each is linear.

        A branch averages along one of channel, width and height, and convolves the other two.
        """
        height_width, channel_height, channel_width = self.branches
        reduced = len(self.reduce.weight)
        index = torch.arange(reduced, device=self.branches.device)
        tap = index - index[:, None] + self.SIZE // 2
        # (output map, input map, tap): which tap of a kernel along the maps joins the two.
        band = (tap[..., None] == torch.arange(self.SIZE, device=tap.device)).to(height_width)
        along_width = (band @ channel_height)[..., :, None] / self.SIZE
        along_height = (band @ channel_width)[..., None, :] / self.SIZE
        return (height_width / reduced + along_width + along_height) / 3

    def freeze(self) -> None:
        """For inference: work the kernel out once, and hold it as an ordinary layer."""
        self.frozen = Conv(1, 1, self.SIZE)
        self.frozen.weight = nn.Parameter(self.kernel(), requires_grad=False)

    def forward(self, shallow: Tensor, deep: Tensor) -> Tensor:
        x = self.first_norm(self.reduce(shallow + deep))
        x = self.frozen(x) if self.frozen else F.conv2d(x, self.kernel(), padding=self.SIZE // 2)
        return deep.lerp_(shallow, self.last_norm(self.expand(x)).sigmoid_())
