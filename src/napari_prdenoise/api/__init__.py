"""The public functions. Those that need torch import it when they are called."""

from napari_prdenoise.api.denoising import denoise
from napari_prdenoise.api.measuring import check, estimate_noise, measure
from napari_prdenoise.api.reading import read_images
from napari_prdenoise.api.tuning import finetune

__all__ = ["check", "denoise", "estimate_noise", "finetune", "measure", "read_images"]
