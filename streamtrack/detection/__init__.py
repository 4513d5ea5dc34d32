"""Finds cells in a frame with an ONNX network."""
