"""What a source is given, and what it yields.

An `Acquisition` yields its positions, and each position is a `Source` that yields its frames. `track` takes an
acquisition. One class can be both, and can be this short:

    class Noise:
        def positions(self) -> Search:
            yield FoundPosition("0", self)

        def read(self, start: int, past: Past) -> Reading:
            yield Description(Layout((64, 64), "float64", "tyx"), available=10, planned=10)
            for t in range(start, 10):
                yield ReadFrame(Frame(t, np.random.default_rng(t).random((64, 64))))

No source blocks. One that has nothing new yields `Waiting` and is asked again, so one thread can serve many.

Intensities are measured in `Frame.channels`. A frame of your own source that has none is measured on its image.
"""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

from streamtrack.frames import Frame
from streamtrack.sources.axes import Layout, Stack

FrameFiles = dict[str, list[str]]
"""The names of one frame's files in their folders, under "images" and "labels"."""
SOLE_POSITION = "0"
"""The name of the position of a source that is one movie."""
RECORDED = "It is recorded as missing."
"""The sentence that ends a warning about a frame that has been given up."""


@dataclass(frozen=True)
class Past:
    """What a run already holds of a position. A folder numbers its remaining and new files by it."""

    files: Mapping[int, FrameFiles] = field(default_factory=dict)
    """The files of each stored frame, by its index."""
    times_s: Mapping[int, float] = field(default_factory=dict)
    """The timestamp of each stored frame, by its index."""
    planned: int | None = None
    """The number of frames that was planned when the source was last read. A store that is full no longer shows it."""
    frames: tuple[int, ...] = ()
    """The index of each stored frame, in order. Runs of version 0.2.0 have these, but no `files`."""


@dataclass(frozen=True)
class Description:
    """What a source knows of itself. It comes before the first frame, and holds until the next one comes."""

    layout: Layout | None = None
    """What each frame is like. It is None until the channel and the planes have been chosen."""
    stack: Stack | None = None
    """The stored pixels as a whole, if there are any. They may gain metadata after the last frame."""
    available: int = 0
    """One more than the highest frame index that has data so far."""
    planned: int | None = None
    """How many frames there will be in the end, if that is known."""
    is_renumbered: bool = False
    """Whether the frames are those of a table that gives them other numbers, or only times."""


@dataclass(frozen=True, eq=False)
class ReadFrame:
    """A complete frame, and how it was read."""

    frame: Frame
    read_s: float = 0.0
    """The time spent reading it, without waiting."""
    queued_s: float = 0.0
    """For how long it had been ready before that, if that is known."""
    preview: bytes | None = None
    """A JPEG of the frame, from a source that has no pixels."""
    files: FrameFiles = field(default_factory=dict)
    """The frame's files, if it came from a folder."""
    timed_by_name: bool = False
    """Nothing but the times in its files' names gives it its index."""


@dataclass(frozen=True)
class Waiting:
    """There is no new frame yet. Ask again later."""

    reason: str
    """What is waited for, to be shown after "waiting for"."""
    due: int = 0
    """No frame before this one is still to come."""


@dataclass(frozen=True)
class Unreadable:
    """A frame that has been given up because it cannot be read."""

    index: int
    message: str

    @classmethod
    def because(cls, problem: object, index: int, where: object) -> Self:
        """Give up a frame of the file, folder or store `where`."""
        return cls(index, f"Cannot read frame {index} of {where}: {problem}.")

    @property
    def warning(self) -> str:
        """The message as a run's log has it."""
        return f"{self.message} {RECORDED}"


@dataclass(frozen=True)
class Archived:
    """A frame of the `Past` whose files have been moved away, so that it cannot be compared with the run."""

    index: int


@dataclass(frozen=True)
class Notice:
    """A warning for the user."""

    message: str


Item = Description | ReadFrame | Waiting | Unreadable | Archived | Notice
Reading = Generator[Item, None, None]
"""What `Source.read` returns."""


class Source(Protocol):
    """One position of an acquisition."""

    def read(self, start: int, past: Past) -> Reading:
        """Yield the complete frames with index >= start, in order, until the acquisition ends."""
        ...


class FoundPosition(NamedTuple):
    """A position that an acquisition has found."""

    name: str
    source: Source


@dataclass(frozen=True)
class Searching:
    """There is no new position yet. Ask again later."""

    reason: str = ""
    """What is waited for, to be shown after "waiting for". It is empty if nothing is amiss."""
    settled: bool = False
    """The positions found so far are all that were announced, although more could come."""


Search = Generator[FoundPosition | Searching | Notice, None, None]
"""What `Acquisition.positions` returns."""


class Acquisition(Protocol):
    """A set of positions. Its search and its positions may each be read from another thread."""

    def positions(self) -> Search:
        """Yield each position once, until no more can come."""
        ...
