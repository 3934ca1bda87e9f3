"""Computes chunks on a dask.distributed cluster, while this process writes them."""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
from dask.array.core import slices_from_chunks

from napari_prdenoise.arrays import ImageArray, regions
from napari_prdenoise.inference.lazy import denoise_lazily
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.io.metadata import Write
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.workflows.save import Stream

CHUNKS_PER_WORKER = 3


def _stream(client: Any, plan: Plan, image: ImageArray, write: Write) -> Job[None]:
    """Only a few chunks are asked for at a time, so a slow disk cannot fill the workers."""
    result = denoise_lazily(plan, image, client.persist(dask.delayed(plan, traverse=False)))
    waiting = zip(slices_from_chunks(result.chunks), result.to_delayed().ravel(), strict=True)
    running: deque[tuple[Any, Any]] = deque()
    done = 0
    while True:
        room = CHUNKS_PER_WORKER * max(len(client.nthreads()), 1) - len(running)
        for region, chunk in itertools.islice(waiting, max(room, 0)):
            running.append((region, client.compute(chunk)))
        if not running:
            return
        region, future = running.popleft()
        block = future.result()
        for piece in regions.split(region, regions.chunk_steps(image.shape, plan.axes)):
            write(piece, block[regions.within(piece, region)])
        done += block.size
        yield Progress(done, math.prod(image.shape))


@contextmanager
def connect(address: str) -> Iterator[Stream]:
    """Connect to a scheduler that has workers, and give a stream that computes on them."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("A cluster needs dask.distributed: pip install distributed") from error
    try:
        client = Client(address, timeout=5, set_as_default=False)
    except OSError as error:
        raise ValueError(f"No dask scheduler answers at {address}. Check the address.") from error
    with client:
        if not client.nthreads():
            raise ValueError(f"The scheduler at {address} has no workers. Start some first.")
        yield partial(_stream, client)
