"""How a run is going. The pipeline writes it; a view reads it from its own thread, and never holds it up."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field

from streamtrack.sources.source import Watch
from streamtrack.updates import Division, Update

HISTORY_POINTS = 512
RECENT_DIVISIONS = 32


@dataclass
class Progress:
    device: str
    delay_frames: int
    watch: Watch = field(default_factory=Watch)
    began_s: float = field(default_factory=time.monotonic)
    update: Update | None = None
    frames_done: int = 0
    """Counted from frame 0, so it includes missing frames and those of before a resume."""
    frames_now: int = 0
    """Tracked by this process."""
    cells: int = 0
    diameter_px: float | None = None
    lag_s: float = 0.0
    """From a frame's reading to the storing of its result."""
    stage_s: dict[str, float] = field(default_factory=dict)
    statuses: Counter[str] = field(default_factory=Counter)
    divisions: tuple[Division, ...] = ()
    """The latest word on each recent division, newest first."""
    counts: list[int] = field(default_factory=list)
    """Cells in every `count_stride`th frame. The stride doubles whenever the list is full."""
    count_stride: int = 1
    unreported: deque[Division] = field(default_factory=lambda: deque(maxlen=10_000))
    """For a log to take from. If it falls this far behind, the oldest are only in the store."""
    warnings: tuple[str, ...] = ()
    finished: bool = False

    @property
    def frames_waiting(self) -> int:
        return 0 if self.finished else max(0, self.watch.available - self.frames_done)

    def time_stages(self, **seconds: float) -> None:
        """Smoothed over about five frames."""
        self.stage_s = {name: 0.8 * self.stage_s.get(name, now) + 0.2 * now for name, now in seconds.items()}

    def count(self, frame: int, cells: int) -> None:
        self.frames_done, self.cells = frame + 1, cells
        if frame >= len(self.counts) * self.count_stride:
            self.counts.append(cells)
        if len(self.counts) > HISTORY_POINTS:
            self.counts, self.count_stride = self.counts[::2], 2 * self.count_stride

    def show(self, update: Update) -> None:
        self.update = update
        self.statuses.update(event.status for event in update.events)
        self.unreported.extend(update.events)
        latest = {event.event_id: event for event in (*self.divisions, *update.events)}
        self.divisions = tuple(latest[event_id] for event_id in sorted(latest, reverse=True)[:RECENT_DIVISIONS])
