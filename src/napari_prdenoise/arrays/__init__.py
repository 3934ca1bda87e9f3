"""Axes, regions, dtypes, binning and invalid pixels, for any kind of array. No torch."""
