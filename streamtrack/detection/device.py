"""Opens a network on the device that was asked for, and falls back on another when that fails."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import onnxruntime

from streamtrack.detection.backend import Backend, DeviceRequest
from streamtrack.detection.engine import Engine
from streamtrack.detection.gpu import failures, nvidia, webgpu
from streamtrack.detection.gpu.configuration import Configuration
from streamtrack.detection.model_format import ModelCard
from streamtrack.detection.sessions import COREML, CPU, open_session
from streamtrack.errors import StreamtrackError, option

Result = TypeVar("Result")
SMALLEST_TILE_PX = 256
GPU_BATCH = 4
"""How many frames a GPU works on at once. Each passes the network alone, so no result depends on the backlog."""


class Checks(Protocol):
    """What a GPU must pass before it is used. Each method raises UnusableDeviceError if the engine fails it."""

    def require_agreement(self, engine: Engine) -> None:
        """The engine must give the CPU's answers."""

    def require_speed(self, engine: Engine) -> None:
        """The engine must be faster than the CPU."""


@dataclass(frozen=True)
class _InUse:
    """An engine, and how it was opened. The CPU's has no configuration."""

    engine: Engine
    configuration: Configuration | None
    name: str


def gpu_count() -> int:
    """How many NVIDIA GPUs this process may use: `cuda:0` and up."""
    return nvidia.ask_driver().gpus


class Device:
    """Where one model runs. It starts on the CPU, and any number of threads may use it."""

    def __init__(self, content: bytes, request: DeviceRequest, threads: int | None) -> None:
        self._content = content
        self._request = request
        self._threads = threads
        self._card: ModelCard | None = None
        self.cpu = Engine(open_session(content, [(CPU, {})], threads))
        self._in_use = _InUse(self.cpu, None, "CPU")
        self._switching = threading.Lock()
        self._one_at_a_time = threading.Lock()
        """Once memory has been short, frames that are already in flight take turns."""
        self.batch = 1
        """How many frames are worth detecting at the same time."""
        self.changes: list[str] = []
        """A warning for the user about each change that a failure has forced, such as smaller tiles."""

    @property
    def backend(self) -> Backend:
        """What the model runs on now."""
        return self._in_use.engine.backend

    @property
    def name(self) -> str:
        """The backend for display, with the reason if it is not the best one."""
        return self._in_use.name

    def start(self, card: ModelCard | None, checks: Checks, earlier: Backend | None) -> None:
        """Move to the requested device, or under `auto` to the first GPU that passes the checks.

        `earlier` is the backend that `auto` has chosen before, for example in the run that is being resumed.
        """
        self._card = card
        is_auto = self._request.backend is None
        reasons_absent = []
        reasons_failed = []
        for backend in self._candidates(earlier):
            if backend is Backend.CPU:
                return
            reason_absent = self._why_absent(backend)
            if reason_absent:
                reasons_absent.append(reason_absent)
                continue
            try:
                opened = self._open_checked(backend, checks)
                if is_auto and backend is not earlier:
                    checks.require_speed(opened.engine)
            except Exception as error:  # onnxruntime's errors share no other base
                reasons_failed.append(failures.describe(error))
                continue
            self._in_use = opened
            self.batch = min(GPU_BATCH, self._threads or GPU_BATCH)
            return
        reason = ", and ".join(dict.fromkeys(reasons_failed or reasons_absent))
        if not is_auto:
            raise self._refusal(reason)
        self._in_use = _InUse(self.cpu, None, f"CPU ({reason})")

    def attempt(self, work: Callable[[Engine], Result]) -> tuple[Result, Backend, str]:
        """Return the result of the work, with the backend that gave it and that device's name.

        If a GPU fails, the work is done again on the next best engine.
        """
        while True:
            turn = self._one_at_a_time if self.changes else contextlib.nullcontext()
            try:
                with turn:
                    with self._switching:
                        in_use = self._in_use
                    return work(in_use.engine), in_use.engine.backend, in_use.name
            except StreamtrackError:
                raise
            except Exception as error:
                if in_use.engine is self.cpu:
                    raise
                # Only words are kept, since the error's traceback holds the memory that ran out.
                reason = failures.describe(error)
                is_out_of_memory = failures.is_out_of_memory(error)
            with self._switching:
                if in_use is not self._in_use:  # another thread has seen to it
                    continue
                if not (is_out_of_memory and self._try_smaller_tiles()):
                    self._fall_back_on_cpu(reason)

    def _candidates(self, earlier: Backend | None) -> list[Backend]:
        """The backends to try, in order."""
        if self._request.backend is not None:
            return [self._request.backend]
        if self._request.number is not None:  # only NVIDIA's GPUs have numbers that users can look up
            return [Backend.CUDA]
        usual = [Backend.CUDA, Backend.WEBGPU]
        if earlier in (None, Backend.OTHER_GPU):
            return usual
        return list(dict.fromkeys([earlier, *usual]))

    def _why_absent(self, backend: Backend) -> str | None:
        """Why this computer does not offer the backend, as a clause, or None if it does."""
        if backend is Backend.WEBGPU:
            return webgpu.why_absent(needs_hardware=self._request.backend is None)
        if backend is Backend.COREML:
            is_built_in = COREML in onnxruntime.get_available_providers()
            return None if is_built_in else "this build of onnxruntime lacks it"
        return nvidia.why_absent(self._request.number or 0)

    def _open_checked(self, backend: Backend, checks: Checks) -> _InUse:
        """Open the backend in its fast way, or in its plain way if the fast one fails or answers wrongly."""
        fast = Configuration(backend, self._request.number, self._threads)
        try:
            return self._open(fast, fast.name, checks)
        except Exception as error:
            if backend is Backend.WEBGPU:  # it has only the plain way
                raise
            name = f"{fast.name} (the network alone, in full precision, since otherwise {failures.describe(error)})"
        return self._open(replace(fast, is_plain=True), name, checks)

    def _open(self, configuration: Configuration, name: str, checks: Checks | None) -> _InUse:
        from streamtrack.detection.gpu import opening  # it imports onnx, which a CPU does without

        onnxruntime.set_default_logger_severity(4)  # it would print what it could not load
        engine = opening.open_engine(self._content, self._card, configuration)
        if checks:
            checks.require_agreement(engine)
        return _InUse(engine, configuration, name)

    def _try_smaller_tiles(self) -> bool:
        """Open a new session with tiles of half the width, since the old one keeps the memory that it took."""
        configuration = self._in_use.configuration
        tile_px = self._in_use.engine.tile_px // 2
        if self._card is None or configuration is None or tile_px < SMALLEST_TILE_PX:
            return False
        try:
            self._in_use = self._open(replace(configuration, tile_px=tile_px), self.name, checks=None)
        except Exception:
            return False
        self.batch = 1
        self.changes.append(f"The GPU ran out of memory, so tiles are now at most {tile_px} pixels wide.")
        return True

    def _fall_back_on_cpu(self, reason: str) -> None:
        """Let the CPU take over under `auto`, or raise if the user asked for this GPU."""
        if self._request.backend is not None:
            raise self._refusal(reason)
        self._in_use = _InUse(self.cpu, None, f"CPU ({reason})")
        self.batch = 1
        self.changes.append(f"The CPU has taken over from the GPU, because {reason}.")

    def _refusal(self, reason: str) -> StreamtrackError:
        return StreamtrackError(
            f"{self._request.backend} was asked for, but {reason}. "
            f"Use {option('--device', 'cpu')} or {option('--device', 'auto')}."
        )
