"""Denoising as a dask graph, which runs on threads or on a cluster."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from napari_prdenoise.arrays import ImageArray
from napari_prdenoise.arrays.regions import chunk_steps, round_up
from napari_prdenoise.inference.engine import denoise_region
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.series import neighbours
from napari_prdenoise.jobs import drain


def _sizes(length: int, step: int, smallest: int) -> tuple[int, ...]:
    """Chunk sizes. A short last one joins its neighbour, or dask would move it off the grid."""
    sizes = [step] * (length // step)
    if rest := length % step:
        sizes.append(rest + (sizes.pop() if sizes and rest < smallest else 0))
    return tuple(sizes)


def _depths(plan: Plan) -> list[int]:
    """How far along each axis a chunk's neighbours matter."""
    return [
        neighbours.REACH if axis == plan.context_axis else plan.halo if letter in "YX" else 0
        for axis, letter in enumerate(plan.axes)
    ]


def _denoise_block(
    block: np.ndarray, plan: Plan, chunks: tuple[tuple[int, ...], ...], block_id: tuple[int, ...]
) -> np.ndarray:
    place, region = [], []
    for depth, sizes, i in zip(_depths(plan), chunks, block_id, strict=True):
        start, margin = sum(sizes[:i]), depth if i else 0
        place.append(slice(start, start + sizes[i]))
        region.append(slice(margin, margin + sizes[i]))
    part = plan.for_part(tuple(place))
    return drain(denoise_region(part, ImageArray(block, plan.axes), tuple(region)))


def denoise_lazily(plan: Plan, image: ImageArray, node: Any = None) -> da.Array:
    """`node` is the plan as a delayed value, where a cluster already holds it."""
    depths, steps = _depths(plan), chunk_steps(image.shape, plan.axes)
    # With one plane more than the depth, the chunks at the ends hold a whole window of neighbours.
    chunks = tuple(
        _sizes(length, max(step, round_up(depth + 1, plan.grid if a in "YX" else 1)), depth + 1)
        for a, length, step, depth in zip(plan.axes, image.shape, steps, depths, strict=True)
    )
    if isinstance(image.data, da.Array):
        source = image.data.rechunk(chunks)
    else:
        source = da.from_array(image.data, chunks, name=False, meta=np.empty(0, image.dtype))
    if shared := {i: depth for i, depth in enumerate(depths) if depth and len(chunks[i]) > 1}:
        source = da.overlap.overlap(source, shared, "none", allow_rechunk=False)
    # As a node of its own, the plan and its model reach each worker once, not once a chunk.
    node = dask.delayed(plan, traverse=False) if node is None else node
    meta = np.empty((0,) * len(image.shape), plan.dtype)
    return da.map_blocks(_denoise_block, source, node, chunks, chunks=chunks, meta=meta)
