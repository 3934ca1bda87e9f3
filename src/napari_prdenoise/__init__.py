"""Denoise microscopy images and photographs. Importing this loads neither torch nor Qt."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_prdenoise.api import check, denoise, estimate_noise, finetune, measure, read_images
    from napari_prdenoise.models.model import Model, load_model

__all__ = [
    "Model",
    "check",
    "denoise",
    "estimate_noise",
    "finetune",
    "load_model",
    "measure",
    "read_images",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "models.model" if name in ("Model", "load_model") else "api"
    return getattr(import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return __all__
