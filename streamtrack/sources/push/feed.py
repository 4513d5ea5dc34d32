"""Frames that camera code hands over, queued until the tracker takes them."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.frames import MAX_POSITIONS
from streamtrack.sources.axes import Choice
from streamtrack.sources.channel_choice import choose_channel
from streamtrack.sources.limits import MAX_FRAME
from streamtrack.sources.protocol import FoundPosition, Notice, Search, Searching
from streamtrack.sources.push.source import PositionQueue, PushedPosition
from streamtrack.sources.push.spill import LABELS, PushedImage, Spill
from streamtrack.units import Calibration

NO_ROOM = "the tracker was behind, and neither memory nor disk could take it"


@dataclass(frozen=True)
class FramePart:
    """Says which image of its frame a pushed image is."""

    channel: str
    plane: int
    plane_counts: dict[str, int]
    """How many planes of each channel the frame has."""
    tracked: str
    """The channel to track."""


class Feed:
    """An acquisition whose frames are pushed, from any thread. `push` never waits for the tracker or the disk."""

    def __init__(self, folder: Path, choice: Choice, stored: dict[str, int], memory_mb: float) -> None:
        """A backlog beyond `memory_mb` goes into `folder`. `stored` is how many frames each position has already."""
        self.choice = choice
        self.calibration = Calibration()
        """The units of the frames. They are read at each position's first frame."""
        self.calibrations: dict[str, Calibration] = {}
        """The units by position. These go before `calibration`, since positions may use different objectives."""
        self.unseen: set[str] = set()
        """The channels to measure that no frame has had so far. One may be taken only now and then."""
        self.wake = threading.Event()
        """Is set whenever there is something new, so that a reader need not wait for its next poll."""
        self._lock = threading.RLock()
        self._stored = stored
        self._queues: dict[str, PositionQueue] = {}
        self._closed = False
        self._tracked: str | None = None
        self._measured: set[str] = set()
        self._warnings: list[str] = []
        self._error: StreamtrackError | None = None
        self._spill = Spill(folder, int(memory_mb * 2**20))
        for pushed in self._spill.left_behind():
            if pushed.index >= stored.get(pushed.position, 0):
                queue = self._queues.setdefault(pushed.position, PositionQueue())
                queue.images.append(pushed)
                queue.next_index = pushed.index + 1

    @property
    def closed(self) -> bool:
        """Whether no more frames will come."""
        return self._closed

    def next_index(self, position: str) -> int:
        """Return the index that a position's next frame gets if it is pushed without one."""
        queue = self._queues.get(position)
        return max(queue.next_index if queue else 0, self._stored.get(position, 0))

    def calibration_of(self, position: str) -> Calibration:
        """Return the units of a position."""
        return self.calibrations.get(position, self.calibration)

    def push(
        self,
        image: Any,
        position: object = "0",
        index: int | None = None,
        time_s: float | None = None,
        stage_um: Any = None,
        part: FramePart | None = None,
        labels: Any = None,
    ) -> None:
        """Queue an array, or arrays by channel. One that is only a `part` of its frame is not copied. Never raises."""
        try:
            with self._lock:
                name = str(position)
                queue = self._queue_of(name)
                t = self._frame_index(name, index, part)
                queue.next_index = max(queue.next_index, t + 1)
                self._enqueue(queue, name, t, image, time_s, stage_um, part, labels)
        except StreamtrackError as error:
            self.fail(error)
        except Exception as error:
            self.complain(f"A frame that was handed over cannot be tracked: {error}.")
        self.wake.set()

    def complain(self, warning: str) -> None:
        """Have a warning recorded in the run."""
        with self._lock:
            if warning not in self._warnings:
                self._warnings.append(warning)

    def take_warnings(self) -> list[Notice]:
        """Return the warnings that nobody has taken yet."""
        with self._lock:
            warnings = list(map(Notice, self._warnings))
            self._warnings.clear()
        return warnings

    def close(self) -> None:
        """Say that no more frames will come."""
        with self._lock:
            self._closed = True
        self.wake.set()

    def fail(self, error: StreamtrackError) -> None:
        """End the tracking with this error."""
        self._error = error
        self.close()

    def release(self, position: str, frames_stored: int) -> None:
        """Let go of a position's images, now that the run holds so many of its frames."""
        self._spill.release(lambda pushed: pushed.position == position and pushed.index < frames_stored)

    def release_all(self) -> None:
        """Let go of every image that the tracker has taken, now that the run is finished."""
        self._spill.release(lambda _: True)

    def keep_on_disk(self, also_stored: bool = False) -> None:
        """Move to disk every frame that is not stored or is still to come, because the tracker has failed.

        With `also_stored`, the latest stored frames are kept too, since the run's files may have lost them.
        """
        self._spill.keep_on_disk(also_stored)

    def go_on_after(self, position: str, frame_count: int) -> range:
        """Note that so many frames of a position were stored once. Returns those that neither run nor backlog has."""
        with self._lock:
            queue = self._queues.setdefault(position, PositionQueue())
            queue.next_index = max(queue.next_index, frame_count)
            first_waiting = queue.images[0].index if queue.images else frame_count
            return range(self._stored.get(position, 0), min(first_waiting, frame_count))

    def shut(self) -> int:
        """Take no more frames, and keep on disk for a resume those that are not stored.

        Returns how many images are lost because the disk could not take them.
        """
        self.close()
        return self._spill.close()

    def positions(self) -> Search:
        """Yield each position once a frame has been pushed for it, until the feed is closed."""
        with self._lock:
            for name in self._stored:  # so that they are committed at the end, even if they get no further frame
                self._queues.setdefault(name, PositionQueue())
        known = 0
        while True:
            is_closed = self._closed  # asked first, so that no position can slip in before the end
            yield from self.take_warnings()
            if self._error:
                raise self._error
            if len(self._queues) > known:
                for name, queue in list(self._queues.items())[known:]:
                    known += 1
                    yield FoundPosition(name, PushedPosition(self, queue, self._spill))
            if is_closed:
                return
            yield Searching("" if self._queues else "the first frame")

    def _queue_of(self, position: str) -> PositionQueue:
        if self._closed:
            raise ValueError("it came after the end")
        if position not in self._queues and len(self._queues) >= MAX_POSITIONS:
            raise ValueError("there are too many positions")
        return self._queues.setdefault(position, PositionQueue())

    def _frame_index(self, position: str, index: int | None, part: FramePart | None) -> int:
        if index is None:
            continues_a_stack = part is not None and part.plane > 0
            return self.next_index(position) - 1 if continues_a_stack else self.next_index(position)
        if not 0 <= index < MAX_FRAME or index != int(index):
            raise ValueError(f"its index is {index}, and no whole number from 0 to {MAX_FRAME - 1:,}")
        return int(index)

    def _enqueue(
        self,
        queue: PositionQueue,
        position: str,
        t: int,
        image: Any,
        time_s: Any,
        stage_um: Any,
        part: FramePart | None,
        labels: Any,
    ) -> None:
        try:
            time_s = None if time_s is None else float(time_s)
            stage_um = _checked_stage(stage_um)
            images = {part.channel: np.asarray(image)} if part else _copies(image)
            if not all(map(_is_image, images.values())) or (not images and labels is None):
                raise ValueError("it is no image")
            if labels is not None:
                labels = np.array(labels)
                if not _is_image(labels):
                    raise ValueError("its labels are no image")
        except (TypeError, ValueError) as error:
            queue.lost.append((t, str(error)))
            return
        if part is None:
            tracked = self._note_channels(list(images), t) if images else LABELS
            if images and tracked not in images:
                queue.lost.append((t, f"it lacks the channel {tracked or 'that is tracked'}"))
                return
            if self._measured:
                wanted = {tracked.casefold(), *self._measured}
                images = {name: pixels for name, pixels in images.items() if name.casefold() in wanted}
            if labels is not None:
                images[LABELS] = labels
            part = FramePart("", 0, dict.fromkeys(images, 1), tracked)
        now_s = time.monotonic()
        for channel, pixels in images.items():
            pushed = PushedImage(
                position, t, time_s, stage_um, channel, part.plane, part.plane_counts, part.tracked, now_s, pixels
            )
            if self._spill.admit(pushed):
                queue.images.append(pushed)
            else:
                queue.lost.append((t, NO_ROOM))

    def _note_channels(self, names: list[str], t: int) -> str:
        """Note which channels a frame has, and return the one to track. An image without a name has the name ""."""
        # They are picked once, since a number would mean another channel in a frame that lacks one.
        if self._tracked is None:
            number = 0 if names == [""] else choose_channel("The frame", len(names), self.choice.channel, names)
            self._tracked = names[number]
            self._measured = _measured(self.choice.measure, names) if self._tracked else set()
            self.unseen = set(self._measured)
        self.unseen -= {name.casefold() for name in names}
        if self.unseen and t == 0:
            self.complain(f"The first frame has no channel {min(self.unseen)!r} to measure. Check its name.")
        return self._tracked


def _copies(image: Any) -> dict[str, Array]:
    if image is None:
        return {}
    if not isinstance(image, Mapping):
        return {"": np.array(image)}
    return {str(name): np.array(pixels) for name, pixels in image.items() if pixels is not None}


def _is_image(pixels: Array) -> bool:
    return pixels.dtype.kind in "buif" and pixels.ndim >= 2 and pixels.size > 0


def _checked_stage(stage_um: Any) -> tuple[float, ...] | None:
    if stage_um is None:
        return None
    coordinates = tuple(map(float, stage_um))
    if len(coordinates) not in (2, 3):
        raise ValueError("its stage position is neither (x, y) nor (x, y, z)")
    return coordinates


def _measured(asked: tuple[str, ...], names: list[str]) -> set[str]:
    """Return the names, in lower case, of the channels that were asked for. A name goes before a number."""
    by_number = {str(number): name.casefold() for number, name in enumerate(names)}
    by_name = {name.casefold(): name.casefold() for name in names}
    known = by_number | by_name
    return {known.get(word.casefold(), word.casefold()) for word in asked}
