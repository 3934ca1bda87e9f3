"""What inference, training and model files need of every network."""

from typing import Any, ClassVar

from torch import nn

from napari_prdenoise.models.spec import Spec


class Network(nn.Module):
    """Predicts the noise in a float32 batch (n, channel, Y, X) whose sides lie on its grid.

    NaN is a missing pixel. `sizes` is the dataclass that the network was built from.
    """

    architecture: ClassVar[str]
    sizes: Any

    @property
    def spec(self) -> Spec:
        """What it needs and gives."""
        raise NotImplementedError

    def adam_layers(self) -> list[nn.Module]:
        """The first and last layers, which Muon does not suit."""
        raise NotImplementedError
