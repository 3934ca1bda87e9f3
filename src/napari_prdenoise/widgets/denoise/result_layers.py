"""Turns a finished job's result into layers."""

from dataclasses import replace

import napari
from napari.layers import Image

from napari_prdenoise.settings import Settings
from napari_prdenoise.widgets.common.layers import (
    HEADER_KEY,
    MAP_KEY,
    RECORD_KEY,
    add_result,
    derive,
)
from napari_prdenoise.widgets.denoise.jobs import LayerResult
from napari_prdenoise.workflows.save import map_header


def _map_layer(outcome: LayerResult, result: Image) -> Image:
    """Hidden at first, so that it does not cover the result."""
    header = map_header(replace(outcome.header, provenance=outcome.record))
    metadata = {RECORD_KEY: header.provenance, HEADER_KEY: header, MAP_KEY: str(result.unique_id)}
    errors = outcome.errors
    if result.rgb:  # napari shows float colours from 0 to 1, so this is their RMS, in gray.
        errors = [(level[..., :3] ** 2).mean(-1) ** 0.5 for level in errors]
        del metadata[HEADER_KEY]
        metadata[RECORD_KEY] = header.provenance | {"axes": outcome.record["axes"][:-1]}
    layer = derive(
        result,
        errors,
        name=f"{result.name} uncertainty",
        metadata=result.metadata | {HEADER_KEY: None} | metadata,
        rgb=False,
        visible=False,
        colormap="inferno",
        contrast_limits=(0, outcome.error_limit),
        gamma=1,
        blending="translucent",
    )
    layer.colorbar.visible = True
    return layer


def add_layers(viewer: napari.Viewer, outcome: LayerResult, source: Image) -> Image:
    """Add a result in its source's place, and any uncertainty map on top. Gives the result."""
    record = outcome.record | {"source_id": str(source.unique_id)}
    metadata = source.metadata | {RECORD_KEY: record, HEADER_KEY: outcome.header}
    by = "" if record["model"] == Settings.model else f" ({record['model']})"
    result = derive(source, outcome.levels, name=f"{source.name} denoised{by}", metadata=metadata)
    add_result(viewer, result, source)
    if outcome.errors:
        viewer.layers.append(_map_layer(outcome, result))
        viewer.layers.selection.active = result
    return result
