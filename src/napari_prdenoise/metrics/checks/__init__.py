"""Judges any denoiser's result against the noise in its source. `job.py` runs the checks."""
