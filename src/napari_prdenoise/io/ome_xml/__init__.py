"""OME-XML, which describes the images in an OME-TIFF and in an OME-Zarr store."""

DTYPES = "bBhHiIfd"
STEPS = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}
# OME has to give every axis a meaning. A line of the description tells which were made up.
GIVEN_AXES = "The source's axes are "
