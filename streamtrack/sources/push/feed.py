"""Frames that camera code hands over, queued until the tracker takes them."""

import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.frames import MAX_POSITIONS
from streamtrack.sources.axes import Choice, choose_channel
from streamtrack.sources.limits import MAX_FRAME
from streamtrack.sources.protocol import Found, Frames, Search, Watch
from streamtrack.sources.push.assembly import Assembly, Parts
from streamtrack.sources.push.spill import Shot, Spill
from streamtrack.units import Calibration


@dataclass(frozen=True)
class Part:
    """Which image of its frame one is."""

    channel: str
    plane: int
    plan: dict[str, int]
    """How many planes of each channel the frame has."""
    tracked: str


@dataclass
class _Queue:
    shots: deque[Shot] = field(default_factory=deque)
    next_index: int = 0
    lost: deque[tuple[int, str]] = field(default_factory=deque)
    """Frames that were given up, and why."""


class Feed:
    """`push` may be called from any thread. It never waits for the tracker or the disk, and never raises."""

    def __init__(self, folder: Path, choice: Choice, stored: dict[str, int], memory_mb: float) -> None:
        """`stored` is how many frames each position of the run has already."""
        self.calibration = Calibration()
        """Read at each position's first frame."""
        self.calibrations: dict[str, Calibration] = {}
        """By position. These go before `calibration`, since positions may use different objectives."""
        self.choice, self._lock, self._search = choice, threading.Lock(), Search()
        self._stored, self._queues, self._closed = stored, dict[str, _Queue](), False
        self._tracked: str | None = None
        self._measure: set[str] = set()
        self.unseen: set[str] = set()
        """The channels to measure that no frame has had so far. One may be taken only now and then."""
        self._error: StreamtrackError | None = None
        self._spill = Spill(folder, int(memory_mb * 2**20))
        for shot in self._spill.left_behind():
            if shot.index >= stored.get(shot.position, 0):
                queue = self._queues.setdefault(shot.position, _Queue())
                queue.shots.append(shot)
                queue.next_index = shot.index + 1

    def next_index(self, position: str) -> int:
        queue = self._queues.get(position)
        return max(queue.next_index if queue else 0, self._stored.get(position, 0))

    def push(
        self,
        image: Any,
        position: object = "0",
        index: int | None = None,
        time_s: float | None = None,
        stage_um: Any = None,
        part: Part | None = None,
    ) -> None:
        """`image` is an array, or arrays by channel. One that is only a `part` of its frame is not copied."""
        try:
            with self._lock:
                name = str(position)
                if self._closed or (name not in self._queues and len(self._queues) >= MAX_POSITIONS):
                    raise ValueError("it came after the end" if self._closed else "there are too many positions")
                queue, t = self._queues.setdefault(name, _Queue()), self.next_index(name) - bool(part and part.plane)
                if index is not None and (not 0 <= index < MAX_FRAME or index != (t := int(index))):
                    raise ValueError(f"its index is {index}, and no whole number from 0 to {MAX_FRAME - 1:,}")
                queue.next_index = max(queue.next_index, t + 1)
                self._enqueue(queue, name, t, image, time_s, stage_um, part)
        except StreamtrackError as error:
            self.fail(error)
        except Exception as error:
            self.complain(f"A frame that was handed over cannot be tracked: {error}.")
        self._search.wake.set()

    def _enqueue(
        self, queue: _Queue, name: str, t: int, image: Any, time_s: Any, stage_um: Any, part: Part | None
    ) -> None:
        try:
            time_s, stage = (
                None if time_s is None else float(time_s),
                None if stage_um is None else tuple(map(float, stage_um)),
            )
            images = {part.channel: np.asarray(image)} if part else self._copies(image)
            if not images or any(
                own.dtype.kind not in "buif" or own.ndim < 2 or not own.size for own in images.values()
            ):
                raise ValueError("it is no image")
            if stage is not None and len(stage) not in (2, 3):
                raise ValueError("its stage position is neither (x, y) nor (x, y, z)")
        except (TypeError, ValueError) as error:
            queue.lost.append((t, str(error)))
            return
        if part is None:
            # Picked once, since a number would mean another channel in a frame that lacks one.
            if self._tracked is None:
                self._tracked = self._first_tracked(list(images))
                self._measure = _measured(self.choice.measure, list(images)) if self._tracked else set()
                self.unseen = set(self._measure)
            self.unseen -= {name.casefold() for name in images}
            if self.unseen and not t:
                self.complain(f"The first frame has no channel {min(self.unseen)!r} to measure. Check its name.")
            if self._tracked not in images:
                queue.lost.append((t, f"it lacks the channel {self._tracked or 'that is tracked'}"))
                return
            measured = {name.casefold() for name in (self._tracked, *(self._measure or images))}
            images = {name: pixels for name, pixels in images.items() if name.casefold() in measured}
            part = Part("", 0, dict.fromkeys(images, 1), self._tracked)
        for channel, pixels in images.items():
            shot = Shot(name, t, time_s, stage, channel, part.plane, part.plan, part.tracked, time.monotonic(), pixels)
            if self._spill.admit(shot):
                queue.shots.append(shot)
            else:
                queue.lost.append((t, "the tracker was behind, and neither memory nor disk could take it"))

    def _copies(self, image: Any) -> dict[str, Array]:
        if not isinstance(image, Mapping):
            return {"": np.array(image)}
        return {str(name): np.array(own) for name, own in image.items() if own is not None}

    def _first_tracked(self, names: list[str]) -> str:
        return names[choose_channel("The frame", len(names), self.choice.channel, names) if names != [""] else 0]

    def complain(self, warning: str) -> None:
        if warning not in self._search.warnings:
            self._search.warnings.append(warning)

    def close(self) -> None:
        """No more frames will come."""
        with self._lock:
            self._closed = True
        self._search.wake.set()

    def fail(self, error: StreamtrackError) -> None:
        """End the tracking with this error."""
        self._error = error
        self.close()

    def release(self, position: str, frames_stored: int) -> None:
        """The run now holds so many frames of this position, so their images need no longer be kept."""
        self._spill.release(lambda shot: shot.position == position and shot.index < frames_stored)

    def release_all(self) -> None:
        """The run is finished, so no image that the tracker has taken need be kept."""
        self._spill.release(lambda _: True)

    def keep_on_disk(self) -> None:
        """The tracker has failed. Every frame that it has not stored, or that is still to come, goes to disk."""
        self._spill.keep_on_disk()

    def shut(self) -> int:
        """The tracker has stopped. What it has not stored is kept on disk for a resume. Returns how many are not."""
        self.close()
        return self._spill.close()

    def positions(self, search: Search) -> Found:
        search.warnings += self._search.warnings
        self._search, known = search, 0
        for name in self._stored:  # so that they are committed at the end, even if they get no further frame
            with self._lock:
                self._queues.setdefault(name, _Queue())
        while True:
            closed = self._closed
            if self._error:
                raise self._error
            search.waiting_for = "" if self._queues else "the first frame"
            if len(self._queues) > known:
                for name, queue in list(self._queues.items())[known:]:
                    known += 1
                    yield name, _Position(self, queue, self._spill)
            if closed:
                return
            yield None

    @property
    def closed(self) -> bool:
        return self._closed


def _measured(asked: tuple[str, ...], names: list[str]) -> set[str]:
    """A name goes before a number."""
    known = {str(k): name.casefold() for k, name in enumerate(names)} | {n.casefold(): n.casefold() for n in names}
    return {known.get(own.casefold(), own.casefold()) for own in asked}


@dataclass
class _Position:
    feed: Feed
    queue: _Queue
    spill: Spill

    def frames(self, start: int, watch: Watch) -> Frames:
        """These frames cannot be had again, so there are none to compare with those of an earlier sitting."""
        due, parts, assembly, shots = start, Parts(), Assembly(), self.queue.shots
        while True:
            closed, began = self.feed.closed, time.monotonic()
            watch.available, watch.waiting_for = max(start, self.queue.next_index), ""
            self._report_losses(watch)
            whole = parts and len(parts) >= sum(parts[0][0].plan.values())
            # A frame is also over once the next has begun, whatever it lacks.
            if whole or (parts and (shots[0].index != parts[0][0].index if shots else closed)):
                last, taken, parts = parts[-1][0], parts, []
                calibration = self.feed.calibrations.get(last.position, self.feed.calibration)
                try:
                    frame = assembly.frame(taken, self.feed.choice, calibration, watch)
                except ValueError as error:
                    if isinstance(error, StreamtrackError) and not assembly.begun:
                        raise
                    self.queue.lost.append((last.index, str(error).rstrip(".")))
                    continue
                due, watch.read_s, watch.queued_s = last.index + 1, time.monotonic() - began, began - last.arrived_s
                yield frame
            elif shots:
                shot = shots.popleft()
                try:
                    pixels = self.spill.take(shot)
                    if shot.index < due:
                        raise ValueError(f"it came when frame {due} or a later one was due")
                    parts.append((shot, pixels))
                except (OSError, ValueError) as error:
                    self.queue.lost.append((shot.index, str(error)))
            elif closed:
                return
            else:
                watch.waiting_for = f"{'the rest of ' * bool(parts)}frame {due}"
                yield None

    def _report_losses(self, watch: Watch) -> None:
        lost = [self.queue.lost.popleft() for _ in range(len(self.queue.lost))]
        for reason in dict.fromkeys(reason for _, reason in lost):
            own = sorted({index for index, why in lost if why == reason})
            which = f"frame {own[0]}" if len(own) == 1 else f"{len(own)} frames from {own[0]} to {own[-1]}"
            watch.warnings.append(f"Gave up {which}: {reason}.")
