"""What `Model.export` does."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_prdenoise.arrays import ImageArray
from napari_prdenoise.export.job import check_destination, export_model
from napari_prdenoise.jobs import drain
from napari_prdenoise.settings import Settings

if TYPE_CHECKING:
    from napari_prdenoise.models.model import Model


def export(model: "Model", path: Path, sample: Any, axes: str | None, overwrite: bool) -> None:
    """`Model.export` documents the arguments."""
    check_destination(path, [], overwrite)
    job = export_model(path, ImageArray.of(sample, axes), Settings(model, axes), overwrite)
    if warning := drain(job):
        warnings.warn(warning, stacklevel=3)
