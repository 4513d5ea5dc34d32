"""How a run is going, as frozen values that a view can take at any time without holding up the tracking."""

import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from natsort import natsort_key

from streamtrack.columns import section
from streamtrack.pipeline.health import Health
from streamtrack.runs.grading.grader import Quality
from streamtrack.runs.position import Position
from streamtrack.sources.axes import Layout
from streamtrack.updates import Division, Update

if TYPE_CHECKING:  # `status` needs no tracker
    from streamtrack.pipeline.results import FrameTracked, Step

HISTORY_POINTS = 512
RECENT_DIVISIONS = 32
RECENT_WARNINGS = 100
RECENT_NOTICES = 10_000


@dataclass(frozen=True)
class CellCounts:
    """The number of cells in every `stride`th frame. The stride doubles whenever there are too many counts."""

    counts: tuple[int, ...] = ()
    stride: int = 1

    def after(self, frame: int, cells: int) -> "CellCounts":
        """The counts with one more frame taken in."""
        if frame < len(self.counts) * self.stride:
            return self
        counts = (*self.counts, cells)
        if len(counts) > HISTORY_POINTS:
            return CellCounts(counts[::2], 2 * self.stride)
        return CellCounts(counts, self.stride)


@dataclass(frozen=True)
class PositionProgress:
    """How far one position is."""

    name: str
    delay_frames: int = 0
    layout: Layout | None = None
    """With the calibration that applies."""
    update: Update | None = None
    """The latest."""
    frames_done: int = 0
    """Counted from frame 0, so it includes missing frames and those of before a resume."""
    frames_committed: int = 0
    frames_now: int = 0
    """Tracked in this session."""
    frames_available: int = 0
    """How many the source has so far."""
    frames_planned: int | None = None
    waiting_for: str = ""
    """In words, while the source has nothing new."""
    cells: int = 0
    history: CellCounts = CellCounts()
    divisions: int = 0
    """How many are confirmed."""
    diameter_px: float | None = None
    lag_s: float = 0.0
    """From when the latest frame was complete to the storing of its result."""
    troubles: tuple[str, ...] = ()
    """The health warnings that have not cleared."""
    model_name: str | None = None
    quality: Quality | None = None
    """None during its first frames."""
    finished: bool = False

    @classmethod
    def of_stored(cls, stored: Position) -> Self:
        """The progress that a run's files show."""
        metadata = stored.metadata()
        history = CellCounts()
        frame = -1
        cells = 0
        for frame, cells in stored.cell_counts():
            history = history.after(frame, cells)
        return cls(
            name=stored.name,
            delay_frames=metadata.delay_frames,
            frames_done=frame + 1,
            frames_committed=metadata.frontier + 1,
            cells=cells,
            history=history,
            divisions=stored.event_counts().get("confirmed", 0),
            troubles=Health.restored(section("health", stored.state())).troubles(),
            model_name=metadata.model_name,
            quality=metadata.quality,
            finished=metadata.finished,
        )

    @property
    def frames_waiting(self) -> int:
        """How many frames the source has that are not tracked yet."""
        return 0 if self.finished else max(0, self.frames_available - self.frames_done)


class Notice(NamedTuple):
    """A division or a warning, for a log to print."""

    number: int
    """Counts from 0 within a session."""
    position: str
    subject: Division | str


@dataclass(frozen=True)
class Progress:
    """How far a run is at one moment."""

    device: str
    positions: tuple[PositionProgress, ...] = ()
    """In the order of their names."""
    began_s: float = field(default_factory=time.monotonic)
    waiting_for: str = ""
    """In words, while no position has been found."""
    stage_s: Mapping[str, float] = field(default_factory=dict)
    """How long each stage takes for a frame, smoothed over about five."""
    divisions: tuple[tuple[str, Division], ...] = ()
    """The latest word on each recent division, with its position, newest first."""
    warnings: tuple[tuple[str, str], ...] = ()
    """The recent ones with their positions, oldest first."""
    notices: tuple[Notice, ...] = ()
    """The recent ones, oldest first. Older ones are only in the run."""
    workers: int = 0
    """How many other processes track for this one."""
    stopped: bool = False
    finished: bool = False

    def total(self, name: str) -> int:
        """The sum over all positions of one of their counts, such as "frames_done"."""
        return sum(getattr(position, name) for position in self.positions)

    @property
    def confirmed(self) -> int:
        """How many divisions are confirmed."""
        return self.total("divisions")


class ProgressBoard:
    """Keeps the progress current. One thread writes to it, and any may take a `snapshot`."""

    def __init__(self, device: str, positions: Iterable[PositionProgress]) -> None:
        self._run = Progress(device)
        self._positions: dict[str, PositionProgress] = {}
        self._notices: deque[Notice] = deque(maxlen=RECENT_NOTICES)
        self.add(positions)

    def snapshot(self) -> Progress:
        """The progress as it stands now."""
        return replace(self._run, positions=tuple(self._positions.copy().values()), notices=tuple(self._notices))

    def position(self, name: str) -> PositionProgress:
        """The progress of one position."""
        return self._positions[name]

    def add(self, positions: Iterable[PositionProgress]) -> None:
        """List those of the positions that are not listed yet."""
        every = {position.name: position for position in positions} | self._positions
        self._positions = {name: every[name] for name in sorted(every, key=natsort_key)}

    def change(self, **fields: Any) -> None:
        """Set fields of the whole run's `Progress`."""
        self._run = replace(self._run, **fields)

    def change_position(self, name: str, **fields: Any) -> None:
        """Set fields of one `PositionProgress`."""
        self._positions[name] = replace(self._positions[name], **fields)

    def show_frame(self, name: str, tracked: "FrameTracked", lag_s: float, store_s: float, is_behind: bool) -> None:
        """Take in a frame that has been stored."""
        position = self._positions[name]
        rows = tracked.rows
        self._show_step(
            name,
            tracked.step,
            frames_done=rows.frame + 1,
            frames_now=position.frames_now + 1,
            cells=rows.cells,
            history=position.history.after(rows.frame, rows.cells),
            diameter_px=rows.note.diameter_px,
            model_name=rows.note.model_name,
            lag_s=lag_s,
            troubles=(*tracked.troubles, "lag") if is_behind else tracked.troubles,
            finished=False,
        )
        usual_s = self._run.stage_s
        latest_s = tracked.stage_s | {"store": store_s}
        stage_s = {stage: 0.8 * usual_s.get(stage, took_s) + 0.2 * took_s for stage, took_s in latest_s.items()}
        self.change(stage_s=stage_s, device=tracked.device or self._run.device)

    def show_end(self, name: str, step: "Step | None") -> None:
        """Take in the end of a position. Only a single position is shown as a map, which needs its update."""
        if step:
            self._show_step(name, step)
        update = self._positions[name].update if len(self._positions) == 1 else None
        self.change_position(name, finished=True, update=update)

    def reset(self, name: str) -> None:
        """Forget the frames of a position that starts over."""
        position = self._positions[name]
        self._positions[name] = PositionProgress(
            name, position.delay_frames, frames_available=position.frames_available
        )

    def show_warning(self, name: str, message: str) -> None:
        """Take in a warning that has been logged."""
        self.change(warnings=(*self._run.warnings[1 - RECENT_WARNINGS :], (name, message)))
        self._add_notice(name, message)

    def _show_step(self, name: str, step: "Step", **fields: Any) -> None:
        position = self._positions[name]
        confirmed = [division for division in step.divisions if division.status == "confirmed"]
        self.change_position(
            name,
            layout=step.layout,
            delay_frames=step.description.settings["delay_frames"],
            update=step.update or position.update,
            frames_committed=step.rows.frontier + 1,
            divisions=position.divisions + len(confirmed),
            quality=step.quality or position.quality,
            **fields,
        )
        if step.divisions:
            for division in step.divisions:
                self._add_notice(name, division)
            oldest_first = [*reversed(self._run.divisions), *((name, division) for division in step.divisions)]
            self.change(divisions=latest_divisions(oldest_first))

    def _add_notice(self, name: str, subject: Division | str) -> None:
        number = self._notices[-1].number + 1 if self._notices else 0
        self._notices.append(Notice(number, name, subject))


def latest_divisions(oldest_first: Iterable[tuple[str, Division]]) -> tuple[tuple[str, Division], ...]:
    """The last announcement of each recent division, with its position, newest first."""
    latest = {(name, division.event_id): (name, division) for name, division in oldest_first}
    return tuple(reversed(latest.values()))[:RECENT_DIVISIONS]
