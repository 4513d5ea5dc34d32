"""onnxruntime sessions that run where they were asked to, and take nothing from a model file but its graph."""

import os
from collections.abc import Sequence
from typing import Any

import onnxruntime
import psutil

from streamtrack.errors import StreamtrackError

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
WEBGPU = "WebGpuExecutionProvider"
COREML = "CoreMLExecutionProvider"
Providers = Sequence[tuple[str, dict[str, Any]]]
NOT_LOADED = {
    CUDA: 'NVIDIA\'s libraries did not load (install them with: pip install ".[gpu]" in the checkout)',
    TENSORRT: "TensorRT's libraries did not load (see docs/gpu.md)",
    COREML: "Core ML did not load",
}


class UnusableDeviceError(Exception):
    """A device cannot be used. The message says why, as a clause."""


def open_session(model: bytes, providers: Providers, threads: int | None) -> onnxruntime.InferenceSession:
    """Open a model on these providers. Raises UnusableDeviceError if one of them does not load."""
    session = onnxruntime.InferenceSession(model, session_options(threads), providers=providers, enable_fallback=False)
    session.disable_fallback()
    # If a provider's libraries are missing, onnxruntime silently opens the session on the CPU.
    for provider, _ in reversed(providers):
        if provider not in session.get_providers():
            raise UnusableDeviceError(NOT_LOADED[provider])
    return session


def session_options(threads: int | None) -> onnxruntime.SessionOptions:
    """The options of every session. Without a count of `threads`, it takes about half of the cores."""
    if os.environ.get("ORT_LOAD_CONFIG_FROM_MODEL") == "1":
        raise StreamtrackError("ORT_LOAD_CONFIG_FROM_MODEL would let a model file set onnxruntime's options. Unset it.")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.use_deterministic_compute = True
    options.enable_mem_pattern = False  # its one block for each input size would double the memory, and gains no time
    # Half the machine stays free for the camera's software, and idle threads sleep.
    cores = psutil.cpu_count() or 1
    options.intra_op_num_threads = threads or min(cores, max(2, cores // 2), 8)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Weights may name another file as their source, which is then sought in this folder.
    # Giving a file as the folder makes every such search fail.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", __file__)
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return options
