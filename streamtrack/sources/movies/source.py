"""A finished file that holds one movie or several, read a frame at a time."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import Choice, Index, Stack
from streamtrack.sources.limits import require_countable
from streamtrack.sources.locations import is_gone
from streamtrack.sources.planes import choose_planes
from streamtrack.sources.protocol import Description, Past, ReadFrame, Reading, Source, Unreadable
from streamtrack.sources.retrying import cannot_read_yet, retried

PixelReader = Callable[[Index], Array]
Opener = Callable[[], contextlib.AbstractContextManager[tuple[Stack, PixelReader]]]


@dataclass(frozen=True)
class Movie:
    """One movie in a file. The file is open only while its frames are read."""

    file: Path
    open: Opener
    """Opens the movie, and gives its metadata and a function that reads a part of its pixels."""
    choice: Choice
    position: int = 0
    """The position's index along the axis p, if there is one."""
    stated_axes: str | None = None
    """The axes that the file names, if they are known without opening the movie."""

    def read(self, start: int, past: Past) -> Reading:
        """Yield the frames from `start` on."""
        with contextlib.ExitStack() as opened:
            with must_open(self.file):
                stack, read_pixels = opened.enter_context(self.open())
            is_lost = partial(is_gone, self.file)
            yield from read_frames(stack, read_pixels, self.choice, self.position, start, self.file, is_lost)


def read_frames(
    stack: Stack,
    read_pixels: PixelReader,
    choice: Choice,
    position: int,
    start: int,
    where: object,
    is_lost: Callable[[], bool] = lambda: False,
) -> Reading:
    """Yield the frames of a finished stack from `start` on. `where` and `is_lost` are as for `retried`."""
    yield Description(stack=stack)
    planes = choose_planes(stack, choice, position)
    length = stack.shape[planes.axes.index("t")]
    require_countable(length, stack.name)
    yield Description(planes.layout, stack, available=length, planned=length)
    for t in range(start, length):
        began_s = time.monotonic()
        pixels = yield from retried(partial(read_pixels, planes.index(t)), cannot_read_yet(t), where, is_lost)
        if isinstance(pixels, Unreadable):
            yield pixels
        elif planes.labels or pixels.any():  # planes that a cancelled acquisition never took read as zeros
            frame = Frame(t, planes.frame(pixels), time_s=stack.times_s.get(t), stage_um=stack.stage_um)
            yield ReadFrame(frame, read_s=time.monotonic() - began_s)


@dataclass(frozen=True)
class Contents:
    """What a file holds."""

    movies: Mapping[str, Source]
    """By the name of their position. A sole movie has the name ""."""
    other_files: set[str] = field(default_factory=set)
    """The names of the files beside it in which its movies go on."""
    warnings: list[str] = field(default_factory=list)


@contextlib.contextmanager
def must_open(file: Path) -> Iterator[None]:
    """Turn whatever a library raises in this block into an error that names the file."""
    try:
        yield
    except StreamtrackError:
        raise
    except Exception as error:  # each reader has errors of its own
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise StreamtrackError(f"Cannot read {file}: {reason}. Check that it is whole, or save it anew.") from error


def stills_among(movies: Mapping[str, object], given_axes: str | None) -> list[str]:
    """Return the names of the snapshots and overviews that were saved beside time series."""
    axes = {name: movie.stated_axes for name, movie in movies.items() if isinstance(movie, Movie)}
    stills = [name for name, stated in axes.items() if stated and "t" not in stated]
    if given_axes and len(stills) == len(movies):  # time has been saved under another name
        stills = [name for name, stated in axes.items() if stated and len(stated) != len(given_axes)]
    return stills if len(stills) < len(movies) else []


def position_names(names: Sequence[str]) -> list[str]:
    """Name the movies of one file. A name that is absent or repeated gets a number, and a sole movie needs none."""
    if len(names) == 1:
        return [""]
    counts = Counter(names)
    return [name if name and counts[name] == 1 else f"{name} {number}".strip() for number, name in enumerate(names)]
