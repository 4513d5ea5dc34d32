"""The storing stage: writes results to the run, and only then shows them and tells the handlers."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from streamtrack.pipeline.health import Pace
from streamtrack.pipeline.progress import ProgressBoard
from streamtrack.pipeline.results import (
    DetectorFailed,
    FrameTracked,
    PositionEnded,
    PositionFailed,
    Result,
    SourceWarning,
    StartOver,
    Step,
    with_last_checkpoint_only,
)
from streamtrack.runs.event_log import ACQUISITION, DETECTOR, STRAY_START, Fault, RunWarning
from streamtrack.runs.metadata import Software
from streamtrack.runs.writer import RunWriter
from streamtrack.sources.protocol import RECORDED

GATHER_S = 1.0
"""A checkpoint is several times as large as a frame's rows. So the frames of so long may share one."""
GATHER_SHARE = 0.25
"""Results wait for at most this share of the time that tracking has taken, so that the first ones show at once."""


class ResultBuffer:
    """Groups each position's results into transactions."""

    def __init__(self, gather_s: float, keeps_every_step: bool) -> None:
        """Results wait for up to `gather_s`. With `keeps_every_step`, each has a transaction of its own."""
        self._gather_s = gather_s
        self._began_s = time.monotonic()
        self._keeps_every_step = keeps_every_step
        self._results: dict[str, list[Result]] = {}
        self._due_s: dict[str, float] = {}

    def add(self, name: str, results: list[Result]) -> None:
        """Take in a position's next results."""
        if not results:
            return
        gathered = self._results.get(name, []) + results
        self._results[name] = gathered if self._keeps_every_step else with_last_checkpoint_only(gathered)
        now_s = time.monotonic()
        wait_s = min(self._gather_s, GATHER_SHARE * (now_s - self._began_s))
        self._due_s.setdefault(name, now_s + wait_s)
        if self._keeps_every_step or isinstance(results[-1], PositionEnded | PositionFailed):
            self._due_s[name] = 0

    def take_due(self, is_last_chance: bool = False) -> Iterator[tuple[str, list[Result]]]:
        """Yield the results of each transaction that is due, with their position."""
        now_s = time.monotonic()
        for name in [name for name, due_s in self._due_s.items() if is_last_chance or due_s <= now_s]:
            del self._due_s[name]
            results = self._results.pop(name)
            if self._keeps_every_step:
                yield from ((name, [result]) for result in results)
            else:
                yield name, results


@dataclass
class _Logged:
    """What one transaction has added to the event log."""

    event_count: int = 0
    warnings: list[str] = field(default_factory=list)


class Recorder:
    """The only writer of one position."""

    def __init__(
        self, name: str, run: RunWriter, board: ProgressBoard, is_live: bool, on_events: Callable[[str], None]
    ) -> None:
        """`on_events` is told the position's name whenever its log has grown."""
        self.first_unreadable = ""
        """Why the first frame that could not be read was unreadable."""
        self._name = name
        self._run = run
        self._writer = run.position(name)
        self._board = board
        self._is_live = is_live
        self._on_events = on_events
        self._pace = Pace()
        self._upgrade: tuple[Software, str] | None = None
        self._newest_frame = board.position(name).frames_done - 1
        self._logged = _Logged()

    def expect_upgrade(self, software: Software, message: str) -> None:
        """Record with the next step that other software goes on with the position."""
        self._upgrade = software, message

    def store(self, results: Sequence[Result]) -> None:
        """Write some results in one transaction."""
        began_s = time.monotonic()
        with self._writer.transaction():
            for result in results:
                self._write(result)
        store_s = (time.monotonic() - began_s) / len(results)
        for result in results:
            match result:
                case FrameTracked():
                    self._board.show_frame(self._name, result, _lag_s(result), store_s, self._pace.is_behind)
                case PositionEnded():
                    self._board.show_end(self._name, result.step)
                case StartOver():
                    self._board.reset(self._name)
        self._announce()

    def warn(self, warning: RunWarning) -> None:
        """Log a warning that comes from no task."""
        self._log(warning)
        self._announce()

    def record_fault(self, fault: Fault) -> None:
        """Log a fault at the microscope, whether or not its frame has been stored or ever will be."""
        self._log(RunWarning(ACQUISITION, fault.message), fault.frame)
        self._announce()

    def _write(self, result: Result) -> None:
        match result:
            case FrameTracked():
                self._write_frame(result)
            case PositionEnded():
                for warning in result.warnings:
                    self._log(warning)
                if result.step:
                    self._writer.fill_in(result.times_s, result.stage_um)
                    self._write_step(result.step, finished=True)
            case SourceWarning():
                self.first_unreadable = self.first_unreadable or result.unreadable
                self._log(RunWarning("source", result.message))
            case DetectorFailed():
                self._log(RunWarning(DETECTOR, f"{result.error} {RECORDED}"), result.frame)
            case StartOver():
                self._log(RunWarning(STRAY_START, f"{result.message} That was left out."), result.frame)
                self._writer.remove_provisional_frames()
                self._newest_frame = -1

    def _write_frame(self, tracked: FrameTracked) -> None:
        frame = tracked.step.rows.frame
        for fault in tracked.faults:
            self._log(RunWarning(ACQUISITION, fault.message), fault.frame)
        warnings = list(tracked.warnings)
        if self._is_live:
            waiting = self._board.position(self._name).frames_available - frame - 1
            warnings += self._pace.check(frame, waiting)
        self._writer.write_frame(tracked.rows, _lag_s(tracked) if self._is_live else None)
        self._write_step(tracked.step, finished=False, warnings=warnings)

    def _write_step(self, step: Step, finished: bool, warnings: Sequence[RunWarning] = ()) -> None:
        if self._upgrade:
            software, message = self._upgrade
            self._upgrade = None
            self._log(RunWarning("upgrade", message))
            self._run.note_upgrade(software)
        self._writer.describe(step.description)
        self._logged.event_count += self._writer.write_update(step.rows, finished)
        self._newest_frame = step.rows.frame
        if step.checkpoint:
            self._writer.write_state(step.checkpoint.state.packed())
        for warning in warnings:
            self._log(warning)
        if step.quality:
            self._logged.event_count += self._writer.write_quality(step.quality, step.rows.frame)

    def _log(self, warning: RunWarning, frame: int | None = None) -> None:
        """Log a warning about a frame, by default the newest, unless the same words have been logged before."""
        newest_frame = max(0, self._newest_frame)
        frame = newest_frame if frame is None else frame
        if self._writer.warn(warning, frame, at_frame=max(frame, newest_frame)):
            self._logged.event_count += 1
            self._logged.warnings.append(warning.message)

    def _announce(self) -> None:
        for message in self._logged.warnings:
            self._board.show_warning(self._name, message)
        if self._logged.event_count:
            self._on_events(self._name)
        self._logged = _Logged()


def _lag_s(tracked: FrameTracked) -> float:
    """The time since the frame was complete or, if a worker read it, the time that its stages took."""
    if tracked.ready_s is None:
        return sum(tracked.stage_s.values())
    return time.monotonic() - tracked.ready_s
