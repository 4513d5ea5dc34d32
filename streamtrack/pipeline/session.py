"""One sitting of the tracker on a run: it finds the positions, has them tracked, and stores the results."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Self

from streamtrack.errors import StreamtrackError, names_flags
from streamtrack.pipeline.cores import allowed_threads, libraries_limited
from streamtrack.pipeline.detector_check import values_fingerprint
from streamtrack.pipeline.dispatch import Dispatcher, Handlers
from streamtrack.pipeline.earlier_tables import with_placements
from streamtrack.pipeline.executors import LocalPool, ThreadExecutor, WorkerPool
from streamtrack.pipeline.fingerprint import is_source_unchanged, save_fingerprint
from streamtrack.pipeline.frame_update import FrameUpdate, OnUpdate
from streamtrack.pipeline.health import Disk
from streamtrack.pipeline.heartbeat import beating
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.position_state import PositionState
from streamtrack.pipeline.prefetch import LONGEST_PAUSE_S, Prefetcher
from streamtrack.pipeline.progress import PositionProgress, Progress, ProgressBoard
from streamtrack.pipeline.recorder import GATHER_S, Recorder, ResultBuffer
from streamtrack.pipeline.results import PositionFailed, Result, step_of
from streamtrack.pipeline.scheduler import PositionNews, Scheduler
from streamtrack.pipeline.search import PositionSearch, with_stored_positions
from streamtrack.pipeline.threads import take_all
from streamtrack.pipeline.upgrade import last_backend, models_origin, software_of
from streamtrack.pipeline.worker import RETRY_S, WorkerSetup, open_model
from streamtrack.runs.event_log import Fault, RunWarning
from streamtrack.runs.metadata import RunMetadata
from streamtrack.runs.writer import RunWriter
from streamtrack.sources.finding import only_positions
from streamtrack.sources.push.feed import Feed

WAKE_S = 0.1
"""The longest that the session waits without looking at a stop, the workers and the disks."""
OpenCluster = Callable[[WorkerSetup], AbstractContextManager[WorkerPool]]


class Session:
    """Opens or creates a run, and is its only writer. Use it as a context manager, and call `run` once."""

    _scheduler: Scheduler
    _search: PositionSearch
    _dispatcher: Dispatcher
    _prefetcher: Prefetcher

    def __init__(self, job: Job, on_event: Handlers = (), open_cluster: OpenCluster | None = None) -> None:
        """Without `open_cluster`, the tasks run on this computer."""
        job = with_placements(job)
        self._job = job
        self._handlers = on_event
        self._open_cluster = open_cluster
        self._following = job.following()
        self._acquisition = None if job.is_pushed else job.acquisition(self._following)
        self.threads = allowed_threads(job.threads, beside_camera=job.is_live)
        self.on_stored: Callable[[str, int], None] | None = None
        """Is told a position's name, and how many of its frames the run now holds."""

        # On a cluster, the model is opened here only to be known by its checksum.
        job_here = replace(job, device="cpu") if open_cluster else job
        self._model = open_model(job_here, self.threads, last_backend(job.run))
        origin = job.origin() | models_origin(job, self._model.file)
        self._setup = WorkerSetup(
            job, self.threads, software_of(origin), values_fingerprint(job.detector), names_flags()
        )

        self._recorders: dict[str, Recorder] = {}
        self._errors: list[BaseException] = []
        self._warnings: deque[tuple[str, RunWarning]] = deque()
        self._faults: deque[tuple[str, Fault]] = deque()
        self._is_stopped = False
        self._is_searching = True
        self._is_source_unchanged = False
        self._busy_s = time.monotonic()
        watched = [job.run, job.source] if job.follow else [job.run]
        self._disks = [Disk(path) for path in watched if isinstance(path, Path)]
        with contextlib.ExitStack() as cleanup:
            self._writer = cleanup.enter_context(RunWriter(job.run, origin))
            self._board = ProgressBoard(self._device(), map(PositionProgress.of_stored, self._writer.stored.values()))
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def progress(self) -> Progress:
        """How far the run is now. Any thread may ask."""
        return replace(self._board.snapshot(), stopped=self._is_stopped)

    def stop(self) -> None:
        """Make `run` return soon, from any thread. The last frames stay provisional, so a resume changes nothing."""
        self._is_stopped = True

    def report_fault(self, position: str, fault: Fault) -> None:
        """Record what went wrong at the microscope. Any thread may call it, and it returns at once."""
        self._faults.append((position, fault))

    def warn(self, position: str, warning: RunWarning) -> None:
        """Log a warning with a position, or with the first if there is none of that name. Any thread may call it."""
        self._warnings.append((position, warning))

    def run(self, on_update: OnUpdate = None, feed: Feed | None = None) -> None:
        """Track until the source ends or `stop` is called. The frames of a job that is pushed come from `feed`.

        A position that fails is left as it is while the others go on. Its error is raised at the end.
        """
        job = self._job
        # Frames of a position that an earlier session left unfinished are not read again.
        is_resumed = any(position.frames_done and not position.finished for position in self.progress.positions)
        read_since_s = RunMetadata.read(job.run).began_s if is_resumed else time.time()
        self._is_source_unchanged = is_source_unchanged(job)
        # Code of the user's that runs beside the tracker keeps as many threads as are allowed.
        library_threads = self.threads if job.is_pushed or job.detector else 1
        # `on_update` is promised each frame as the newest in the run, and a live run stores each at once.
        keeps_every_step = on_update is not None
        buffer = ResultBuffer(0 if job.is_live else GATHER_S, keeps_every_step)
        with (
            libraries_limited(library_threads),
            beating(lambda: self.progress, job.run),
            self._dispatching(),
            self._scheduling(feed, keeps_every_step),
        ):
            while self._goes_on():
                news = self._scheduler.collect(WAKE_S)
                self._take_found_positions()
                self._scheduler.submit_tasks()
                for position in news:
                    self._show_source(position)
                    buffer.add(position.name, position.results)
                self._store(buffer.take_due(), on_update)
                self._log_warnings()
                self._show_status()
            self._store(buffer.take_due(is_last_chance=True), on_update)
            self._log_warnings(is_last_chance=True)
            self._writer.require_in_place()
        self._raise_errors()
        self._board.change(finished=not self._is_stopped)
        if not (self._is_stopped or self._is_source_unchanged or job.positions):
            save_fingerprint(job, read_since_s)

    def _device(self) -> str:
        if self._job.detector:
            return self._job.detector.device
        if self._job.cells_from:
            return f"CPU (your {self._job.cells_from})"
        return self._model.file.device

    @contextlib.contextmanager
    def _scheduling(self, feed: Feed | None, keeps_every_step: bool) -> Iterator[None]:
        """Start the workers, the reading and the search for positions, and end them afterwards."""
        acquisition = feed or self._acquisition
        assert acquisition
        with contextlib.ExitStack() as cleanup:
            pool: WorkerPool
            busy = threading.Semaphore()
            if self._open_cluster:
                pool = cleanup.enter_context(self._open_cluster(self._setup))
            else:
                threads = ThreadExecutor(self._setup, self._model)
                cleanup.callback(threads.close)
                pool = LocalPool(self._setup, self._model, threads)
                if not feed:  # pushed frames cost next to nothing to read
                    busy = threads.worker.busy
            if feed:
                self._prefetcher = Prefetcher(LONGEST_PAUSE_S, feed.wake, busy)
            else:
                poll_s = self._following.poll_s if self._following else RETRY_S
                self._prefetcher = Prefetcher(poll_s, threading.Event(), busy)
            self._scheduler = Scheduler(self._job, pool, self._prefetcher, self._load_state, keeps_every_step)
            cleanup.callback(self._scheduler.close)
            search = acquisition.positions()
            if self._job.detections is not None and not self._job.follow:
                search = with_stored_positions(search, tuple(self._writer.stored))
            search = only_positions(search, self._job.positions)
            self._search = PositionSearch(search, self._scheduler.wake)
            cleanup.callback(self._search.close)
            yield

    @contextlib.contextmanager
    def _dispatching(self) -> Iterator[None]:
        """Deliver events for as long as the block lasts, and then wait for the handlers to take the rest."""
        dispatcher = Dispatcher(self._handlers, self._job.run, self._writer.reader, self.warn)
        self._dispatcher = dispatcher
        for name in self._writer.stored:
            dispatcher.notify(name)
        has_failed = True

        def is_hurried() -> bool:
            return has_failed or self._is_stopped

        with contextlib.closing(dispatcher):
            try:
                yield
                has_failed = False
            finally:
                dispatcher.drain(is_hurried)
                if self._warnings and self._recorders:  # the handlers' own failures are events too
                    self._log_queued_warnings()
                    dispatcher.drain(lambda: True)

    def _goes_on(self) -> bool:
        scheduler = self._scheduler
        if self._is_stopped or self._search.error in self._errors:
            # Frames that were pushed cannot be read again, so those under way are finished.
            self._prefetcher.stop()
            return self._job.is_pushed and scheduler.has_frames_under_way
        if scheduler.has_positions or not self._recorders:
            self._busy_s = time.monotonic()
            return scheduler.has_positions or self._is_searching
        return self._is_searching and not self._have_all_positions_come()

    def _have_all_positions_come(self) -> bool:
        """Whether to end a search that could go on, now that all known positions have ended."""
        job = self._job
        if not self._following or time.monotonic() - self._busy_s <= 2 * self._following.grace_s:
            return False
        # Where positions are not announced, only the idle timeout or the user's frame count can end the search.
        ends_by_count = job.frames is not None and job.idle_timeout_s is None
        if not (self._search.status.settled or ends_by_count):
            return False
        if absent := set(job.positions) - self._recorders.keys():
            raise StreamtrackError(f"The position {min(absent)!r} has not come. Check its name.")
        return True

    def _take_found_positions(self) -> None:
        if not self._is_searching:
            return
        self._is_searching = not self._search.has_ended
        if found := self._search.take_positions():
            self._board.add(PositionProgress(position.name, self._job.settings.delay_frames) for position in found)
        for position in found:
            name = position.name
            self._recorders[name] = Recorder(
                name, self._writer, self._board, self._job.is_live, self._dispatcher.notify
            )
            self._scheduler.add(name, position.source)
        if not self._is_searching and self._search.error:
            if not (self._job.is_pushed and self._scheduler.has_positions):
                raise self._search.error
            self._errors.append(self._search.error)

    def _load_state(self, name: str) -> PositionState:
        stored = self._writer.stored.get(name)
        if not stored:
            return PositionState()
        state = PositionState.resumed(stored, self._setup, self._is_source_unchanged)
        if state.checkpoint and state.checkpoint.upgrade:
            self._recorders[name].expect_upgrade(self._setup.software, state.checkpoint.upgrade.message)
        return state

    def _show_source(self, news: PositionNews) -> None:
        self._board.change_position(
            news.name,
            frames_available=news.frames_available,
            frames_planned=news.frames_planned,
            waiting_for=news.waiting_for,
        )

    def _store(self, transactions: Iterable[tuple[str, list[Result]]], on_update: OnUpdate) -> None:
        for name, results in transactions:
            if on_update and self._is_stopped and not self._job.is_pushed:
                return  # a stop from `on_update` holds at that very frame
            self._recorders[name].store(results)
            if self.on_stored:
                self.on_stored(name, self._board.position(name).frames_done)
            last = results[-1]
            if isinstance(last, PositionFailed):
                self._fail(name, last.error)
            step = step_of(last)
            if on_update and step and step.update:
                on_update(FrameUpdate.of(step.update, self._writer.reader(name)))

    def _fail(self, name: str, error: StreamtrackError) -> None:
        """What goes wrong at the first position before any frame is most likely the command's fault, and stops it."""
        progress = self.progress
        if len(progress.positions) == 1:
            raise error
        named = StreamtrackError(f"Position {name}: {error}")
        if name == next(iter(self._recorders)) and not progress.total("frames_now"):
            raise named from error.__cause__
        self._board.change_position(name, troubles=("failed",))
        self._recorders[name].warn(RunWarning("failed", f"This position is no longer tracked. {error}"))
        self._errors.append(named)

    def _raise_errors(self) -> None:
        if self._errors:
            raise self._errors[0]
        if not self._is_stopped and not self.progress.total("frames_done"):
            for recorder in self._recorders.values():
                if recorder.first_unreadable:
                    raise StreamtrackError(f"{recorder.first_unreadable} No frame can be read.")

    def _show_status(self) -> None:
        waiting_for = self._search.status.reason if self._scheduler.has_workers else "a worker"
        self._board.change(waiting_for=waiting_for, workers=self._scheduler.remote_workers)

    def _log_warnings(self, is_last_chance: bool = False) -> None:
        """Log what has come from outside the tasks. All of it waits until the run has a position to keep it with."""
        if not self._recorders:
            return
        for message in self._search.take_warnings():
            self.warn("", RunWarning("source", message))
        for name, message in self._scheduler.take_lost_workers():
            self.warn(name, RunWarning("worker", message))
        for disk in self._disks:
            if warning := disk.check():
                self.warn("", warning)
        for name, fault in take_all(self._faults):
            if name in self._recorders:
                self._recorders[name].record_fault(fault)
            elif is_last_chance:
                self.warn("", RunWarning("source", f"Position {name} got no image. {fault.message}"))
            else:
                self._faults.append((name, fault))
        self._log_queued_warnings()

    def _log_queued_warnings(self) -> None:
        first = next(iter(self._recorders.values()))
        for name, warning in take_all(self._warnings):
            self._recorders.get(name, first).warn(warning)
