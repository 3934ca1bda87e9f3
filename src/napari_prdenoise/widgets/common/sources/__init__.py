"""What a job is told of a layer: its pixels, and the axes and calibration that napari drops."""
