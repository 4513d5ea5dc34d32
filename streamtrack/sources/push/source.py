"""The frames that have been pushed for one position, as a source."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol

from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Choice
from streamtrack.sources.limits import MOST_STRAY_FRAMES
from streamtrack.sources.protocol import Notice, Past, ReadFrame, Reading, Waiting
from streamtrack.sources.push.assembly import Assembly, Taken
from streamtrack.sources.push.spill import Shot, Spill
from streamtrack.units import Calibration


@dataclass
class Queue:
    """What has been pushed for one position and not been read yet."""

    shots: deque[Shot] = field(default_factory=deque)
    next_index: int = 0
    lost: deque[tuple[int, str]] = field(default_factory=deque)
    """Frames that were given up, and why."""


class Sender(Protocol):
    """What a position asks of the `Feed` that fills its queue."""

    choice: Choice

    @property
    def closed(self) -> bool:
        """Whether no more frames will come."""
        ...

    def calibration_of(self, position: str) -> Calibration:
        """Return the units of a position."""
        ...

    def take_warnings(self) -> list[Notice]:
        """Return the warnings that nobody has taken yet."""
        ...


@dataclass(frozen=True)
class PushedPosition:
    """One position of a `Feed`. Its frames can be read only once."""

    feed: Sender
    queue: Queue
    spill: Spill

    def read(self, start: int, past: Past) -> Reading:
        """Yield each frame once all its images have been pushed, or a later frame has begun."""
        assembly = Assembly(self.feed.choice)
        images: list[Taken] = []
        due = start
        # Until a frame has been made, one that cannot be cut may be a stray snap, or may show that an option is wrong.
        refusals: list[tuple[int, StreamtrackError]] = []
        while True:
            is_closed = self.feed.closed  # asked first, so that no frame can slip in before the end
            began_s = time.monotonic()
            yield from self._warn_of_losses()
            if images and self._is_frame_over(images, is_closed):
                last = images[-1].shot
                try:
                    frame, warnings = assembly.frame(images, self.feed.calibration_of(last.position))
                except ValueError as error:
                    if isinstance(error, StreamtrackError) and due == start:
                        refusals.append((last.index, error))
                        if len(refusals) > MOST_STRAY_FRAMES:
                            raise refusals[0][1] from None
                    else:
                        self.queue.lost.append((last.index, str(error).rstrip(".")))
                    continue
                finally:
                    images = []
                self.queue.lost.extend((index, str(error).rstrip(".")) for index, error in refusals)
                refusals.clear()
                due = last.index + 1
                read_s = time.monotonic() - began_s
                yield from warnings
                yield replace(assembly.description, available=max(start, self.queue.next_index))
                yield ReadFrame(frame, read_s, queued_s=began_s - last.arrived_s)
            elif self.queue.shots:
                images += self._take_next(due)
            else:
                yield replace(assembly.description, available=max(start, self.queue.next_index))
                if is_closed and refusals:
                    raise refusals[0][1]
                if is_closed:
                    yield from self.feed.take_warnings()  # the search, which passes them on, may have ended
                    return
                yield Waiting(f"the rest of frame {due}" if images else f"frame {due}", due)

    def _is_frame_over(self, images: list[Taken], is_closed: bool) -> bool:
        """A frame is over once it is whole, or once the next has begun, whatever it lacks."""
        first = images[0].shot
        if len(images) >= sum(first.plan.values()):
            return True
        if self.queue.shots:
            return self.queue.shots[0].index != first.index
        return is_closed

    def _take_next(self, due: int) -> list[Taken]:
        """Return the next image of the queue, or nothing if it has to be given up."""
        shot = self.queue.shots.popleft()
        try:
            pixels = self.spill.take(shot)
        except (OSError, ValueError) as error:
            self.queue.lost.append((shot.index, str(error)))
            return []
        if shot.index < due:
            self.queue.lost.append((shot.index, f"it came when frame {due} or a later one was due"))
            return []
        return [Taken(shot, pixels)]

    def _warn_of_losses(self) -> Iterator[Notice]:
        """Frames that were given up for the same reason share a warning."""
        by_reason: dict[str, set[int]] = defaultdict(set)
        for _ in range(len(self.queue.lost)):
            index, reason = self.queue.lost.popleft()
            by_reason[reason].add(index)
        for reason, indices in by_reason.items():
            which = f"frame {min(indices)}"
            if len(indices) > 1:
                which = f"{len(indices)} frames from {min(indices)} to {max(indices)}"
            yield Notice(f"Gave up {which}: {reason}.")
