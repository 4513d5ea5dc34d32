"""A finished file that holds one movie or several, read a frame at a time."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import Choice, Index, Stack, choose_planes
from streamtrack.sources.limits import require_countable
from streamtrack.sources.locations import is_gone
from streamtrack.sources.protocol import Frames, Watch, pause

TRIES, RETRY_S = 3, 0.1
Result = TypeVar("Result")
Reader = Callable[[Index], Array]
Opener = Callable[[], contextlib.AbstractContextManager[tuple[Stack, Reader]]]


class Lost(StreamtrackError):
    """The source as a whole is out of reach. A live run waits for it, and any other stops."""

    @classmethod
    def at(cls, where: object) -> Self:
        """The error for this file, folder or store."""
        return cls(f"Lost {where}. Once it is back, run the same command again.")


@dataclass(frozen=True)
class Movie:
    """The file is open only while its frames are read."""

    file: Path
    open: Opener
    choice: Choice
    position: int = 0
    """Along the axis p, if there is one."""
    stated_axes: str | None = None
    """Those that the file names, if they are known without opening the movie."""

    def frames(self, start: int, watch: Watch) -> Frames:
        with contextlib.ExitStack() as opened:
            with must_open(self.file):
                stack, read = opened.enter_context(self.open())
            watch.stack = stack
            planes = choose_planes(stack, self.choice, self.position)
            watch.layout = planes.layout
            watch.available = watch.planned = stack.shape[planes.axes.index("t")]
            require_countable(watch.available, self.file)
            for t in range(start, watch.available):
                began, watch.due = time.monotonic(), t
                read_frame = partial(read, planes.index(t))
                pixels = yield from retried(read_frame, t, self.file, watch, lambda: is_gone(self.file))
                # Planes that a cancelled acquisition never took read as zeros.
                if pixels is not None and (planes.labels or pixels.any()):
                    image = planes.frame(pixels)
                    watch.read_s = time.monotonic() - began
                    yield Frame(t, image, time_s=stack.times_s.get(t), stage_um=stack.stage_um)


def retried(
    read: Callable[[], Result], index: int, where: Path, watch: Watch, is_lost: Callable[[], bool]
) -> Generator[None, None, Result | None]:
    """None if the frame cannot be read, which is then on record. `is_lost` says if the whole source has gone."""
    for tries in range(1, TRIES + 1):
        try:
            return read()
        except StreamtrackError:
            raise
        except Exception as error:  # each codec has errors of its own
            if tries == TRIES:
                if is_lost():
                    raise Lost.at(where) from error
                watch.give_up(index, where, error)
                break
        yield from pause(RETRY_S)
    return None


@contextlib.contextmanager
def must_open(file: Path) -> Iterator[None]:
    try:
        yield
    except StreamtrackError:
        raise
    except Exception as error:  # each reader has errors of its own
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise StreamtrackError(f"Cannot read {file}: {reason}. Check that it is whole, or save it anew.") from error


def stills_among(movies: Mapping[str, object], given_axes: str | None) -> list[str]:
    """The names of snapshots and overviews that were saved beside time series, if there are any such."""
    axes = {name: movie.stated_axes if isinstance(movie, Movie) else None for name, movie in movies.items()}
    stills = [name for name, stated in axes.items() if stated and "t" not in stated]
    if given_axes and len(stills) == len(movies):  # time has been saved under another name
        stills = [name for name, stated in axes.items() if stated and len(stated) != len(given_axes)]
    return stills if len(stills) < len(movies) else []


def position_names(names: Sequence[str]) -> list[str]:
    """For the movies of one file: their own names where those tell them apart. A sole movie needs none."""
    counts = Counter(names)
    if len(names) == 1:
        return [""]
    return [name if name and counts[name] == 1 else f"{name} {k}".strip() for k, name in enumerate(names)]
