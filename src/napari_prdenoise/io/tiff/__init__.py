"""TIFF files: ImageJ, OME and plain."""
