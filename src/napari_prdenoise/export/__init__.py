"""Writes a model for other programs, as an ONNX graph or as a bioimage.io package."""
