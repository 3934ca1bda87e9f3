"""Image files: their pixels, axes and calibration."""
