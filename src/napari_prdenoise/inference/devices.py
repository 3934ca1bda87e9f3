"""Which device runs a network, and in what precision."""

import os
import re
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Device:
    where: torch.device
    precision: torch.dtype

    def __str__(self) -> str:
        name = self.where.type.upper()
        if self.where.type == "cuda":
            name += f" ({torch.cuda.get_device_name(self.where)})"
        return f"{name}, {str(self.precision).removeprefix('torch.')}"


def _check_cuda(where: torch.device) -> None:
    if not torch.backends.cuda.is_built():
        raise ValueError(
            "This build of torch has no CUDA support. Install a CUDA build from "
            "https://pytorch.org/get-started/locally/, or use device 'auto'."
        )
    if not torch.cuda.is_available():
        raise ValueError(
            "torch supports CUDA, but this machine has no usable NVIDIA GPU. "
            "Check the driver with nvidia-smi, or use device 'auto'."
        )
    if (where.index or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(f"There is no {where}: this machine has cuda:0 to cuda:{count - 1}.")


def _fastest_precision(where: torch.device) -> torch.dtype:
    """Reduced precision only where the hardware has it, since emulation is slower than float32."""
    if where.type == "cuda":
        major, _ = torch.cuda.get_device_capability(where)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    if where.type == "mps":
        return torch.float16
    native = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get(
        "avx512_bf16"
    )
    return torch.bfloat16 if native else torch.float32


def choose_device(name: str = "auto") -> Device:
    """Resolve 'auto', 'cpu', 'mps', 'cuda' or 'cuda:N'."""
    name = str(name)
    if name == "auto":
        mps = torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if mps else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise ValueError(f"Unknown device '{name}'. Use 'auto', 'cpu', 'cuda', 'cuda:N' or 'mps'.")
    where = torch.device(name)
    if where.type == "cuda":
        _check_cuda(where)
    if where.type == "mps" and not torch.backends.mps.is_available():
        raise ValueError("Apple MPS is not available on this machine. Use device 'auto'.")
    if os.environ.get("PRDENOISE_FLOAT32") == "1":
        return Device(where, torch.float32)
    return Device(where, _fastest_precision(where))


def is_out_of_memory(error: RuntimeError) -> bool:
    """CUDA has an exception class for it; MPS only says so."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
