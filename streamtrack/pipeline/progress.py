"""How a run is going. The pipeline writes it; a view reads it from its own thread, and never holds it up."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Self

from natsort import natsort_key

from streamtrack.columns import section
from streamtrack.pipeline.health import Health
from streamtrack.pipeline.watch import SearchWatch, Watch
from streamtrack.runs.grading.grader import Quality
from streamtrack.runs.position import Position
from streamtrack.runs.quality import stored_quality
from streamtrack.sources.axes import Layout
from streamtrack.updates import Division, Update

HISTORY_POINTS = 512
RECENT_DIVISIONS = 32
RECENT_WARNINGS = 100


@dataclass
class PositionProgress:
    name: str
    delay_frames: int = 0
    watch: Watch = field(default_factory=Watch)
    layout: Layout | None = None
    """With the calibration that applies."""
    update: Update | None = None
    frames_done: int = 0
    """Counted from frame 0, so it includes missing frames and those of before a resume."""
    frames_committed: int = 0
    frames_now: int = 0
    """Tracked by this process."""
    cells: int = 0
    diameter_px: float | None = None
    lag_s: float = 0.0
    """From when a frame was ready, or else from its reading, to the storing of its result."""
    statuses: Counter[str] = field(default_factory=Counter)
    counts: list[int] = field(default_factory=list)
    """Cells in every `count_stride`th frame. The stride doubles whenever the list is full."""
    count_stride: int = 1
    troubles: tuple[str, ...] = ()
    model_name: str | None = None
    quality: Quality | None = None
    """None during its first frames."""
    finished: bool = False

    @classmethod
    def recalled(cls, stored: Position) -> Self:
        facts = stored.facts()
        own = cls(stored.name, facts.get("settings", {}).get("delay_frames", 0), finished=facts["finished"])
        for frame, cells in stored.cell_counts():
            own.count(frame, cells)
        own.frames_committed, own.statuses = facts["frontier"] + 1, Counter(stored.event_counts())
        own.troubles = tuple(Health.restored(section("health", stored.state())).troubles())
        own.model_name = facts.get("model")
        own.quality = stored_quality(stored)
        return own

    @property
    def frames_waiting(self) -> int:
        return 0 if self.finished else max(0, self.watch.available - self.frames_done)

    def count(self, frame: int, cells: int) -> None:
        self.frames_done, self.cells = frame + 1, cells
        if frame >= len(self.counts) * self.count_stride:
            self.counts.append(cells)
        if len(self.counts) > HISTORY_POINTS:
            self.counts, self.count_stride = self.counts[::2], 2 * self.count_stride


@dataclass
class Progress:
    device: str
    search: SearchWatch = field(default_factory=SearchWatch)
    began_s: float = field(default_factory=time.monotonic)
    positions: tuple[PositionProgress, ...] = ()
    """In the order of their names."""
    stage_s: dict[str, float] = field(default_factory=dict)
    divisions: tuple[tuple[str, Division], ...] = ()
    """The latest word on each recent division, with its position, newest first."""
    warnings: tuple[tuple[str, str], ...] = ()
    """The recent ones with their positions, oldest first."""
    unreported: deque[tuple[str, Division | str]] = field(default_factory=lambda: deque(maxlen=10_000))
    """Divisions and warnings, for a log to take. If it falls this far behind, the oldest are only in the store."""
    workers: int = 0
    """Other processes that track for this one."""
    stopped: bool = False
    finished: bool = False

    def total(self, name: str) -> int:
        return sum(getattr(position, name) for position in self.positions)

    @property
    def confirmed(self) -> int:
        return sum(position.statuses["confirmed"] for position in self.positions)

    def add(self, *positions: PositionProgress) -> None:
        self.positions = tuple(sorted((*self.positions, *positions), key=lambda own: natsort_key(own.name)))

    def time_stages(self, **seconds: float) -> None:
        """Smoothed over about five frames."""
        self.stage_s = {name: 0.8 * self.stage_s.get(name, now) + 0.2 * now for name, now in seconds.items()}

    def show(self, position: PositionProgress, update: Update) -> None:
        position.update, position.frames_committed = update, update.frontier + 1
        if update.events:
            position.statuses.update(event.status for event in update.events)
            said = [(position.name, event) for event in update.events]
            self.unreported.extend(said)
            latest = {(name, event.event_id): (name, event) for name, event in (*reversed(self.divisions), *said)}
            self.divisions = tuple(reversed(latest.values()))[:RECENT_DIVISIONS]

    def warn(self, position: str, message: str) -> None:
        self.warnings = (*self.warnings[1 - RECENT_WARNINGS :], (position, message))
        self.unreported.append((position, message))
