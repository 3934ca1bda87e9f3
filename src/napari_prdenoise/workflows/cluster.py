"""Computes chunks on a dask.distributed cluster, while this process writes them."""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask

from napari_prdenoise.arrays import ImageArray, Region, regions
from napari_prdenoise.inference.engine import Denoised, denoise_region
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.jobs import Job, Progress, drain
from napari_prdenoise.workflows.save import Deliver, Stream

TASKS_PER_WORKER = 3
# A task in a series takes at least this many planes, since it reads their neighbours too.
SHORTEST_RUN = 8


def _compute(work: tuple[Plan, ImageArray], region: Region) -> Denoised:
    return drain(denoise_region(*work, region))


def _stream(client: Any, plan: Plan, image: ImageArray, deliver: Deliver) -> Job[None]:
    """The workers read the file themselves, and get the plan and its model once.

    Only a few tasks are asked for at a time, so a slow disk cannot fill the workers.
    """
    [work] = client.futures_of(client.persist(dask.delayed((plan, image), traverse=False)))
    steps = regions.chunk_steps(image.shape, plan.axes)
    runs = list(steps)
    if plan.series:
        runs[plan.series.axis] *= math.ceil(SHORTEST_RUN / steps[plan.series.axis])
    waiting = regions.split(regions.whole(image.shape), runs)
    running: deque[tuple[Region, Any]] = deque()
    done = spikes = 0
    while True:
        room = TASKS_PER_WORKER * max(len(client.nthreads()), 1) - len(running)
        for region in itertools.islice(waiting, max(room, 0)):
            running.append((region, client.submit(_compute, work, region, pure=False)))
        if not running:
            return
        region, future = running.popleft()
        arrays, count = future.result()
        done, spikes = done + arrays[0].size, spikes + count
        for chunk in regions.split(region, steps):
            deliver(
                chunk, Denoised(tuple(x[regions.within(chunk, region)] for x in arrays), spikes)
            )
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
