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
from streamtrack.sources.push.assembly import FrameAssembler, LoadedImage
from streamtrack.sources.push.spill import PushedImage, Spill
from streamtrack.units import Calibration


@dataclass
class PositionQueue:
    """What has been pushed for one position and not been read yet."""

    images: deque[PushedImage] = field(default_factory=deque)
    next_index: int = 0
    lost: deque[tuple[int, str]] = field(default_factory=deque)
    """Frames that were given up, and why."""


class FeedView(Protocol):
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

    feed: FeedView
    queue: PositionQueue
    spill: Spill

    def read(self, start: int, past: Past) -> Reading:
        """Yield each frame once all its images have been pushed, or a later frame has begun."""
        assembler = FrameAssembler(self.feed.choice)
        images: list[LoadedImage] = []
        due = start
        # Until a frame has been made, one that cannot be cut may be a stray snap, or may show that an option is wrong.
        refusals: list[tuple[int, StreamtrackError]] = []
        while True:
            is_closed = self.feed.closed  # asked first, so that no frame can slip in before the end
            began_s = time.monotonic()
            yield from self._warn_of_losses()
            if images and self._is_frame_over(images, is_closed):
                last = images[-1].pushed
                try:
                    frame, warnings = assembler.frame(images, self.feed.calibration_of(last.position))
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
                yield replace(assembler.description, available=max(start, self.queue.next_index))
                yield ReadFrame(frame, read_s, queued_s=began_s - last.arrived_s)
            elif self.queue.images:
                images += self._take_next(due)
            else:
                yield replace(assembler.description, available=max(start, self.queue.next_index))
                if is_closed and refusals:
                    raise refusals[0][1]
                if is_closed:
                    yield from self.feed.take_warnings()  # the search, which passes them on, may have ended
                    return
                yield Waiting(f"the rest of frame {due}" if images else f"frame {due}", due)

    def _is_frame_over(self, images: list[LoadedImage], is_closed: bool) -> bool:
        """A frame is over once it is whole, or once the next has begun, whatever it lacks."""
        first = images[0].pushed
        if len(images) >= sum(first.plane_counts.values()):
            return True
        if self.queue.images:
            return self.queue.images[0].index != first.index
        return is_closed

    def _take_next(self, due: int) -> list[LoadedImage]:
        """Return the next image of the queue, or nothing if it has to be given up."""
        pushed = self.queue.images.popleft()
        try:
            pixels = self.spill.take(pushed)
        except (OSError, ValueError) as error:
            self.queue.lost.append((pushed.index, str(error)))
            return []
        if pushed.index < due:
            self.queue.lost.append((pushed.index, f"it came when frame {due} or a later one was due"))
            return []
        return [LoadedImage(pushed, pixels)]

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
