"""Serves the positions in turn: gives each one task at a time, and submits a lost task again."""

import math
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

from streamtrack.errors import StreamtrackError, option
from streamtrack.pipeline.executors import Backlog, TaskExecutor, WorkerPool
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.position_state import PositionState
from streamtrack.pipeline.prefetch import FrameQueue, Prefetcher
from streamtrack.pipeline.reading import read_position
from streamtrack.pipeline.results import FrameTracked, PositionEnded, PositionFailed, Result
from streamtrack.pipeline.tasks import Task
from streamtrack.pipeline.threads import take_all
from streamtrack.sources.protocol import Source

TASK_S = 2.0
"""A task gets as many frames as take about so long. That is how much work a lost task costs."""
MOST_TASK_FRAMES = 64
BYTES_PER_WORKER = 32 * 2**20
"""How much more may be read ahead for each worker that is sent its frames."""
MOST_LOSSES = 3
"""A position under which so many workers die in a row is taken to be the cause."""


@dataclass(eq=False)
class _Running:
    task: Task
    executor: TaskExecutor
    load: int
    """How much of the executor's capacity it takes."""
    finished: Future[list[Result]] | None = None


@dataclass(eq=False)
class _Position:
    name: str
    source: Source
    state: PositionState
    queue: FrameQueue | None = None
    """Its frames, while this process reads them."""
    running: _Running | None = None
    results: deque[Result] = field(default_factory=deque)
    last_executor: TaskExecutor | None = None
    losses: int = 0


@dataclass(frozen=True)
class PositionNews:
    """What has happened to one position since the scheduler was last asked."""

    name: str
    results: list[Result]
    frames_available: int
    frames_planned: int | None
    waiting_for: str


class Scheduler:
    """Only the session's thread calls it. Other threads do no more than say which position has news."""

    def __init__(
        self,
        job: Job,
        pool: WorkerPool,
        prefetcher: Prefetcher,
        load_state: Callable[[str], PositionState],
        keeps_every_step: bool,
    ) -> None:
        self._job = job
        self._pool = pool
        self._prefetcher = prefetcher
        self._load_state = load_state
        self._keeps_every_step = keeps_every_step
        self._unopened: dict[str, Source] = {}
        self._open: dict[str, _Position] = {}
        self._ready: dict[str, _Position] = {}
        """Those that may have work for a task and have none running, in their turn."""
        self._executors: list[TaskExecutor] = []
        self._loads: dict[TaskExecutor, int] = {}
        """Also of the executors that take no more tasks, and are not closed yet."""
        self._changed: deque[str] = deque()
        self._has_news = threading.Event()
        self._frame_s: float | None = None
        """How long a frame takes, smoothed."""
        self._longest_movie = 0
        self._frame_pixels = 0
        self._lost_workers: deque[tuple[str, str]] = deque()

    @property
    def has_positions(self) -> bool:
        """Whether any position has not ended yet."""
        return bool(self._open or self._unopened)

    @property
    def has_frames_under_way(self) -> bool:
        """Whether anything has been read whose result has not been collected."""
        return any(position.queue and position.queue.unstored_bytes for position in self._open.values())

    @property
    def has_workers(self) -> bool:
        """False while a cluster has none."""
        return bool(self._executors)

    @property
    def remote_workers(self) -> int:
        """How many other processes take tasks."""
        return sum(executor.is_remote for executor in self._executors)

    def add(self, name: str, source: Source) -> None:
        """Track one more position."""
        self._unopened[name] = source

    def wake(self) -> None:
        """Cut the wait in `collect` short. Any thread may call it."""
        self._has_news.set()

    def collect(self, wait_s: float) -> list[PositionNews]:
        """Wait a little for news, and return the results that have come."""
        self._has_news.wait(wait_s)
        self._has_news.clear()
        if self._prefetcher.error:
            raise self._prefetcher.error
        self._review_workers()
        changed = dict.fromkeys(take_all(self._changed))
        return [self._collect(self._open[name]) for name in changed if name in self._open]

    def submit_tasks(self) -> None:
        """Give the positions that have frames waiting to the workers that have room."""
        self._open_positions()
        while self._ready:
            position = next(iter(self._ready.values()))
            executor = self._choose_executor(position)
            if not executor:
                return
            del self._ready[position.name]
            if task := self._next_task(position, executor):
                self._submit(position, task, executor)

    def take_lost_workers(self) -> list[tuple[str, str]]:
        """The warnings about workers that were lost since the last call, each with a position that it served."""
        return take_all(self._lost_workers)

    def close(self) -> None:
        """Give up the tasks that are running, and close the sources and the workers."""
        self._prefetcher.stop()
        for position in self._open.values():
            self._close_queue(position)
        for executor in self._loads:
            executor.close()
        self._prefetcher.join()

    def _open_positions(self) -> None:
        """Growing positions are all open. Of a finished movie's, only as many are as the workers can serve."""
        while self._unopened and (self._job.is_live or self._has_room_for_a_position()):
            name = next(iter(self._unopened))
            position = _Position(name, self._unopened.pop(name), self._load_state(name))
            self._open[name] = position
            if self._is_read_here(position):
                self._open_queue(position)
            else:
                self._ready[name] = position

    def _has_room_for_a_position(self) -> bool:
        if len(self._open) >= sum(executor.capacity for executor in self._executors):
            return False
        if self.remote_workers:
            return True
        # In this process they are read one after another.
        return all(position.queue and position.queue.is_complete for position in self._open.values())

    def _is_read_here(self, position: _Position) -> bool:
        """Other processes read a finished source for themselves. Any other frames are read here, and sent to them."""
        return not (self.remote_workers and self._job.workers_can_read and position.state.to_check is None)

    def _open_queue(self, position: _Position) -> None:
        state = position.state
        reading = read_position(self._job, position.name, position.source, state.bookmark, state.to_check)
        position.queue = self._prefetcher.open(reading, partial(self._notify, position.name))

    def _close_queue(self, position: _Position) -> None:
        if position.queue:
            self._prefetcher.close(position.queue)
            position.queue = None

    def _choose_executor(self, position: _Position) -> TaskExecutor | None:
        """The least busy one, and of those the position's last. A suspect of killing workers gets one to itself."""
        executor = min(
            self._executors,
            key=lambda executor: (self._loads[executor], executor is not position.last_executor),
            default=None,
        )
        if executor is None or self._loads[executor] >= (1 if position.losses else executor.capacity):
            return None
        return executor

    def _next_task(self, position: _Position, executor: TaskExecutor) -> Task | None:
        most_frames = self._task_frames()
        task_of = partial(
            Task,
            position.name,
            position.state.checkpoint,
            most_frames=most_frames,
            keeps_every_step=self._keeps_every_step,
        )
        if not position.queue:
            return task_of(frames=position.state.bookmark)
        if not position.queue.has_items():
            return None
        if executor.is_remote:
            return task_of(frames=list(position.queue.take(most_frames)))
        # Here a task takes its frames as they are read. It has to make way only for other growing positions.
        return task_of(frames=position.queue.take(most_frames if self._job.is_live else None))

    def _local_capacity(self) -> int:
        return max((executor.capacity for executor in self._executors), default=1)

    def _task_frames(self) -> int:
        if self._frame_s is None:
            return 1
        return max(1, min(MOST_TASK_FRAMES, int(TASK_S / max(self._frame_s, 1e-6))))

    def _submit(self, position: _Position, task: Task, executor: TaskExecutor) -> None:
        running = _Running(task, executor, executor.capacity if position.losses else 1)
        position.running = running
        position.last_executor = executor
        self._loads[executor] += running.load

        def on_result(result: Result) -> None:
            position.results.append(result)
            self._notify(position.name)

        def on_done(future: Future[list[Result]]) -> None:
            running.finished = future
            self._notify(position.name)

        executor.submit(task, on_result).add_done_callback(on_done)

    def _notify(self, name: str) -> None:
        self._changed.append(name)
        self._has_news.set()

    def _collect(self, position: _Position) -> PositionNews:
        running = position.running
        finished = running.finished if running and not running.executor.loss else None
        results = take_all(position.results)
        if running and finished:
            results += finished.result()
            self._end_task(position, running)
            position.losses = 0
        queue = position.queue
        if queue:
            self._prefetcher.release(queue, len(results))
            position.state.note_length(queue.description.available, queue.description.planned)
        results = position.state.advance(results)
        self._learn_costs(position, results)
        if results and isinstance(results[-1], PositionEnded | PositionFailed):
            self._remove(position)
        elif not position.running:
            if queue and not self._is_read_here(position):
                self._close_queue(position)
            self._ready[position.name] = position
        state = position.state
        waiting_for = position.queue.waiting_for if position.queue else ""
        return PositionNews(position.name, results, state.frames_available, state.frames_planned, waiting_for)

    def _end_task(self, position: _Position, running: _Running) -> None:
        position.running = None
        self._loads[running.executor] -= running.load

    def _remove(self, position: _Position) -> None:
        """Forget a position that has ended or failed, and whatever its task may still give."""
        if position.running:
            self._end_task(position, position.running)
        self._close_queue(position)
        del self._open[position.name]
        self._ready.pop(position.name, None)

    def _learn_costs(self, position: _Position, results: list[Result]) -> None:
        self._longest_movie = max(self._longest_movie, position.state.frames_available)
        for result in results:
            if isinstance(result, FrameTracked):
                frame_s = sum(result.stage_s.values())
                self._frame_s = frame_s if self._frame_s is None else 0.8 * self._frame_s + 0.2 * frame_s
                layout = result.step.layout
                self._frame_pixels = max(self._frame_pixels, math.prod(layout.shape) * max(1, len(layout.channels)))

    def _backlog(self) -> Backlog:
        """A position of a finished movie that has not been opened yet is taken to be as long as the longest."""
        limit = self._job.frames or math.inf
        states = [position.state for position in self._open.values()]
        frames = sum(max(0, min(state.frames_available, limit) - state.bookmark.start) for state in states)
        frames += len(self._unopened) * min(self._longest_movie, limit)
        frame_s = self._frame_s or 0
        return Backlog(frames * frame_s, len(self._open) + len(self._unopened), self._frame_pixels)

    def _review_workers(self) -> None:
        """Take on the pool's new workers, and close those that are lost or no longer needed."""
        had_remote_workers = bool(self.remote_workers)
        self._executors = [executor for executor in self._pool.executors(self._backlog) if not executor.loss]
        for executor in self._executors:
            self._loads.setdefault(executor, 0)
        for executor in self._loads.keys() - self._executors:
            if executor.loss:
                self._take_back_tasks(executor)
            if not self._loads[executor]:
                del self._loads[executor]
                executor.close()
        # Reading stays ahead of the next task of another process, or of the stages at work in this one.
        frames_in_work = self._task_frames() if self.remote_workers else self._local_capacity()
        self._prefetcher.set_limits(2 * frames_in_work, BYTES_PER_WORKER * self.remote_workers)
        if self.remote_workers and not had_remote_workers:
            for position in self._open.values():
                if not self._is_read_here(position):
                    self._close_queue(position)  # which ends its task in this process
                    self._changed.append(position.name)

    def _take_back_tasks(self, lost: TaskExecutor) -> None:
        """A lost task has changed nothing, so its position only has to wait for its turn again."""
        served = [position for position in self._open.values() if position.last_executor is lost]
        if served:
            warning = f"The worker {lost.name} was lost: {lost.loss}. Its positions resume elsewhere."
            self._lost_workers.append((served[0].name, warning))
        for position in served:
            if running := position.running:
                self._end_task(position, running)
                self._changed.append(position.name)
                if position.queue and isinstance(running.task.frames, list):
                    position.queue.put_back(running.task.frames)
                position.losses += 1
                if position.losses >= MOST_LOSSES:
                    remedy = f"Give each more memory, or use fewer with {option('--threads')}."
                    error = StreamtrackError(f"{MOST_LOSSES} workers in a row were lost while tracking it. {remedy}")
                    position.results.append(PositionFailed(error))
