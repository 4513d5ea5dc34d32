"""Finds NVIDIA's GPUs, and gives onnxruntime's options for CUDA and TensorRT."""

import contextlib
import ctypes
import functools
import io
import sys
from dataclasses import dataclass
from typing import Any

import onnxruntime

from streamtrack.detection.model_format import ModelCard
from streamtrack.detection.sessions import CUDA, Providers


@dataclass(frozen=True)
class Driver:
    """What NVIDIA's driver offers to this process."""

    gpus: int
    why_none: str | None = None


@dataclass(frozen=True)
class Cuda:
    """How onnxruntime reaches one GPU."""

    providers: Providers
    memory: str
    """onnxruntime's name for the kind of memory in which results stay."""
    number: int


def ask_driver() -> Driver:
    """Count the GPUs. Asking onnxruntime instead would make it print a warning and carry on without them."""
    if CUDA not in onnxruntime.get_available_providers():
        return Driver(0, "this build of onnxruntime has no CUDA support")
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Driver(0, "no NVIDIA driver is installed")
    count = ctypes.c_int()
    if library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return Driver(0, "the NVIDIA driver finds no GPU")
    return Driver(count.value)


def why_absent(number: int = 0) -> str | None:
    """Why CUDA is not worth trying on this GPU, as a clause, or None if it is."""
    driver = ask_driver()
    if number < driver.gpus:
        return None
    return driver.why_none or f"there is no GPU {number}, counting from 0"


@functools.cache
def load_cuda(number: int) -> Cuda:
    """Load NVIDIA's libraries, for the GPU of this number."""
    with contextlib.redirect_stdout(io.StringIO()):  # it prints what it could not load
        onnxruntime.preload_dlls()
    # A timed search for the fastest convolution could pick differently in a replay, and takes much memory.
    options = {"device_id": number, "cudnn_conv_algo_search": "HEURISTIC", "cudnn_conv_use_max_workspace": "0"}
    return Cuda([(CUDA, options)], "cuda", number)


def tensorrt_profile(card: ModelCard, tile_px: int) -> dict[str, Any]:
    """The range of input sizes to compile for. Without it, TensorRT would stop the run at each new size."""
    multiple = card.multiple_px
    sides = {
        "min": multiple,
        "opt": max(1, tile_px // 2 // multiple) * multiple,
        "max": (tile_px // multiple + 2 * (card.context_px // multiple) + 3) * multiple,
    }
    return {f"trt_profile_{name}_shapes": f"image:1x1x{side}x{side}" for name, side in sides.items()}
