"""Denoising as a dask graph, which runs on threads or on a cluster."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from napari_prdenoise.inference.engine import denoise_region
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.regions import chunk_steps
from napari_prdenoise.jobs import drain


def _sizes(length: int, step: int, smallest: int) -> tuple[int, ...]:
    """Chunk sizes. A short last one joins its neighbour, or dask would move it off the grid."""
    sizes = [step] * (length // step)
    if rest := length % step:
        sizes.append(rest + (sizes.pop() if sizes and rest < smallest else 0))
    return tuple(sizes)


def _denoise_block(
    block: np.ndarray, plan: Plan, chunks: tuple[tuple[int, ...], ...], block_id: tuple[int, ...]
) -> np.ndarray:
    starts = [plan.halo if a in "YX" and i else 0 for a, i in zip(plan.axes, block_id, strict=True)]
    region = tuple(
        slice(start, start + sizes[i])
        for start, sizes, i in zip(starts, chunks, block_id, strict=True)
    )
    return drain(denoise_region(plan, block, region))


def denoise_lazily(plan: Plan, image: Any, node: Any = None) -> da.Array:
    """`node` is the plan as a delayed value, where a cluster already holds it."""
    steps = chunk_steps(image.shape, plan.axes)
    chunks = tuple(
        _sizes(length, step, plan.halo if letter in "YX" else 0)
        for length, step, letter in zip(image.shape, steps, plan.axes, strict=True)
    )
    if isinstance(image, da.Array):
        source = image.rechunk(chunks)
    else:
        source = da.from_array(image, chunks, name=False, meta=np.empty(0, image.dtype))
    y = plan.axes.index("Y")
    if len(chunks[y]) > 1:
        source = da.overlap.overlap(source, {y: plan.halo}, "none", allow_rechunk=False)
    # As a node of its own, the plan and its model reach each worker once, not once a chunk.
    node = dask.delayed(plan, traverse=False) if node is None else node
    meta = np.empty((0,) * image.ndim, plan.dtype)
    return da.map_blocks(_denoise_block, source, node, chunks, chunks=chunks, meta=meta)
