"""Runs networks on GPUs: through CUDA, TensorRT, WebGPU or Core ML."""
