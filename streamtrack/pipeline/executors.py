"""Where tasks run: in threads of this process, in further processes once they would pay, or on a cluster."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Protocol

import psutil

from streamtrack.detection.backend import DeviceRequest
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.device import gpu_count
from streamtrack.detection.model import Model
from streamtrack.frames import MAX_POSITIONS
from streamtrack.pipeline.processes import ProcessExecutor
from streamtrack.pipeline.results import Result
from streamtrack.pipeline.tasks import Task, advance
from streamtrack.pipeline.threads import DaemonThreadPool
from streamtrack.pipeline.worker import Worker, WorkerSetup

REVIEW_S = 1.0
WORTH_S = 10.0
"""Processes take a second or two to start, so their number changes only if so much work is waiting for each."""
PROCESS_BYTES = 400 * 2**20
BYTES_PER_PIXEL = 20
"""These two give a generous guess at a process's memory. Together the processes take at most half of what is free."""
PROCESSES_PER_GPU = 4
LEAST_THREADS = 3
"""On two cores, threads were measured to be as quick as processes."""


class TaskExecutor(Protocol):
    """One worker, as the scheduler sees it."""

    name: str
    capacity: int
    """How many tasks it is given at a time."""
    is_remote: bool
    """Whether it is another process."""
    loss: str | None
    """Why it is gone, once it is."""

    def submit(self, task: Task, on_result: Callable[[Result], None]) -> Future[list[Result]]:
        """Start a task. Each result is either given to `on_result` at once, or is in the future's list."""
        ...

    def close(self) -> None:
        """Give up its tasks, and free what it holds."""
        ...


@dataclass(frozen=True)
class Backlog:
    """The work that is waiting."""

    seconds: float
    positions: int
    frame_pixels: int
    """Of the largest frame, in all its channels."""


class WorkerPool(Protocol):
    """The workers of one session."""

    def executors(self, backlog: Callable[[], Backlog]) -> Sequence[TaskExecutor]:
        """List the workers that take tasks now. One that is no longer listed finishes its tasks, unless it is lost."""
        ...


class ThreadExecutor:
    """Runs tasks in threads of this process, and hands over each result as soon as it is there."""

    is_remote = False
    loss: str | None = None

    def __init__(self, setup: WorkerSetup, model: Model | BoxModel) -> None:
        self.name = "in this process"
        self.worker = Worker(setup, model, self.name, MAX_POSITIONS)
        self.capacity = self.worker.tasks_at_once + 1
        self._threads = DaemonThreadPool(self.worker.tasks_at_once, "track")

    def submit(self, task: Task, on_result: Callable[[Result], None]) -> Future[list[Result]]:
        """Start a task, whose results all go to `on_result`."""

        def run() -> list[Result]:
            for result in advance(task, self.worker):
                on_result(result)
            return []

        return self._threads.submit(run)

    def close(self) -> None:
        """Wait for the frames that are under way, and end the threads."""
        for pool in (self._threads, *self.worker.thread_pools()):
            pool.shutdown()


class LocalPool:
    """This computer. Linking holds the GIL, so a large backlog of several positions moves from threads to processes."""

    def __init__(self, setup: WorkerSetup, model: Model | BoxModel, threads: ThreadExecutor) -> None:
        job = setup.job
        self._setup = replace(setup, backend=model.device.backend)
        self._threads = threads
        self._processes: list[ProcessExecutor] = []
        self._reviewed_s = time.monotonic()
        self._gpus = 0
        if model.device.backend.is_gpu:
            may_choose = model.device.backend.is_nvidia and DeviceRequest.parse(job.device).number is None
            self._gpus = max(1, gpu_count()) if may_choose else 1
        has_cores = setup.threads >= LEAST_THREADS or self._gpus > 1
        # A user's own detector need not be picklable.
        self._may_spread = has_cores and not job.is_pushed and job.detector is None

    def executors(self, backlog: Callable[[], Backlog]) -> Sequence[TaskExecutor]:
        """The threads, or else the processes. A process that has died is replaced."""
        if self._may_spread and time.monotonic() - self._reviewed_s > REVIEW_S:
            self._reviewed_s = time.monotonic()
            self._resize(backlog())
        for number, process in enumerate(self._processes):
            if process.loss:
                self._processes[number] = ProcessExecutor(process.setup)
        return self._processes or [self._threads]

    def _resize(self, backlog: Backlog) -> None:
        """Change the number of processes, but only by a factor of two or more."""
        count = max(1, len(self._processes))
        process_bytes = PROCESS_BYTES + BYTES_PER_PIXEL * backlog.frame_pixels
        fitting = (psutil.virtual_memory().available // process_bytes + count) // 2
        gpu_limit = PROCESSES_PER_GPU * self._gpus or math.inf
        wanted = max(1, int(min(self._setup.threads, backlog.positions, fitting, gpu_limit)))
        # With fewer processes, a network on the CPU gets more threads.
        network_on_cpu = self._setup.job.cells_from is None and not self._gpus
        is_worth_changing = wanted >= 2 * count or (network_on_cpu and wanted <= count // 2)
        if is_worth_changing and backlog.seconds > WORTH_S * min(count, wanted):
            self._processes = [ProcessExecutor(self._setup_of(number, wanted)) for number in range(wanted)]

    def _setup_of(self, number: int, count: int) -> WorkerSetup:
        """The processes share the threads evenly, and take the GPUs in turn."""
        job = self._setup.job
        if self._gpus > 1:
            job = replace(job, device=f"{job.device}:{number % self._gpus}")
        threads = len(range(number, self._setup.threads, count))
        return replace(self._setup, job=job, threads=threads)
