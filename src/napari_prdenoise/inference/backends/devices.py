"""Which device runs a network, and in what precision."""

import os
import re
import shutil
import subprocess
import warnings
from contextlib import suppress
from functools import cache

import torch

from napari_prdenoise.inference.backends.base import Device
from napari_prdenoise.inference.backends.proof import proven

INSTALL = "https://pytorch.org/get-started/locally/"
# cuDNN and cuBLAS have words of their own for a lack of workspace.
OUT_OF_MEMORY = "out of memory|unable to find an engine|valid cuDNN algorithm|ALLOC_FAILED"
# These report compute capability 7, but have no tensor cores and give NaN in float16.
WITHOUT_TENSOR_CORES = r"GTX 16|MX[45]50|\bT([456]\d0|1[02]00|2000)\b"


@cache
def nvidia_card() -> str:
    """The first card and its driver as the driver tells them, whatever torch sees, or else ""."""
    if program := shutil.which("nvidia-smi"):
        with suppress(OSError, subprocess.SubprocessError, ValueError):
            query = [program, "--query-gpu=name,driver_version", "--format=csv,noheader"]
            hidden = getattr(subprocess, "CREATE_NO_WINDOW", 0)
            answer = subprocess.check_output(query, text=True, timeout=10, creationflags=hidden)
            name, driver = answer.partition("\n")[0].rsplit(",", 1)
            return f"{name} (driver {driver.strip()})"
    return ""


def _first_error(where: torch.device) -> str:
    """torch calls a GPU available even if it is busy, full, or too old or new for the build."""
    try:
        torch.ones(1, device=where).add(1).item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return ""


def cuda_problem(index: int | None = None) -> str:
    """Why a card, or the current one, cannot be used and what to do about it, or else ""."""
    if not torch.backends.cuda.is_built():
        return f"This build of torch has no CUDA support. Install a CUDA build from {INSTALL}."
    if not torch.cuda.is_available():
        if not nvidia_card():
            return "torch supports CUDA, but this machine has no usable NVIDIA GPU."
        return (
            f"This build of torch is for CUDA {torch.version.cuda}, which the driver does not give "
            f"it. Update the driver, or install a build for an older CUDA from {INSTALL}."
        )
    if (index or 0) >= (count := torch.cuda.device_count()):
        return f"There is no cuda:{index}: this machine has cuda:0 to cuda:{count - 1}."
    error = _first_error(where := torch.device("cuda" if index is None else f"cuda:{index}"))
    if "no kernel image" in error:
        return (
            f"This build of torch does not support the {torch.cuda.get_device_name(where)}. "
            f"Install another from {INSTALL}."
        )
    return error and f"The GPU is busy or full ({error}). Close the other programs that use it."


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


def _automatic() -> str:
    if not (problem := cuda_problem()):
        return "cuda"
    # Whoever hides the cards knows why they are not used.
    if os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and nvidia_card():
        warnings.warn(f"The {nvidia_card()} is not used. {problem}", stacklevel=1)
    return "mps" if torch.backends.mps.is_available() else "cpu"


def fastest_on(where: torch.device) -> Device:
    """A device in its fastest precision, unless the user has asked for float32."""
    if os.environ.get("PRDENOISE_FLOAT32") == "1":
        return Device(where, torch.float32)
    return Device(where, _fastest_precision(where))


def choose_device(name: str = "auto") -> Device:
    """Resolve 'auto', 'cpu', 'mps', 'cuda' or 'cuda:N'. A GPU that errs gives way to the CPU."""
    name = _automatic() if name == "auto" else str(name)
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise ValueError(f"Unknown device '{name}'. Use 'auto', 'cpu', 'cuda', 'cuda:N' or 'mps'.")
    where = torch.device(name)
    if where.type == "cuda":
        if problem := cuda_problem(where.index):
            raise ValueError(f"{problem} Device 'auto' works without it.")
        # The current device is each thread's own, so it must be named before another takes over.
        where = torch.device("cuda", torch.cuda.current_device() if name == "cuda" else where.index)
    if where.type == "mps" and not torch.backends.mps.is_available():
        raise ValueError("Apple MPS is not available on this machine. Use device 'auto'.")
    return proven(fastest_on(where))


def is_out_of_memory(error: RuntimeError) -> bool:
    """CUDA has an exception class for it, but its libraries and MPS only say so."""
    return isinstance(error, torch.OutOfMemoryError) or bool(re.search(OUT_OF_MEMORY, str(error)))
