"""Opens a network on the device that was asked for, and knows which one really runs it."""

import contextlib
import ctypes
import io
import sys

import onnxruntime
import psutil

from streamtrack.errors import StreamtrackError

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
INSTALL_CUDA = 'NVIDIA\'s libraries did not load (install them with: pip install ".[gpu]" in the checkout)'


def cuda_obstacle() -> str:
    """Why CUDA is not worth trying, or "". Asking onnxruntime instead would make it print and carry on."""
    if CUDA not in onnxruntime.get_available_providers():
        return "this build of onnxruntime has no CUDA support"
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    return "the NVIDIA driver finds no GPU" if driver.cuInit(0) else ""


def open_session(model: bytes, device: str) -> tuple[onnxruntime.InferenceSession, str]:
    """The session, and words for its device that begin with CUDA or CPU."""
    if device not in ("auto", "cpu", "cuda"):
        raise StreamtrackError(f"There is no device {device!r}. Choose auto, cpu or cuda.")
    on_cpu = _session(model, CPU)  # first, so that a broken file is never blamed on the GPU
    if device == "cpu":
        return on_cpu, "CPU"
    obstacle = cuda_obstacle()
    if not obstacle:
        # onnxruntime prints what it could not load, and then succeeds on the CPU.
        with contextlib.redirect_stdout(io.StringIO()):
            onnxruntime.set_default_logger_severity(4)
            onnxruntime.preload_dlls()
            session = _session(model, CUDA)
        if session.get_providers()[0] == CUDA:
            return session, "CUDA"
        obstacle = INSTALL_CUDA
    if device == "cuda":
        raise StreamtrackError(f"CUDA was asked for, but {obstacle}. Use --device cpu or --device auto.")
    return on_cpu, f"CPU ({obstacle})"


def _session(model: bytes, provider: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.use_deterministic_compute = True
    # Half the machine stays free for the camera's software, and idle threads sleep.
    cores = psutil.cpu_count() or 1
    options.intra_op_num_threads = min(cores, max(2, cores // 2), 8)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A timed search for the fastest convolution could pick differently in a replay.
    choices = {"cudnn_conv_algo_search": "HEURISTIC"} if provider == CUDA else {}
    session = onnxruntime.InferenceSession(model, options, providers=[(provider, choices)])
    session.disable_fallback()
    return session
