"""A device, and the lock by which threads share one."""

import threading
from dataclasses import dataclass

import torch

from napari_prdenoise.inference.backends.forks import prepare_for_forks

# Threads take turns on the processor and on MPS: torch uses every core for one batch, and MPS
# aborts if it is shared. Each CUDA device has one thread of its own instead.
TURN = threading.RLock()
prepare_for_forks(TURN)


@dataclass(frozen=True)
class Device:
    """A torch device, the precision of networks there, and whether they may use fused kernels."""

    where: torch.device
    precision: torch.dtype
    fused: bool = True

    @property
    def home(self) -> torch.device:
        """Where the steps around the network run. MPS lacks float64 and unsigned integers."""
        return CPU.where if self.where.type == "mps" else self.where

    def __str__(self) -> str:
        name = self.where.type.upper()
        if self.where.type == "cuda":
            name += f" ({torch.cuda.get_device_name(self.where)})"
        return f"{name}, {str(self.precision).removeprefix('torch.')}"


CPU = Device(torch.device("cpu"), torch.float32)
