"""What a source and the search for positions have said so far, kept where other threads can see it."""

import contextlib
import threading
from collections.abc import Generator
from dataclasses import dataclass, field

from streamtrack.frames import Frame
from streamtrack.sources.axes import Layout, Stack
from streamtrack.sources.protocol import Archived, Description, Notice, ReadFrame, Reading, Unreadable, Waiting

Frames = Generator[Frame | None, None, None]


@dataclass
class Watch:
    """The latest of each kind that a position's source has yielded."""

    stack: Stack | None = None
    layout: Layout | None = None
    available: int = 0
    planned: int | None = None
    waiting_for: str = ""
    last: ReadFrame | None = None
    archived: set[int] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)

    def frames(self, reading: Reading) -> Frames:
        """Yield a source's frames, and None while it waits. All else that it says is noted here."""
        with contextlib.closing(reading):
            for item in reading:
                match item:
                    case Description():
                        self.stack = item.stack or self.stack
                        self.layout = item.layout or self.layout
                        self.available = item.available
                        self.planned = item.planned
                    case ReadFrame():
                        self.last = item
                        self.waiting_for = ""
                        yield item.frame
                        self.last = None
                    case Waiting():
                        self.waiting_for = item.reason
                        yield None
                    case Unreadable():
                        self.unreadable.append(item.message)
                        self.warnings.append(item.warning)
                    case Archived():
                        self.archived.add(item.index)
                    case Notice():
                        self.warnings.append(item.message)

    def take_warnings(self) -> tuple[list[str], list[str]]:
        """Return and forget the warnings, and the messages of the unreadable frames."""
        taken = self.warnings[:], self.unreadable[:]
        del self.warnings[:], self.unreadable[:]
        return taken


@dataclass
class SearchWatch:
    """The latest that the search for positions has yielded."""

    wake: threading.Event = field(default_factory=threading.Event)
    waiting_for: str = ""
    settled: bool = False
    warnings: list[str] = field(default_factory=list)
