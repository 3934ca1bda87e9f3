"""What a network needs and gives, as plain values. Inference plans by this and by nothing else."""

from dataclasses import dataclass
from enum import Enum, auto


class Needs(Enum):
    """What must be known of the noise before a network can remove it."""

    NOTHING = auto()  # It is blind.
    EVEN_NOISE = auto()  # It knows only Gaussian noise in a range, so the data is stabilised.
    NOISE_MODEL = auto()  # It is told the measured noise.


@dataclass(frozen=True)
class Footprint:
    """Tiles start on multiples of `grid`, and need the pixels up to `halo` beyond them."""

    grid: int
    halo: int


@dataclass(frozen=True)
class Neighbourhood:
    """The other planes of a stack that a network takes, and its footprint when it does.

    It gets one mean for each of the `blocks`, which hold offsets from the plane. If it `wraps`,
    offsets beyond an end of the stack come from the other side of the plane instead.
    """

    blocks: tuple[range, ...]
    footprint: Footprint
    wraps: bool = False

    @property
    def reach(self) -> int:
        """The largest offset."""
        return max(abs(offset) for block in self.blocks for offset in block)


@dataclass(frozen=True)
class Spec:
    """A network takes planes of `channels` samples, and gives the noise in each of them.

    One that has `uncertainty` can also give each pixel's expected error.
    """

    channels: int
    needs: Needs
    footprint: Footprint
    neighbourhood: Neighbourhood | None = None
    uncertainty: bool = False

    def footprint_with(self, neighbours: bool) -> Footprint:
        """The footprint with neighbouring planes, or without."""
        return self.neighbourhood.footprint if neighbours and self.neighbourhood else self.footprint
