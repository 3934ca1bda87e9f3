"""Takes pixels to a device, runs work there, and brings the answers back."""

import itertools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from napari_prdenoise.inference.backends.base import CPU, TURN

Work = Callable[[], Sequence[Tensor]]
# The kind of device that has streams and pinned memory.
QUEUED = "cuda"


def upload(pixels: np.ndarray, where: torch.device = CPU.where) -> Tensor:
    """In their own dtype, and on the processor without a copy wherever torch allows that.

    CUDA gets them through pinned memory, which torch keeps for the next time. What a full card
    cannot take stays on the processor.
    """
    dtype = np.dtype(f"{pixels.dtype.kind}{min(pixels.itemsize, 8)}")
    odd = any(stride < 0 or stride % pixels.itemsize for stride in pixels.strides)
    if odd or dtype != pixels.dtype or not (pixels.flags.writeable and pixels.flags.aligned):
        pixels = pixels.astype(dtype, order="C")
    x = torch.from_numpy(pixels.view(dtype))
    if where.type != QUEUED:
        return x.to(where)
    try:
        return torch.empty(x.shape, dtype=x.dtype, pin_memory=True).copy_(x).to(where)
    except torch.OutOfMemoryError:
        return x


@cache
def _server(where: torch.device) -> tuple[ThreadPoolExecutor, Iterator[torch.cuda.Stream]]:
    """One lasting thread, since cuDNN never frees what it has planned for a thread.

    Its work goes to two streams in turn, so that waiting for a step of one tile leaves the card
    busy with the tile before it.
    """
    streams = itertools.cycle([torch.cuda.Stream(where), torch.cuda.Stream(where)])
    return ThreadPoolExecutor(1, f"prdenoise-{where}"), streams


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_server.cache_clear)


@torch.inference_mode()
def _on_stream(stream: torch.cuda.Stream, work: Work) -> tuple[list[Tensor], torch.cuda.Event]:
    with torch.cuda.device(stream.device), torch.cuda.stream(stream):
        return [x.contiguous().to("cpu", non_blocking=True) for x in work()], stream.record_event()


@torch.inference_mode()
def _in_turn(work: Work) -> list[np.ndarray]:
    with TURN:
        return [x.cpu().numpy() for x in work()]


def start(where: torch.device, work: Work) -> Callable[[], list[np.ndarray]]:
    """Gives a function that waits for the work's tensors, as arrays.

    CUDA begins at once. Other devices work in the thread that waits.
    """
    if where.type != QUEUED:
        return partial(_in_turn, work)
    thread, streams = _server(where)
    future = thread.submit(_on_stream, next(streams), work)

    def wait() -> list[np.ndarray]:
        tensors, copied = future.result()
        copied.synchronize()
        return [x.numpy() for x in tensors]

    return wait
