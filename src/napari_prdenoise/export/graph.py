"""The steps of `inference/tiles.py` under one plan, as a graph from raw pixels to the result."""

import io
import json
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from napari_prdenoise.arrays import ImageArray, Region
from napari_prdenoise.export.operators import OnnxOperators
from napari_prdenoise.inference import invalid, tiles
from napari_prdenoise.inference.backends.base import CPU, TURN
from napari_prdenoise.inference.backends.runner import prepared
from napari_prdenoise.inference.noise.plane_noise import LARGEST
from napari_prdenoise.inference.noise.spikes import RADIUS
from napari_prdenoise.inference.noise.survey import read_floats
from napari_prdenoise.inference.plan import Plan
from napari_prdenoise.inference.tuned.structure import Prefiltered
from napari_prdenoise.inference.tuned.waves import waves_of
from napari_prdenoise.models.catalogue import HEADER_KEY

# onnxruntime has run this since 1.12, and Fiji and QuPath lag years behind its newest release.
OPSET = 17
INPUT, OUTPUT = "noisy", "denoised"
# Off every network's grid, so that the padding to it is traced.
TRACED_SIZE = 61, 67
DECOY = 4 * RADIUS
UNFUSED = replace(CPU, fused=False)


class _FixedWaves(Prefiltered):
    """Fits interference at the frequencies that each plane of a `sample` (n, channel, Y, X) has."""

    def __init__(self, filtered: Prefiltered, sample: np.ndarray) -> None:
        super().__init__(filtered.network, filtered.structure)
        self.frequencies = [self.structure.waves_in(plane) for planes in sample for plane in planes]

    def found_in(self, planes: Tensor) -> list[Tensor]:
        each = planes.flatten(0, 1)
        found = torch.stack([waves_of(each[i], f) for i, f in enumerate(self.frequencies)])
        present = each.isfinite().float()
        mean = (found * present).sum((1, 2), True) / present.sum((1, 2), True).clamp_min(1)
        return [((found - mean) * present).view_as(planes), torch.zeros_like(mean)]


def _below_a_spike(x: Tensor) -> Tensor:
    """Planes with DECOY rows above them, which are missing but for a patch with two hot pixels.

    So no list of suspects is ever empty. Empty tensors crash onnxruntime 1.20, and a trace would
    take a list of one for a number.
    """
    patch = np.pad(np.full((1, 2), LARGEST, np.float32), RADIUS)
    rows = torch.from_numpy(patch).expand(*x.shape[:2], *patch.shape)
    padding = 0, x.shape[3] - patch.shape[1], 0, DECOY - patch.shape[0]
    return torch.cat([F.pad(rows, padding, value=torch.nan), x], 2)


class PlaneGraph(nn.Module):
    """Denoises float32 pixels (1, channel, Y, X) that are like a region of the planned image."""

    def __init__(self, plan: Plan, image: ImageArray, region: Region) -> None:
        super().__init__()
        self.numbers = plan.noise.numbers_in(region, plan.axes)
        self.noise, first = plan.noise.planes[self.numbers], plan.variants[0]
        if isinstance(first.network, Prefiltered):
            fixed = _FixedWaves(first.network, self.noise.to_units(read_floats(image, region)))
            plan = replace(plan, variants=(replace(first, network=fixed),))
        self.plan = plan
        self.networks = nn.ModuleList(prepared(variant, UNFUSED) for variant in plan.variants)

    def forward(self, pixels: Tensor) -> Tensor:
        with OnnxOperators():
            height, width = pixels.shape[2:]
            planes = pixels.reshape(*self.noise.unit.shape, height, width)
            # A trace cannot leave out the flat shapes that do not fit, so it makes room for them.
            right, below = (
                (invalid.REACH - torch.as_tensor(n)).clamp_min(0) for n in (width, height)
            )
            roomy = F.pad(planes, (0, right, 0, below), value=torch.nan)  # type: ignore[arg-type]
            x = _below_a_spike(tiles.hide_invalid(roomy, self.noise))
            spikes = tiles.replace_spikes(x, self.noise, None)
            x, spikes = (each[..., DECOY : DECOY + height, :width] for each in (x, spikes))
            estimate = tiles.find_in_planes(self.plan, UNFUSED, self.numbers, x, spikes, None)[0]
            centre, unit = self.noise.units_like(planes)
            scene = (x - estimate) * unit + centre
            result = tiles.blend(self.plan, planes, estimate * unit, scene, spikes)
            return result.reshape(1, self.noise.unit.size, height, width)

    @torch.no_grad()
    def run(self, pixels: np.ndarray) -> np.ndarray:
        """The result in torch."""
        with TURN:
            return self(torch.from_numpy(pixels)).numpy()


@torch.no_grad()
def to_onnx(graph: PlaneGraph, record: dict[str, Any]) -> bytes:
    """A whole ONNX file, with the record as JSON in its metadata.

    torch's newer exporter takes several times as long, and writes no opset below 18.
    """
    file, free = io.BytesIO(), {2: "y", 3: "x"}
    with TURN, warnings.catch_warnings(action="ignore"):
        # What `torch.from_numpy` leaves in a trace.
        torch.onnx.register_custom_op_symbolic("aten::lift_fresh", lambda _, x: x, OPSET)
        torch.onnx.export(
            graph.eval(),
            (torch.zeros(1, graph.noise.unit.size, *TRACED_SIZE),),
            file,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: free, OUTPUT: free},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(model, {HEADER_KEY: json.dumps(record)})
    return model.SerializeToString()


def run_onnx(file: bytes, pixels: np.ndarray) -> np.ndarray:
    """The result in onnxruntime."""
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return session.run(None, {INPUT: pixels})[0]
