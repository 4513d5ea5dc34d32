"""One sitting of the tracker on a run: reading, detecting and linking, each in its own thread."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from streamtrack.detection.loading import load_model
from streamtrack.errors import StreamtrackError
from streamtrack.linking.weights import weights_of
from streamtrack.pipeline.ahead import ahead
from streamtrack.pipeline.couriers import Courier, Handler, couriers_for
from streamtrack.pipeline.health import Disk
from streamtrack.pipeline.heartbeat import beating
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.lane import Lane, Parcel, Shared
from streamtrack.pipeline.progress import PositionProgress, Progress
from streamtrack.pipeline.rounds import rounds
from streamtrack.runs.reader import Run, open_run
from streamtrack.runs.writer import RunWriter
from streamtrack.sources.source import Acquisition, Following, Source
from streamtrack.tracker import Tracker
from streamtrack.updates import Update

QUEUE_FRAMES = 2
"""Sources keep their frames, so a full queue only delays reading. Nothing is dropped."""
HANDLER_PATIENCE_S = 60.0
"""At the end, a handler that takes no event for this long is left behind."""
Handlers = Handler | Sequence[Handler]


def track(
    source: Path | str | None,
    run: Path | str,
    on_update: Callable[[Update], None] | None = None,
    on_event: Handlers = (),
    **options: Any,
) -> Run:
    """What `streamtrack track` does. The options are the fields of `Job`.

    `on_update` is called after each frame is stored, and tracking waits for it. `on_event` never holds it up.
    """
    with Session(Job.of(source, run, **options), on_event) as session:
        session.run(on_update)
    return open_run(run)


class Session:
    """Opens or creates the run. Use it as a context manager, and call `run` once."""

    def __init__(self, job: Job, on_event: Handlers = (), pushed: bool = False) -> None:
        """If frames are `pushed`, `run` is given their acquisition."""
        self._job, self._following = job, Following(job.idle_timeout_s) if job.follow else None
        self._handlers = [on_event] if callable(on_event) else list(on_event)
        self._acquisition = None if pushed else job.acquisition(self._following)
        model = load_model(job.model, "cpu" if job.cells_from else job.device)
        file, learned = model.file, job.settings.method == "learned"
        origin = job.origin() | {
            "model": None if job.cells_from else {"name": file.name, "sha256": file.sha256},
            "link weights": {"name": file.name, "sha256": weights_of(file.link_weights).sha256} if learned else None,
        }
        self.progress = Progress(f"CPU (your {job.cells_from})" if job.cells_from else file.device)
        self._shared = Shared(
            job, self.progress, lambda own: Tracker(own, model, detector=job.detector), self._tell, not pushed
        )
        self._stop, self._stop_reading = threading.Event(), threading.Event()
        self._complaints: deque[tuple[str, str]] = deque()
        self._lanes: dict[str, Lane] = {}
        self._couriers: list[Courier] = []
        self._disks = [Disk(path) for path in (job.run, job.follow and job.source) if isinstance(path, Path)]
        with contextlib.ExitStack() as cleanup:
            self._writer = cleanup.enter_context(RunWriter(job.run, origin))
            self.progress.add(*map(PositionProgress.recalled, self._writer.stored.values()))
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def stop(self) -> None:
        """From any thread. The window stays provisional, so that a resume changes nothing."""
        self.progress.stopped = True
        self._end_reading()
        if self._shared.replayable:  # frames that were pushed cannot be read again, so those under way are finished
            self._stop.set()

    def run(self, on_update: Callable[[Update], None] | None = None, pushed: Acquisition | None = None) -> None:
        """A position that fails is left as it is while the others go on. Its error is raised at the end."""
        job, progress, acquisition = self._job, self.progress, pushed or self._acquisition
        assert acquisition
        parcels = rounds(
            acquisition, progress.search, self._open_lane, job, self._following, bool(pushed), self._stop_reading
        )
        failures = []
        with (
            beating(progress, job.run),
            self._delivering(),
            ahead(parcels, QUEUE_FRAMES, self._stop, "read") as read,
            ahead(self._detect(read), QUEUE_FRAMES, self._stop, "detect") as detected,
            contextlib.ExitStack() as leaving,
        ):
            leaving.callback(self._end_reading)
            for parcel in detected:
                lane = parcel.lane
                update = lane.link(parcel)
                if parcel.failure:
                    failures.append(self._failed(lane, parcel.failure))
                elif parcel.ended and not lane.failed:
                    update = lane.finish()
                    lane.own.update = update if len(progress.positions) == 1 else None
                lane.warn([warning for disk in self._disks for warning in disk.check()])
                self._log_complaints()
                if update and on_update:
                    on_update(update)
        if failures:
            raise failures[0]
        if not progress.stopped and not progress.total("frames_done"):
            self._refuse_if_unreadable()
        progress.finished = not progress.stopped

    def _end_reading(self) -> None:
        self._stop_reading.set()
        self.progress.search.wake.set()

    def _open_lane(self, name: str, source: Source) -> Lane:
        own = next((own for own in self.progress.positions if own.name == name), None)
        if own is None:
            self.progress.add(own := PositionProgress(name, self._job.settings.delay_frames))
        self._lanes[name] = Lane(own, source, self._writer.position(name), self._shared)
        return self._lanes[name]

    def _detect(self, parcels: Iterable[Parcel]) -> Iterator[Parcel]:
        for parcel in parcels:
            parcel.lane.detect(parcel)
            yield parcel

    def _failed(self, lane: Lane, error: StreamtrackError) -> StreamtrackError:
        """What goes wrong before any frame is tracked is most likely the command's fault, and stops it at once."""
        sole = len(self.progress.positions) == 1
        named = error if sole else StreamtrackError(f"Position {lane.own.name}: {error}")
        if sole or not self.progress.total("frames_now"):
            raise named from error.__cause__
        if "failed" not in lane.own.troubles:
            lane.failed, lane.own.troubles = True, ("failed",)
            lane.warn([("failed", f"This position is no longer tracked. {error}")])
        return named

    def _refuse_if_unreadable(self) -> None:
        for _, message in self.progress.warnings:
            if message.startswith("Cannot read"):
                raise StreamtrackError(f"{message.removesuffix(' It is recorded as missing.')} No frame can be read.")

    @contextlib.contextmanager
    def _delivering(self) -> Iterator[None]:
        self._couriers = couriers_for(
            self._handlers, self._job.run, self._writer.reader, lambda *complaint: self._complaints.append(complaint)
        )
        for name in self._writer.stored:
            self._tell(name)
        with contextlib.ExitStack() as cleanup:
            for courier in self._couriers:
                cleanup.callback(courier.close)
            cleanup.push(lambda error, *_: self._drain(hurry=error is not None))
            yield

    def _drain(self, hurry: bool) -> None:
        def hurried() -> bool:
            return hurry or self.progress.stopped

        for courier in self._couriers:
            if not courier.drain(HANDLER_PATIENCE_S, hurried) and self._lanes and not hurried():
                message = f"The handler {courier.name} hangs. The same command again gives it the remaining events."
                self._complaints.append((next(iter(self._lanes)), message))
                courier.close()
        if self._log_complaints():
            for courier in self._couriers:
                courier.drain(1, hurried)

    def _log_complaints(self) -> int:
        complaints = [self._complaints.popleft() for _ in range(len(self._complaints))]
        for position, message in complaints:
            if lane := self._lanes.get(position) or next(iter(self._lanes.values()), None):
                lane.warn([("handler", message)])
        return len(complaints)

    def _tell(self, position: str) -> None:
        for courier in self._couriers:
            courier.tell(position)
