"""Opens a network on the device that was asked for, and knows which one really runs it."""

import contextlib
import ctypes
import io
import re
import sys

import onnxruntime
import psutil

from streamtrack.errors import StreamtrackError

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
INSTALL_CUDA = 'NVIDIA\'s libraries did not load (install them with: pip install ".[gpu]" in the checkout)'


def gpu_count() -> int:
    """How many NVIDIA GPUs the driver offers to this process: `cuda:0` and up."""
    return _ask_driver()[0]


def cuda_obstacle() -> str:
    """Why CUDA is not worth trying, or "". Asking onnxruntime instead would make it print and carry on."""
    return _ask_driver()[1]


def _ask_driver() -> tuple[int, str]:
    if CUDA not in onnxruntime.get_available_providers():
        return 0, "this build of onnxruntime has no CUDA support"
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0, "no NVIDIA driver is installed"
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return 0, "the NVIDIA driver finds no GPU"
    return count.value, ""


def open_session(model: bytes, device: str, threads: int | None) -> tuple[onnxruntime.InferenceSession, str]:
    """The session, and words for its device that begin with CUDA or CPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise StreamtrackError(f"There is no device {device!r}. Choose auto, cpu, cuda or cuda:N.")
    on_cpu = _session(model, CPU, threads)  # first, so that a broken file is never blamed on the GPU
    if device == "cpu":
        return on_cpu, "CPU"
    obstacle = cuda_obstacle()
    if not obstacle:
        # onnxruntime prints what it could not load, and then succeeds on the CPU.
        with contextlib.redirect_stdout(io.StringIO()):
            onnxruntime.set_default_logger_severity(4)
            onnxruntime.preload_dlls()
            session = _session(model, CUDA, threads, int(device.partition(":")[2] or 0))
        if session.get_providers()[0] == CUDA:
            return session, "CUDA"
        obstacle = INSTALL_CUDA
    if device != "auto":
        raise StreamtrackError(f"CUDA was asked for, but {obstacle}. Use --device cpu or --device auto.")
    return on_cpu, f"CPU ({obstacle})"


def _session(model: bytes, provider: str, threads: int | None, number: int = 0) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.use_deterministic_compute = True
    # Half the machine stays free for the camera's software, and idle threads sleep.
    cores = psutil.cpu_count() or 1
    options.intra_op_num_threads = threads or min(cores, max(2, cores // 2), 8)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A timed search for the fastest convolution could pick differently in a replay.
    choices = {"cudnn_conv_algo_search": "HEURISTIC", "device_id": number} if provider == CUDA else {}
    session = onnxruntime.InferenceSession(model, options, providers=[(provider, choices)])
    session.disable_fallback()
    return session
