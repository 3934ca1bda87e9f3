"""What inference, training and model files need of every network."""

from typing import Any, ClassVar

from torch import nn


class Network(nn.Module):
    """Predicts the noise in a float32 batch whose sides are multiples of `grid`.

    NaN is a missing pixel. `sizes` is the dataclass that the network was built from.
    """

    architecture: ClassVar[str]
    # How many other planes follow each plane along the batch's channel axis.
    neighbours: ClassVar[int] = 0
    sizes: Any

    @property
    def grid(self) -> int:
        """Tiles start on multiples of this."""
        raise NotImplementedError

    @property
    def halo(self) -> int:
        """How far beyond a tile the pixels that affect it can lie."""
        raise NotImplementedError

    def ends(self) -> list[nn.Module]:
        """The layers that are not hidden, and train by another rule."""
        raise NotImplementedError
