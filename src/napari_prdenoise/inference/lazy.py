"""Denoising as a dask graph, which runs on threads or on a cluster."""

import itertools
import uuid
from operator import getitem

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from napari_prdenoise.arrays import ImageArray, Region, Sliceable, regions
from napari_prdenoise.arrays.blocks import BlockCached, block_region, on_cluster
from napari_prdenoise.arrays.pieces import Pieces
from napari_prdenoise.inference.engine import denoise_region
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.jobs import drain

# A series is read in runs of at least this many planes, so that a chunk depends on few of them.
SHORTEST_RUN = 8


def _denoise_blocks(
    plan: Plan, shape: tuple[int, ...], chunk: Region, places: list[Region], *blocks: np.ndarray
) -> tuple[np.ndarray, ...]:
    pieces = [(place, np.asarray(block)) for place, block in zip(places, blocks, strict=True)]
    image = ImageArray(Pieces(shape, blocks[0].dtype, pieces), plan.axes)
    return drain(denoise_region(plan, image, chunk)).arrays


def _numbers(region: Region, steps: list[int]) -> list[tuple[int, ...]]:
    """Those of the blocks of size `steps` that a region touches."""
    ranges = (
        range(s.start // n, (s.stop - 1) // n + 1) for s, n in zip(region, steps, strict=True)
    )
    return list(itertools.product(*ranges))


def _in_blocks(data: Sliceable, steps: list[int]) -> da.Array:
    """A cluster cuts up deep chunks itself, since its workers share no cache and spill to disk."""
    if isinstance(data, BlockCached) and isinstance(data.stored, da.Array) and on_cluster():
        data = data.stored
    if isinstance(data, da.Array):
        return data.rechunk(steps)
    return da.from_array(data, steps, name=False, meta=np.empty(0, data.dtype))


def denoise_lazily(plan: Plan, image: ImageArray) -> tuple[da.Array, ...]:
    """The result and any uncertainty map as dask arrays. A chunk reads only what it needs."""
    name, shape = f"denoise-{uuid.uuid4().hex}", image.shape
    steps = regions.chunk_steps(shape, plan.axes)
    reads = list(steps)
    if plan.series:
        reads[plan.series.axis] = max(steps[plan.series.axis], SHORTEST_RUN)
    source = _in_blocks(image.data, reads)

    # As a node of its own, the plan and its model reach each worker once, not once a chunk.
    graph: dict[object, object] = {f"plan-{name}": DataNode(f"plan-{name}", plan)}
    indices = []
    for chunk in regions.chunks(shape, plan.axes):
        indices.append(_numbers(chunk, steps)[0])
        numbers, key = _numbers(plan.needed(chunk, shape), reads), (name, *indices[-1])
        places = [block_region(number, reads, shape) for number in numbers]
        blocks = (TaskRef((source.name, *number)) for number in numbers)
        graph[key] = Task(
            key, _denoise_blocks, TaskRef(f"plan-{name}"), shape, chunk, places, *blocks
        )
    chunks, arrays = da.core.normalize_chunks(tuple(steps), shape), []
    for part, dtype in enumerate(plan.dtypes):
        own = f"part{part}-{name}"
        picks = {(own, *i): Task((own, *i), getitem, TaskRef((name, *i)), part) for i in indices}
        layers = HighLevelGraph.from_collections(own, graph | picks, dependencies=[source])  # type: ignore[arg-type, list-item]
        arrays.append(da.Array(layers, own, chunks, meta=np.empty((0,) * len(shape), dtype)))
    return tuple(arrays)
