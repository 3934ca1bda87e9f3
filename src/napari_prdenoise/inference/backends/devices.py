"""Which device runs a network, and in what precision."""

import os
import re
import threading
from dataclasses import dataclass
from functools import cache

import torch

from napari_prdenoise.inference.backends.forks import prepare_for_forks

# Threads take turns on a device: torch uses every core for one batch, and MPS aborts if shared.
TURN = threading.RLock()
prepare_for_forks(TURN)
# These report compute capability 7, but have no tensor cores and give NaN in float16.
WITHOUT_TENSOR_CORES = r"GTX 16|MX[45]50|\bT([456]\d0|1[02]00|2000)\b"


@dataclass(frozen=True)
class Device:
    """A torch device, and the precision that networks run in there."""

    where: torch.device
    precision: torch.dtype

    def __str__(self) -> str:
        name = self.where.type.upper()
        if self.where.type == "cuda":
            name += f" ({torch.cuda.get_device_name(self.where)})"
        return f"{name}, {str(self.precision).removeprefix('torch.')}"


@cache
def _has_kernels(where: torch.device) -> bool:
    """torch calls a GPU available even if it is too old or too new for the build."""
    try:
        return bool(torch.ones(1, device=where).add(1).item())
    except RuntimeError as error:
        return "no kernel image" not in str(error)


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
    if not _has_kernels(where):
        raise ValueError(
            f"This build of torch does not support the {torch.cuda.get_device_name(where)}. "
            "Install another from https://pytorch.org/get-started/locally/, or use device 'auto'."
        )


def _cpu_has_bfloat16() -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.cpu._is_avx512_bf16_supported()  # Before torch 2.11.


def _fastest_precision(where: torch.device) -> torch.dtype:
    """Reduced precision only where the hardware has it, since emulation is slower than float32."""
    if where.type == "cuda":
        major, _ = torch.cuda.get_device_capability(where)
        if torch.version.hip:  # An AMD card, which has numbers of its own.
            return torch.bfloat16 if major >= 11 else torch.float32
        if major == 7 and not re.search(WITHOUT_TENSOR_CORES, torch.cuda.get_device_name(where)):
            return torch.float16
        return torch.bfloat16 if major >= 8 else torch.float32
    if where.type == "mps":
        return torch.float16
    return torch.bfloat16 if _cpu_has_bfloat16() else torch.float32


def choose_device(name: str = "auto") -> Device:
    """Resolve 'auto', 'cpu', 'mps', 'cuda' or 'cuda:N'."""
    name = str(name)
    if name == "auto":
        cuda = torch.cuda.is_available() and _has_kernels(torch.device("cuda"))
        name = "cuda" if cuda else "mps" if torch.backends.mps.is_available() else "cpu"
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
