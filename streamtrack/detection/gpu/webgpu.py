"""Runs a network on a GPU of any make, through onnxruntime's WebGPU plug-in."""

import functools
import importlib
import threading
from typing import Any

import onnxruntime

from streamtrack.columns import Array
from streamtrack.detection.backend import Backend
from streamtrack.detection.engine import Engine
from streamtrack.detection.sessions import WEBGPU, UnusableDeviceError, session_options

_ADAPTER_LOCK = threading.Lock()
"""All sessions of a process share one adapter and its queue of commands, so they take turns."""


class WebGpuEngine(Engine):
    """Runs the network on the GPU in full precision, and the steps before and after it on the CPU."""

    def __init__(self, model: bytes, adapter: int | None, threads: int | None, tile_px: int) -> None:
        """Without the number of an `adapter`, WebGPU takes the most powerful one."""
        options = session_options(threads)
        choice = {} if adapter is None else {"adapterIndex": str(adapter)}
        options.add_provider_for_devices(_devices()[:1], choice)
        with _ADAPTER_LOCK:
            session = onnxruntime.InferenceSession(model, options, enable_fallback=False)
        session.disable_fallback()
        if WEBGPU not in session.get_providers():
            raise UnusableDeviceError("WebGPU did not load")
        super().__init__(session, Backend.WEBGPU, tile_px)

    def infer(self, inputs: dict[str, Array], outputs: list[str] | None = None) -> Array:
        with _ADAPTER_LOCK:
            return super().infer(inputs, outputs)


def why_absent(needs_hardware: bool) -> str | None:
    """Why WebGPU is not worth trying, as a clause, or None if it is.

    A software adapter, which computes on the CPU, is of use only in tests.
    """
    try:
        with _ADAPTER_LOCK:
            devices = _devices()
    except ImportError:
        return "the package onnxruntime-ep-webgpu is not installed"
    except Exception:  # onnxruntime's errors share no other base
        return "the WebGPU plug-in did not load (it needs onnxruntime 1.24.4 or later)"
    if needs_hardware:
        devices = [device for device in devices if device.device.type == onnxruntime.OrtHardwareDeviceType.GPU]
    return None if devices else "WebGPU finds no GPU"


@functools.cache
def _devices() -> list[Any]:
    """Register the plug-in, which a process may do only once, and list the devices that it offers."""
    plugin = importlib.import_module("onnxruntime_ep_webgpu")  # some platforms have no wheel of it
    onnxruntime.set_default_logger_severity(4)  # it would remark on every device that it cannot read
    onnxruntime.register_execution_provider_library("streamtrack-webgpu", plugin.get_library_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == WEBGPU]
