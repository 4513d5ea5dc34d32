"""One sitting of the tracker on a run. Crews do the tracking, wherever they are, and only the session writes."""

import contextlib
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.cores import libraries_limited
from streamtrack.pipeline.couriers import Courier, Handler, couriers_for
from streamtrack.pipeline.crew import Over
from streamtrack.pipeline.envoy import Cluster, Envoy, Ready, Worker
from streamtrack.pipeline.finding import Finds, find
from streamtrack.pipeline.health import Disk
from streamtrack.pipeline.heartbeat import beating
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.keeper import Keeper
from streamtrack.pipeline.mailbox import Mailbox
from streamtrack.pipeline.progress import PositionProgress, Progress
from streamtrack.pipeline.reports import Report
from streamtrack.pipeline.seal import is_sealed, seal
from streamtrack.pipeline.staffing import Staffing
from streamtrack.pipeline.upgrade import models_origin, software_of
from streamtrack.runs.format import read_run_file
from streamtrack.runs.log import Fault, Warning_
from streamtrack.runs.writer import RunWriter
from streamtrack.sources.finding import only_positions
from streamtrack.sources.protocol import Acquisition, Source
from streamtrack.updates import Update

INBOX = 8
"""If the store falls so many deliveries behind, the crews wait. Nothing is dropped."""
HANDLER_PATIENCE_S = 60.0
"""At the end, a handler that takes no event for this long is left behind."""
MOST_LOSSES = 3
"""A position under which so many workers die in a row is taken to be the cause."""
Handlers = Handler | Sequence[Handler]
OnUpdate = Callable[[Update], None] | None
Message = list[Report] | Finds | Ready | Over | tuple[Worker, ...]


class Session:
    """Opens or creates the run. Use it as a context manager, and call `run` once."""

    def __init__(self, job: Job, on_event: Handlers = (), pushed: bool = False, cluster: Cluster | None = None) -> None:
        """If frames are `pushed`, `run` is given their acquisition."""
        self._job, self._following, self._pushed = job, job.following(), pushed
        self._handlers = [on_event] if callable(on_event) else list(on_event)
        self._acquisition = None if pushed else job.acquisition(self._following)
        self._inbox = Mailbox[Message](INBOX)
        self._staffing = Staffing(job, self._following, pushed, cluster, self._inbox)
        file = self._staffing.kit.model.file
        origin = job.origin() | models_origin(job, file)
        self._software = software_of(origin)
        self.progress = Progress(f"CPU (your {job.cells_from})" if job.cells_from else file.device)
        if job.detector:
            self.progress.device = job.detector.device
        self.threads = self._staffing.threads
        self._roster, self._keepers = self._staffing.roster, dict[str, Keeper]()
        self._searching, self._working, self._sealed, self._busy_s = True, True, False, time.monotonic()
        self._errors: list[BaseException] = []
        self._complaints: deque[tuple[str, str]] = deque()
        self._faults: deque[tuple[str, Fault]] = deque()
        self._couriers: list[Courier] = []
        self.on_stored: Callable[[str, int], None] | None = None
        """Is told a position's name, and how many of its frames the run now holds."""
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
        self._staffing.end_reading()

    def report_fault(self, position: str, fault: Fault) -> None:
        """Record what went wrong at the microscope. It may be called from any thread, and returns at once."""
        self._faults.append((position, fault))

    def run(self, on_update: OnUpdate = None, pushed: Acquisition | None = None) -> None:
        """A position that fails is left as it is while the others go on. Its error is raised at the end."""
        job, progress, staffing, acquisition = self._job, self.progress, self._staffing, pushed or self._acquisition
        assert acquisition
        # Frames of a position that an earlier sitting left unfinished are not read again.
        resumed = any(own.frames_done and not own.finished for own in progress.positions)
        read_since_s = read_run_file(job.run)["began_s"] if resumed else time.time()
        self._sealed, done = not self._pushed and is_sealed(job), threading.Event()
        with (
            # Code of the user's that runs beside the tracker keeps as many threads as are allowed.
            libraries_limited(self.threads if self._pushed or job.detector else 1),
            beating(progress, job.run),
            self._delivering(),
            contextlib.closing(staffing),
            contextlib.ExitStack() as leaving,
        ):
            leaving.callback(done.set)
            staffing.begin(progress)
            wanted = only_positions(acquisition.positions(), job.positions)
            search = wanted, progress.search, staffing.sources_lock, done, self._inbox.put
            threading.Thread(target=find, args=search, name="find", daemon=True).start()
            while self._goes_on():
                self._attend(self._inbox.take(INBOX), on_update)
            self._log_faults(is_last_chance=True)
        if self._errors:
            raise self._errors[0]
        if not progress.stopped and not progress.total("frames_done"):
            self._refuse_if_unreadable()
        progress.finished = not progress.stopped
        if progress.finished and not (self._sealed or self._pushed or job.follow or job.positions):
            seal(job, read_since_s)

    def _goes_on(self) -> bool:
        """Frames that were pushed cannot be read again, so after a stop those under way are finished."""
        job, following, now = self._job, self._following, time.monotonic()
        if self.progress.stopped:
            self._staffing.end_reading()
            return self._pushed and self._working
        if self._roster.held or self._roster.waiting or not self._keepers:
            self._busy_s = now
            return self._working and (self._searching or bool(self._keepers))
        # Where positions are not announced, only the idle timeout or the user's frame count can end the search.
        all_have_come = self.progress.search.settled or (job.frames is not None and job.idle_timeout_s is None)
        if self._searching and following and all_have_come and now - self._busy_s > 2 * following.grace_s:
            if absent := set(job.positions) - self._keepers.keys():
                raise StreamtrackError(f"The position {min(absent)!r} has not come. Check its name.")
            return False
        return self._searching

    def _attend(self, messages: list[Message], on_update: OnUpdate) -> None:
        self._log_faults()
        self._store([report for own in messages if isinstance(own, list) for report in own], on_update)
        for message in messages:
            match message:
                case Finds(sources, last, error):
                    self._open(sources)
                    self._searching = not last
                    if error and not (self._pushed and self._roster.held):
                        raise error
                    if error:
                        self._errors.append(error)
                        self._staffing.end_reading()
                case Ready(envoy):
                    self._staffing.admit(envoy)
                case Over(Envoy() as envoy, error, lost=True):
                    self._rescue(envoy, error)
                case Over(_, error) if error:
                    raise error
                case Over():
                    self._working = not self._pushed and not self.progress.stopped
                case tuple(workers):
                    for worker in workers:
                        self._staffing.hire(worker)
        self._staffing.review()
        if self._keepers:  # warnings of the whole acquisition are kept with some position
            said = self.progress.search.warnings
            self._warn([("source", said.pop(0)) for _ in range(len(said))])
            self._warn([warning for disk in self._disks for warning in disk.check()])
        self._log_complaints()

    def _open(self, sources: dict[str, Source]) -> None:
        if not sources:
            return
        progress, known = self.progress, {own.name: own for own in self.progress.positions}
        new = {name: PositionProgress(name, self._job.settings.delay_frames) for name in sources.keys() - known.keys()}
        progress.add(*new.values())
        for name, source in sources.items():
            position = new.get(name) or known[name]
            keeper = Keeper(position, source, self._writer, self._software, progress, self._tell, self._sealed)
            self._keepers[name] = keeper
            self._roster.waiting.append(keeper)

    def _store(self, reports: list[Report], on_update: OnUpdate) -> None:
        """`on_update` is promised each frame as the newest in the store, so for it none share a transaction."""
        by_ticket = defaultdict[int, list[Report]](list)
        for report in reports:
            by_ticket[report.ticket].append(report)
        for together in ([report] for report in reports) if on_update else by_ticket.values():
            last = together[-1]
            keeper = self._roster.held.get(last.ticket)
            if not keeper or (self.progress.stopped and not self._pushed):
                continue
            keeper.store(together)
            if self.on_stored:
                self.on_stored(keeper.own.name, keeper.own.frames_done)
            if tracked := next((report.tracked for report in reversed(together) if report.tracked), None):
                del self._roster.losses[keeper]
                self.progress.device = self.progress.device if self._job.cells_from else tracked.device
            if last.last:
                self._roster.revoke(last.ticket)
            if last.failure:
                self._fail(keeper, last.failure)
            if last.update and on_update:
                on_update(last.update)

    def _rescue(self, envoy: Envoy, reason: BaseException | None) -> None:
        if warning := self._staffing.lose(envoy, reason):
            self._roster.waiting[0].warn([("worker", warning)])
        for keeper in [own for own in self._roster.waiting if self._roster.losses[own] >= MOST_LOSSES]:
            self._roster.waiting.remove(keeper)
            remedy = "Give each more memory, or use fewer with --threads."
            self._fail(
                keeper, StreamtrackError(f"{MOST_LOSSES} workers in a row were lost while tracking it. {remedy}")
            )

    def _fail(self, keeper: Keeper, error: StreamtrackError) -> None:
        """What goes wrong at the first position before any frame is most likely the command's fault, and stops it."""
        sole = len(self.progress.positions) == 1
        named = error if sole else StreamtrackError(f"Position {keeper.own.name}: {error}")
        if sole or (keeper is next(iter(self._keepers.values())) and not self.progress.total("frames_now")):
            raise named from error.__cause__
        keeper.own.troubles = ("failed",)
        keeper.warn([("failed", f"This position is no longer tracked. {error}")])
        self._errors.append(named)

    def _refuse_if_unreadable(self) -> None:
        for keeper in self._keepers.values():
            if keeper.unreadable:
                raise StreamtrackError(f"{keeper.unreadable} No frame can be read.")

    def _warn(self, warnings: Sequence[Warning_], position: str = "") -> None:
        if keeper := self._keepers.get(position) or next(iter(self._keepers.values()), None):
            keeper.warn(warnings)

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
            if not courier.drain(HANDLER_PATIENCE_S, hurried) and self._keepers and not hurried():
                message = f"The handler {courier.name} hangs. The same command again gives it the remaining events."
                self._complaints.append(("", message))
                courier.close()
        if self._log_complaints():
            for courier in self._couriers:
                courier.drain(1, hurried)

    def _log_complaints(self) -> int:
        complaints = [self._complaints.popleft() for _ in range(len(self._complaints))]
        for position, message in complaints:
            self._warn([("handler", message)], position)
        return len(complaints)

    def _log_faults(self, is_last_chance: bool = False) -> None:
        """A fault waits until its position has had an image. If none ever comes, it is kept with another position."""
        for _ in range(len(self._faults)):
            position, fault = self._faults.popleft()
            if keeper := self._keepers.get(position):
                keeper.store([Report(0, faults=[fault])])
            elif is_last_chance:
                self._warn([("source", f"Position {position} got no image. {fault.message}")])
            else:
                self._faults.append((position, fault))

    def _tell(self, position: str) -> None:
        for courier in self._couriers:
            courier.tell(position)
