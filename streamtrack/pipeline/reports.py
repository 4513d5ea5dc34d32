"""What passes between a session and its crews. It may cross to another process, so it is all plain values."""

from dataclasses import dataclass, field
from typing import Any

from streamtrack.columns import State
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.upgrade import Upgrade
from streamtrack.pipeline.watch import Watch
from streamtrack.runs.grading.grader import Quality
from streamtrack.runs.log import Fault, Warning_
from streamtrack.runs.position_writer import Checkpoint, FrameNote
from streamtrack.sources.axes import Layout, Stack
from streamtrack.sources.protocol import Past
from streamtrack.updates import Update


@dataclass(frozen=True, eq=False)
class Assignment:
    """Track this position, from where the run has it."""

    ticket: int
    """New each time that a position is handed out. Only reports that bear its latest ticket are stored."""
    name: str
    checkpoint: Checkpoint | None
    finished: bool
    watch: Watch
    software: dict[str, Any]
    """The version and the models that track it now."""
    upgrade: Upgrade | None
    past: Past


@dataclass(frozen=True, eq=False)
class Description:
    layout: Layout
    """With the calibration that applies."""
    facts: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Tracked:
    note: FrameNote
    detections: Detections
    preview: bytes | None
    device: str
    lag_s: float
    troubles: tuple[str, ...]


@dataclass(eq=False)
class Report:
    """A frame, the position's end, its failure, or only warnings."""

    ticket: int
    warnings: list[Warning_] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    description: Description | None = None
    tracked: Tracked | None = None
    update: Update | None = None
    """Of the frame, or of committing the window at the end."""
    state: State = field(default_factory=dict)
    stage_s: dict[str, float] = field(default_factory=dict)
    ended: bool = False
    stack: Stack | None = None
    """At the end: all that the source says of itself by now."""
    failure: StreamtrackError | None = None
    upgraded: bool = False
    """This is the position's first result since an upgrade."""
    faults: list[Fault] = field(default_factory=list)
    quality: Quality | None = None
    """The position's grade after the update, once it has one."""

    @property
    def last(self) -> bool:
        return self.ended or self.failure is not None
