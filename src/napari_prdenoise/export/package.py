"""A bioimage.io package, in format 0.5.3 of its specification."""

import hashlib
import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
import tifffile
import yaml

from napari_prdenoise.export.graph import INPUT, OPSET, OUTPUT
from napari_prdenoise.models.papers import Paper
from napari_prdenoise.models.spec import Footprint

README = """# {name}

Removes the noise from one plane of {channels} channel(s). It takes raw pixels of any size as
float32, with no normalisation, and gives the result in the same units.

**{limit}** On an image with less noise it can erase faint detail, and on one with more it leaves
noise in. For such images, export the model again with one of them as the sample.

| | |
|---|---|
{table}

# Validation

On the test image, which is a part of the sample, the graph agreed with {software} when it was
written. For your own images, look at the input less the result: it should hold nothing but noise.
"""


def _npy(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def _tiff(array: np.ndarray) -> bytes:
    tifffile.imwrite(file := io.BytesIO(), array[0], imagej=True, metadata={"axes": "CYX"})
    return file.getvalue()


def _cover(noisy: np.ndarray, denoised: np.ndarray) -> bytes:
    """The first channel, before and after."""
    both = np.hstack([noisy[0, 0], denoised[0, 0]])
    levels = np.interp(both, np.percentile(both, (0.5, 99.5)), (0, 255))
    return iio.imwrite("<bytes>", levels.astype(np.uint8), extension=".png")


def _axes(channels: int, sizes: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    names = [f"channel{i + 1}" for i in range(channels)]
    space = [{"type": "space", "id": name} | size for name, size in zip("yx", sizes, strict=True)]
    return [{"type": "batch", "size": 1}, {"type": "channel", "channel_names": names}, *space]


def write_package(
    path: Path,
    graph: bytes,
    test: tuple[np.ndarray, np.ndarray],
    footprint: Footprint,
    record: dict[str, Any],
    papers: Sequence[Paper],
) -> None:
    """`test` is a part of the sample and its result, each finite and (1, channel, Y, X)."""
    channels, (grid, halo) = test[0].shape[1], (footprint.grid, footprint.halo)
    name = re.sub(r"[^A-Za-z0-9 _()+-]", "_", f"prdenoise {record['model']}")[:64]
    table = "\n".join(f"| {key} | {value} |" for key, value in record.items() if key != "limit")
    text = README.format(name=name, channels=channels, table=table, **record)
    files = {"weights.onnx": graph, "README.md": text.encode(), "cover.png": _cover(*test)}
    for tensor, array in zip((INPUT, OUTPUT), test, strict=True):
        files |= {f"{tensor}.npy": _npy(array), f"{tensor}.tif": _tiff(array)}

    def entry(file: str) -> dict[str, str]:
        return {"source": file, "sha256": hashlib.sha256(files[file]).hexdigest()}

    def described(tensor: str, sizes: Sequence[dict[str, Any]]) -> dict[str, Any]:
        examples = {"test_tensor": entry(f"{tensor}.npy"), "sample_tensor": entry(f"{tensor}.tif")}
        return {
            "id": tensor,
            "axes": _axes(channels, sizes),
            "data": {"type": "float32"},
        } | examples

    # Programs choose their tiles from these sizes, and the least must be over twice the halo.
    tiles = [{"size": {"min": smallest_tile(footprint), "step": grid}} for _ in "yx"]
    same = [{"size": {"tensor_id": INPUT, "axis_id": axis}, "halo": halo} for axis in "yx"]
    description = {
        "format_version": "0.5.3",
        "type": "model",
        "name": name,
        "description": f"Denoises single planes. {record['limit']}",
        "authors": [{"name": "The napari-prdenoise developers"}],
        "cite": [{"text": paper.reference, "doi": paper.doi} for paper in papers],
        "license": "BSD-3-Clause",
        "documentation": "README.md",
        "covers": ["cover.png"],
        "tags": ["denoising", "2d", "onnx"],
        "inputs": [described(INPUT, tiles)],
        "outputs": [described(OUTPUT, same)],
        "weights": {"onnx": entry("weights.onnx") | {"opset_version": OPSET}},
        "config": {"napari_prdenoise": record},
    }
    files["rdf.yaml"] = yaml.safe_dump(description, sort_keys=False).encode()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as package:
        for file, content in files.items():
            package.writestr(file, content)


def smallest_tile(footprint: Footprint) -> int:
    """The least side that a package admits. Its test image may be longer by steps of the grid."""
    return 2 * footprint.halo + 32
