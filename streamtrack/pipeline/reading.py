"""The reading stage: takes a position's frames from its source, from where the run has left off."""

import contextlib
import math
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace

from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError, option
from streamtrack.frames import Frame
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.merging import with_merged_image
from streamtrack.pipeline.results import FrameSize, PositionFailed, SourceWarning, StartOver
from streamtrack.sources.limits import MOST_STRAY_FRAMES
from streamtrack.sources.protocol import (
    RECORDED,
    Archived,
    Description,
    FrameFiles,
    Notice,
    Past,
    ReadFrame,
    Source,
    Unreadable,
    Waiting,
)


@dataclass(frozen=True, eq=False)
class Bookmark:
    """Where to go on reading a position."""

    start: int = 0
    size: FrameSize = field(default_factory=FrameSize)
    past: Past = field(default_factory=Past)
    checksums: Mapping[int, int] = field(default_factory=dict)
    """By frame, of the stored frames that are first read again, to see that the source is still the same."""
    left_out: frozenset[int] = frozenset()
    """The frames that the run lacks although the source had them: strays, and those on which a detector failed."""


@dataclass(frozen=True, eq=False)
class NewFrame:
    """A frame that is to be tracked, with what its source said of it."""

    frame: Frame
    description: Description
    checksum: int
    image_checksum: int
    files: FrameFiles
    preview: bytes | None
    read_s: float
    ready_s: float | None
    size: FrameSize = field(default_factory=FrameSize)


@dataclass(frozen=True, eq=False)
class RepeatedFrame:
    """A frame that the run holds already. The user's detector has to find the same cells in it again."""

    frame: Frame
    detections: Detections | None
    """None if the detector failed on it."""


@dataclass(frozen=True, eq=False)
class SourceEnd:
    """The source has no more frames. Its description may have gained metadata since the last."""

    description: Description


TaskInput = NewFrame | RepeatedFrame | SourceEnd | SourceWarning | StartOver | PositionFailed
"""Each gives exactly one result. The last three are results already, and pass through a task to keep their order."""
Inputs = Generator[TaskInput | Description | Waiting, None, None]


def read_position(
    job: Job, name: str, source: Source, bookmark: Bookmark, to_check: Callable[[Frame], RepeatedFrame | None] | None
) -> Inputs:
    """Yield a position's frames from the bookmark on, and then its end. It yields `Waiting` instead of blocking.

    `to_check` gets each stored frame that is read again, and says what a user's detector must find in it.
    """
    with contextlib.closing(_read_and_compare(job, name, source, bookmark, to_check)) as inputs:
        yield from _of_one_size(inputs, bookmark.size, may_fail=not job.is_pushed)


def _read_and_compare(
    job: Job, name: str, source: Source, bookmark: Bookmark, to_check: Callable[[Frame], RepeatedFrame | None] | None
) -> Inputs:
    comparison = _SourceComparison(job, bookmark)
    limit = job.frames or math.inf
    description = Description()
    with contextlib.closing(source.read(comparison.first_frame, bookmark.past)) as reading:
        for item in reading:
            match item:
                case Description():
                    description = item
                    yield item
                case Waiting():
                    yield item
                case Notice():
                    yield SourceWarning(item.message)
                case Unreadable():
                    yield SourceWarning(item.warning, unreadable=item.message)
                case Archived():
                    comparison.leave_out(item.index)
                case ReadFrame():
                    index = item.frame.index
                    new = _new_frame(name, item, description)
                    comparison.compare(new)
                    if bookmark.start <= index < limit:
                        yield new
                    elif index < bookmark.start and to_check and (stored := to_check(new.frame)):
                        yield stored
                    if index + 1 >= max(limit, bookmark.start):
                        break
    comparison.finish()
    yield SourceEnd(description)


def _new_frame(position: str, read: ReadFrame, description: Description) -> NewFrame:
    ready_s = time.monotonic() - read.read_s - read.queued_s
    image_checksum, checksum = read.frame.checksums()
    frame = with_merged_image(replace(read.frame, position=position), description.layout)
    # The stack lists the timestamps of all frames, which is too much to travel with each.
    brief = replace(description, stack=None)
    return NewFrame(frame, brief, checksum, image_checksum, read.files, read.preview, read.read_s, ready_s)


class _SourceComparison:
    """Compares the frames that are read again after a resume with the checksums that the run holds."""

    def __init__(self, job: Job, bookmark: Bookmark) -> None:
        self._job = job
        self._bookmark = bookmark
        self._unchecked = dict(bookmark.checksums)
        self._newest_archived = -1
        self.first_frame = 0 if len(self._unchecked) > 1 else min(self._unchecked, default=bookmark.start)

    def leave_out(self, index: int) -> None:
        """The frame's files have been moved away, so there is nothing to compare."""
        self._unchecked.pop(index, None)
        self._newest_archived = max(self._newest_archived, index)

    def compare(self, new: NewFrame) -> None:
        """Raise unless this is the frame that the run has in its place."""
        index = new.frame.index
        if not self._unchecked or index <= self._newest_archived:
            return
        was_left_out = index in self._bookmark.left_out or _odd_shape(new.frame, self._bookmark.size)
        if was_left_out and index not in self._unchecked and index < self._bookmark.start:
            return
        if self._unchecked.pop(index, None) != new.checksum:
            raise self._changed(min([index, *self._unchecked]))

    def finish(self) -> None:
        """Raise if a stored frame has not come."""
        if self._unchecked:
            raise self._changed(min(self._unchecked))

    def _changed(self, index: int) -> StreamtrackError:
        return StreamtrackError(
            f"The source has changed: its frame {index} is not the one that {self._job.run} was made from. "
            f"To track it as it is now, choose a new folder with {option('-o')}."
        )


def _of_one_size(inputs: Iterable[TaskInput | Description | Waiting], size: FrameSize, may_fail: bool) -> Inputs:
    """Leave out frames of a stray size, such as a snap that was saved among the frames.

    The first frames may be the strays. So while they are few, frames of another size are held back. Once those are
    more, the position starts over with them. A movie that goes on in another size to its end has changed for good.
    """
    held: list[NewFrame] = []
    stray_count = 0
    complaint = ""
    for item in inputs:
        if isinstance(item, NewFrame) and (shape := _odd_shape(item.frame, size)):
            stray_count += 1
            if stray_count == 1:
                complaint = f"Frame {item.frame.index} has shape {shape}, but the frames before it had {size.shape}."
            if size.frame_count > MOST_STRAY_FRAMES:
                if stray_count == 1:
                    yield _stray_warning(complaint)
                continue
            held = [*(earlier for earlier in held[-MOST_STRAY_FRAMES:] if _shapes(earlier.frame) == {shape}), item]
            if len(held) > size.frame_count:
                yield _start_over(held[0].frame.index, size, shape)
                for count, frame in enumerate(held, 1):
                    size = FrameSize(shape, count)
                    yield replace(frame, size=size)
                held = []
                stray_count = 0
            continue
        if isinstance(item, NewFrame | SourceEnd) and held:
            yield _stray_warning(complaint)
            held = []
        if isinstance(item, SourceEnd) and stray_count > MOST_STRAY_FRAMES and may_fail:
            raise StreamtrackError(f"{complaint} Track each size as its own run.")
        if isinstance(item, NewFrame):
            stray_count = 0
            size = FrameSize(size.shape or min(_shapes(item.frame), default=None), size.frame_count + 1)
            item = replace(item, size=size)
        yield item


def _shapes(frame: Frame) -> set[tuple[int, ...]]:
    return {pixels.shape for pixels in (frame.labels, frame.image) if pixels is not None}


def _odd_shape(frame: Frame, size: FrameSize) -> tuple[int, ...] | None:
    """The shape of the frame's image or labels, if it is not the usual one."""
    if size.shape is None:
        return None
    return min(_shapes(frame) - {size.shape}, default=None)


def _stray_warning(complaint: str) -> SourceWarning:
    return SourceWarning(f"{complaint} {RECORDED} So are any like it that follow.")


def _start_over(index: int, stray: FrameSize, shape: tuple[int, ...]) -> StartOver:
    return StartOver(
        index, f"Frame {index} and those after it have shape {shape}, but what came before had {stray.shape}."
    )
