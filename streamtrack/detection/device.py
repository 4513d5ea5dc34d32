"""Opens a network on the device that was asked for, checks its answers, and gives way when it fails."""

import contextlib
import ctypes
import re
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import onnxruntime

from streamtrack.detection.contract import ModelCard
from streamtrack.detection.engine import Engine
from streamtrack.detection.sessions import COREML, CPU, CUDA, Unusable, open_session
from streamtrack.errors import StreamtrackError

Result = TypeVar("Result")
NAMES = {"cpu": "CPU", "auto": "CUDA", "cuda": "CUDA", "tensorrt": "TensorRT", "coreml": "CoreML"}
GPU_TILE_PX, LEAST_TILE_PX = 4096, 256
GPU_BATCH = 4
"""Frames in flight, each in a thread. Each passes the network alone, so no result depends on the backlog."""
OUT_OF_MEMORY = re.compile(
    r"Failed to allocate memory|is smaller than requested bytes|out of memory|_ALLOC(ATION)?_FAILED", re.IGNORECASE
)
"""As onnxruntime's arena, CUDA, cuBLAS and cuDNN say it."""
NVIDIA_FAILURE = re.compile(r"\b(CU[A-Z_]+|NCCL) (failure|error) .*?(?= ; GPU=|$)")
LONGEST_CAUSE = 300
REMEDIES = {
    "driver version is insufficient": "CUDA 13 needs NVIDIA's driver 580 or later",
    "no kernel image": "the card must be of the Turing generation or later",
}


def gpu_count() -> int:
    """How many NVIDIA GPUs the driver offers to this process: `cuda:0` and up."""
    return _ask_driver()[0]


def cuda_obstacle() -> str:
    """Why CUDA is not worth trying, or "". Asking onnxruntime instead would make it print and carry on."""
    return _ask_driver()[1]


class Device:
    """One model's engine, which any number of threads may use. It starts as the CPU's."""

    def __init__(self, content: bytes, wanted: str, threads: int | None) -> None:
        if not re.fullmatch(r"cpu|coreml|(auto|cuda|tensorrt)(:[0-9]{1,3})?", wanted):
            raise StreamtrackError(
                f"There is no device {wanted!r}. Choose auto, cpu, cuda, tensorrt or coreml, or a GPU as in cuda:1."
            )
        self._content, self._threads, self._lock = content, threads, threading.Lock()
        self._turn = threading.Lock()
        """Once memory has been short, frames that are already in flight take turns."""
        self._kind, _, number = wanted.partition(":")
        self._number = int(number or 0)
        self.cpu = self._engine = Engine(open_session(content, [(CPU, {})], threads))
        self.name, self.batch = "CPU", 1
        self.changes: list[str] = []
        """What was forced after the start, in words for the user."""
        self._reopen: Callable[[int], Engine] | None = None

    def start(self, card: ModelCard | None, flaw_of: Callable[[Engine], str]) -> None:
        """Moves to the wanted device if `flaw_of` finds no fault with it: in its fast way, or else its plain one."""
        if self._kind == "cpu":
            return
        obstacle, remark = self._obstacle(), ""
        for plain in () if obstacle else (False, True):
            try:
                engine = self._open(card, plain, remark, GPU_TILE_PX)
                obstacle = flaw_of(engine)
            except Exception as error:  # onnxruntime's errors share no other base
                obstacle = _words(error)
            if not obstacle:
                self._engine, self.name = engine, engine.name
                self.batch = min(GPU_BATCH, self._threads or GPU_BATCH)
                self._reopen = partial(self._open, card, plain, remark) if card else None
                return
            remark = f" (the network alone, in full precision, since otherwise {obstacle})"
        if self._kind != "auto":
            raise self._refusal(obstacle)
        self.name = f"CPU ({obstacle})"

    def attempt(self, work: Callable[[Engine], Result]) -> tuple[Result, str]:
        """The result, and the name of what gave it. If a GPU fails, the work is done again on the next best engine."""
        while True:
            try:
                with self._turn if self.changes else contextlib.nullcontext():
                    with self._lock:
                        engine, name = self._engine, self.name
                    return work(engine), name
            except StreamtrackError:
                raise
            except Exception as error:
                if engine is self.cpu:
                    raise
                obstacle, full = _words(error), bool(OUT_OF_MEMORY.search(str(error)))
            with self._lock:
                if engine is self._engine:  # or else another thread has seen to it
                    self._give_way(obstacle, full)

    def _give_way(self, obstacle: str, full: bool) -> None:
        tile_px = self._engine.tile_px // 2
        if full and self._reopen and tile_px >= LEAST_TILE_PX:
            with contextlib.suppress(Exception):  # a new session, since the old one keeps the memory that it took
                self._engine, self.batch = self._reopen(tile_px), 1
                self.changes.append(f"The GPU ran out of memory, so tiles are now at most {tile_px} pixels wide.")
                return
        if self._kind != "auto":
            raise self._refusal(obstacle)
        self._engine, self.name, self.batch = self.cpu, f"CPU ({obstacle})", 1
        self.changes.append(f"The CPU has taken over from the GPU, because {obstacle}.")

    def _obstacle(self) -> str:
        if self._kind == "coreml":
            return "" if COREML in onnxruntime.get_available_providers() else "this build of onnxruntime lacks it"
        return cuda_obstacle() or f"there is no GPU {self._number}, counting from 0" * (
            self._number >= max(gpu_count(), 1)
        )

    def _open(self, card: ModelCard | None, plain: bool, remark: str, tile_px: int) -> Engine:
        from streamtrack.detection import gpu  # it imports onnx, which a CPU does without

        onnxruntime.set_default_logger_severity(4)  # it would print what it could not load
        choice = gpu.Choice(NAMES[self._kind], self._number, plain, tile_px, self._threads)
        return gpu.open_engine(self._content, card, choice, remark)

    def _refusal(self, obstacle: str) -> StreamtrackError:
        return StreamtrackError(
            f"{NAMES[self._kind]} was asked for, but {obstacle}. Use --device cpu or --device auto."
        )


def _words(error: Exception) -> str:
    if isinstance(error, Unusable):
        return str(error)
    if OUT_OF_MEMORY.search(str(error)):
        return "the GPU ran out of memory"
    cause = _cause(str(error))
    remedy = next((f" ({remedy})" for sign, remedy in REMEDIES.items() if sign in cause), "")
    return f"the GPU failed: {cause}{remedy}"


def _cause(message: str) -> str:
    """The part of onnxruntime's message that says what went wrong. C++ paths come before it, and details after."""
    line = " ".join(message.split())
    if failure := NVIDIA_FAILURE.search(line):
        return failure[0][:LONGEST_CAUSE]
    return line if len(line) <= LONGEST_CAUSE else f"...{line[-LONGEST_CAUSE:]}"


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
