"""What the pipeline asks of a source.

No source blocks. One that has nothing yet yields None, and is asked again, so one thread can serve every position.
"""

import threading
import time
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from streamtrack.frames import Frame
from streamtrack.sources.axes import Layout, Stack

Frames = Generator[Frame | None, None, None]
Found = Generator[tuple[str, "Source"] | None, None, None]
FrameFiles = dict[str, list[str]]
"""The names of one frame's files in their folders, under "images" and "labels"."""
SOLE_POSITION = "0"
"""The name of the position of a source that is one movie."""
RECORDED = "It is recorded as missing."
RETRY_GRACES = 5
"""For how many grace periods a frame that is absent or unreadable is given, once a later one has begun."""


@dataclass
class Following:
    """How to wait for frames that do not exist yet. All positions of an acquisition share one."""

    idle_timeout_s: float | None = None
    """Take the acquisition as ended once nothing has been written, at any position, for this long."""
    poll_s: float = 0.025
    grace_s: float = 1.0
    """How long a frame with missing files is given once a later frame has begun."""
    heard_s: float = field(default_factory=time.monotonic)
    signed_off: set[str] = field(default_factory=set)
    """The stores whose writer has closed them. It says so only at the positions that got a frame."""

    def hear(self) -> None:
        """Note a sign of the writer."""
        self.heard_s = time.monotonic()

    @property
    def idle(self) -> bool:
        return self.idle_timeout_s is not None and time.monotonic() - self.heard_s > self.idle_timeout_s


@dataclass(frozen=True)
class Past:
    """What a run already holds of a position, by frame. A folder numbers its remaining and new files by it."""

    files: Mapping[int, FrameFiles] = field(default_factory=dict)
    times_s: Mapping[int, float] = field(default_factory=dict)


@dataclass
class Watch:
    """Written by a source, and read by any thread that wants to know how reading goes."""

    stack: Stack | None = None
    layout: Layout | None = None
    """Both are known before the first frame is handed over. They may have gained metadata after the last."""
    available: int = 0
    """One more than the highest frame index that has data so far."""
    planned: int | None = None
    """How many frames there will be in the end, if known."""
    due: int = 0
    """The frame that is waited for. None before it is still to come."""
    waiting_for: str = ""
    """In words, while the source waits."""
    read_s: float = 0.0
    """Time spent reading the last frame, without waiting."""
    queued_s: float = 0.0
    """For how long the last frame had been ready before that, if known."""
    preview: bytes | None = None
    """A JPEG of the last frame, from a source that has no pixels."""
    files: FrameFiles = field(default_factory=dict)
    """Those of the last frame, if it came from a folder."""
    timed_by_name: bool = False
    """Nothing but the times in its files' names numbers the frames."""
    past: Past = field(default_factory=Past)
    """The one field that the source is told, before its frames are asked for."""
    archived: set[int] = field(default_factory=set)
    """Frames of the past whose files have been moved away, so that they cannot be compared with the run."""
    warnings: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """Why each frame that is given up cannot be read. Those have a warning too."""

    def give_up(self, index: int, where: object, problem: object) -> None:
        self.unreadable.append(f"Cannot read frame {index} of {where}: {problem}.")
        self.warnings.append(f"{self.unreadable[-1]} {RECORDED}")

    def take_warnings(self) -> tuple[list[str], list[str]]:
        """And the unreadable frames."""
        taken = self.warnings[:], self.unreadable[:]
        del self.warnings[:], self.unreadable[:]
        return taken


@dataclass
class Search:
    """The same for the search for positions."""

    wake: threading.Event = field(default_factory=threading.Event)
    """A source that is told of new frames sets this, so that they need not wait for the next poll."""
    waiting_for: str = ""
    settled: bool = False
    """The positions found so far are all that were announced, although more could come."""
    warnings: list[str] = field(default_factory=list)


class Source(Protocol):
    def frames(self, start: int, watch: Watch) -> Frames:
        """One position's complete frames with index >= start, in order, until the acquisition ends."""
        ...


class Acquisition(Protocol):
    def positions(self, search: Search) -> Found:
        """Each position once, by name, until no more can come."""
        ...


def pause(seconds: float) -> Generator[None, None, None]:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        yield None
