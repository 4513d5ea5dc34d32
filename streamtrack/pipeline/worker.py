"""What a process keeps from one task to the next: its model, its threads, and caches. No result depends on them."""

import contextlib
import threading
import time
import weakref
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from streamtrack.detection.backend import Backend
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.loading import load_model
from streamtrack.detection.model import Model
from streamtrack.errors import StreamtrackError, naming_flags
from streamtrack.pipeline.cores import ThreadBudget, libraries_limited
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.reading import Bookmark, Inputs, NewFrame, SourceEnd, TaskInput, read_position
from streamtrack.pipeline.results import Checkpoint, Result, StartOver
from streamtrack.pipeline.stages import FrameInWork, PositionTracker
from streamtrack.pipeline.threads import DaemonThreadPool, call_into, run_ahead
from streamtrack.runs.metadata import Software
from streamtrack.sources.finding import PositionCache, PositionNotSeen
from streamtrack.sources.protocol import Description, Waiting

FRAMES_AHEAD = 2
"""How far reading runs ahead of detecting, and detecting ahead of linking."""
RETRY_S = 0.01
CACHED_POSITIONS = 64
"""A worker in another process keeps the trackers and the open sources of so many positions."""
SAME_PATH = "Every worker must see the source and the model under the same absolute path as this computer."
Cached = TypeVar("Cached")


@dataclass(frozen=True, eq=False)
class WorkerSetup:
    """What is the same for all of a worker's tasks."""

    job: Job
    threads: int
    software: Software
    detector_values: bytes | None
    """The fingerprint of the values that a user's own detector holds."""
    names_flags: bool
    """Whether messages are worded for the command line."""
    backend: Backend | None = None
    """The kind of device that `auto` keeps to if it can, since it has tracked the run so far."""
    paths: tuple[Path, ...] = ()
    """Those that a worker in another process must see."""

    def for_another_process(self) -> "WorkerSetup":
        """A copy for a worker that may have another working folder, or be on another computer."""
        job = self.job.for_another_process()
        needed: list[object] = [job.model]
        if self.job.workers_can_read:
            needed += [job.source, job.labels, job.detections]
        paths = tuple(path for path in needed if isinstance(path, Path) and path.exists())
        return replace(self, job=job, paths=paths)


def open_model(job: Job, threads: int, backend: Backend | None = None) -> Model | BoxModel:
    """Open a job's model for so many threads. If the user gives the cells, only its link weights are used."""
    finds_cells = job.cells_from is None
    budget = ThreadBudget.of(threads, network_on_cpu=finds_cells)
    return load_model(job.model, job.device if finds_cells else "cpu", budget.network_threads, earlier=backend)


class Worker:
    """Lends tasks a model and threads. Several tasks may use it at once."""

    def __init__(self, setup: WorkerSetup, model: Model | BoxModel, name: str, cached_positions: int) -> None:
        self._setup = setup
        self._model = model
        self._name = name
        self._trackers = _Cache[PositionTracker](cached_positions)
        self._readings = _Cache[Inputs](cached_positions)
        self._sources: PositionCache | None = None
        finds_cells = setup.job.cells_from is None
        budget = ThreadBudget.of(setup.threads, network_on_cpu=finds_cells and not model.device.backend.is_gpu)
        frames_on_gpu = model.batch if finds_cells else 1
        is_serial = budget.stage_threads == 1
        self.busy = threading.Semaphore(budget.stage_threads)
        """A stage holds it while it computes, so that no more cores are busy than allowed."""
        self.tasks_at_once = 1 if is_serial else frames_on_gpu + 1
        self._frames_ahead = 0 if is_serial else max(FRAMES_AHEAD, frames_on_gpu)
        self._reading_thread = DaemonThreadPool(1, "read")
        # A user's detector need not be thread-safe, so one thread detects for all tasks.
        self._detecting_thread = DaemonThreadPool(1, "detect")
        self._gpu_threads = DaemonThreadPool(frames_on_gpu, "gpu") if frames_on_gpu > 1 else None

    def thread_pools(self) -> list[DaemonThreadPool]:
        """Its threads, which the owner has to shut down."""
        return [pool for pool in (self._detecting_thread, self._gpu_threads, self._reading_thread) if pool]

    def take_tracker(self, position: str, checkpoint: Checkpoint | None) -> PositionTracker:
        """A tracker that stands at the checkpoint: the one from the position's last task here, or a new one."""
        cached = self._trackers.take(position, checkpoint.next_frame) if checkpoint else None
        setup = self._setup
        return cached or PositionTracker(
            position, checkpoint, setup.job, self._model, setup.software, setup.detector_values
        )

    def keep_tracker(self, position: str, tracker: PositionTracker) -> None:
        """Keep a tracker for the position's next task, which saves restoring it."""
        if tracker.checkpoint and not tracker.has_ended:
            self._trackers.keep(position, tracker.checkpoint.next_frame, tracker)

    def read(self, position: str, bookmark: Bookmark, most_frames: int) -> Iterator[TaskInput]:
        """Read up to so many frames of a finished source, ahead of their use."""
        return run_ahead(self._read(position, bookmark, most_frames), self._reading_thread, self._frames_ahead)

    def detect(
        self, position: PositionTracker, frames: Iterable[TaskInput]
    ) -> Generator[FrameInWork | SourceEnd | Result, None, None]:
        """Detect the cells of each frame, ahead of their use. On a GPU, several frames are under way at once."""

        def start(item: TaskInput) -> Future[FrameInWork | SourceEnd | Result]:
            with self.busy:
                finish = position.begin_detection(item)
                if self._gpu_threads:
                    return self._gpu_threads.submit(finish)
                finished = Future[FrameInWork | SourceEnd | Result]()
                call_into(finished, finish)
                return finished

        with contextlib.closing(run_ahead(map(start, frames), self._detecting_thread, self._frames_ahead)) as started:
            for future in started:
                yield future.result()

    def _read(self, position: str, bookmark: Bookmark, most_frames: int) -> Iterator[TaskInput]:
        reading = self._readings.take(position, bookmark.start) or self._open_source(position, bookmark)
        frames_left = most_frames
        while True:
            with self.busy:
                try:
                    item = next(reading)
                except PositionNotSeen as error:
                    raise StreamtrackError(f"On the worker {self._name}: {error} {SAME_PATH}") from None
            if isinstance(item, Waiting):
                time.sleep(RETRY_S)
            elif isinstance(item, NewFrame):
                frames_left -= 1
                if not frames_left:
                    self._readings.keep(position, item.frame.index + 1, reading)
                yield replace(item, ready_s=None)
                if not frames_left:
                    return
            elif not isinstance(item, Description):
                yield item
                if isinstance(item, SourceEnd | StartOver):
                    return

    def _open_source(self, position: str, bookmark: Bookmark) -> Inputs:
        job = self._setup.job
        self._sources = self._sources or PositionCache(job.acquisition(None))
        return read_position(job, position, self._sources.source(position), bookmark, None)


def open_worker(setup: WorkerSetup, name: str) -> Worker:
    """Make the worker of a process other than the session's, once it is sure to have the same files."""
    for path in setup.paths:
        if not path.exists():
            raise StreamtrackError(f"The worker {name} cannot see {path}. {SAME_PATH}")
    job = setup.job
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(naming_flags(setup.names_flags))
        cleanup.enter_context(libraries_limited(setup.threads if job.detector else 1))
        try:
            model = open_model(job, setup.threads, setup.backend)
        except StreamtrackError as error:
            raise StreamtrackError(f"On the worker {name}: {error}") from None
        if setup.software.model_sha256 not in (None, model.file.sha256):
            raise StreamtrackError(f"The worker {name} has another {model.file.name}. Give all the same model.")
        worker = Worker(setup, model, name, CACHED_POSITIONS)
        for pool in worker.thread_pools():
            cleanup.callback(pool.shutdown, wait=False)
        weakref.finalize(worker, cleanup.pop_all().close)  # Dask drops it when the session's client has gone
    return worker


class _Cache(Generic[Cached]):
    """Holds one thing for each position, which is of use only at one frame. When it is full, the oldest goes."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: dict[str, tuple[int, Cached]] = {}
        self._lock = threading.Lock()

    def keep(self, position: str, next_frame: int, thing: Cached) -> None:
        with self._lock:
            self._entries[position] = next_frame, thing
            if len(self._entries) > self._size:
                del self._entries[next(iter(self._entries))]

    def take(self, position: str, next_frame: int) -> Cached | None:
        """Remove the position's entry, and return it if it stands at this frame."""
        with self._lock:
            kept_at, thing = self._entries.pop(position, (None, None))
        return thing if kept_at == next_frame else None
