"""Image files, with their pixels, axes and calibration; tables; atomic writes."""
