"""Frames that camera code hands over, queued until the tracker takes them."""

import dataclasses
import operator
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import Choice, Planes, Stack, choose_planes
from streamtrack.sources.source import Found, Frames, Search, Watch
from streamtrack.sources.spill import Shot, Spill
from streamtrack.units import Calibration

MAX_POSITIONS = 10_000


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
        self.choice, self._lock, self._search = choice, threading.Lock(), Search()
        self._stored, self._queues, self._closed = stored, dict[str, _Queue](), False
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
        plane: tuple[int, int] = (0, 1),
        copy: bool = True,
    ) -> None:
        """`plane` is (k, n) for the kth of a z stack's n planes. Without `copy`, the image must never change."""
        try:
            name, pixels = str(position), np.array(image, copy=copy or None)
            stage = None if stage_um is None else tuple(map(float, stage_um))
            time_s = None if time_s is None else float(time_s)
            if pixels.dtype.kind not in "buif" or (stage and len(stage) not in (2, 3)):
                raise ValueError("it needs pixels, and a stage position of (x, y) or (x, y, z)")
            with self._lock:
                if self._closed or (name not in self._queues and len(self._queues) >= MAX_POSITIONS):
                    raise ValueError("it came after the end" if self._closed else "there are too many positions")
                index = self.next_index(name) - (plane[0] > 0) if index is None else operator.index(index)
                queue = self._queues.setdefault(name, _Queue())
                queue.next_index = max(queue.next_index, index + 1)
                shot = Shot(name, index, time_s, stage, plane, time.monotonic(), pixels)
                if self._spill.admit(shot):
                    queue.shots.append(shot)
                else:
                    queue.lost.append((index, "the tracker was behind, and neither memory nor disk could take it"))
        except Exception as error:
            self.complain(f"A frame that was handed over cannot be tracked: {error}.")
        self._search.wake.set()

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

    def shut(self) -> int:
        """The tracker has stopped. What it has not taken is kept on disk for a resume. Returns how many are not."""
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


@dataclass
class _Position:
    feed: Feed
    queue: _Queue
    spill: Spill
    planes: Planes | None = None

    def frames(self, start: int, watch: Watch) -> Frames:
        """These frames cannot be had again, so there are none to compare with those of an earlier sitting."""
        due, stack = start, list[tuple[Shot, Any]]()
        while True:
            closed = self.feed.closed
            watch.available, watch.waiting_for = max(start, self.queue.next_index), ""
            self._report_losses(watch)
            if not self.queue.shots:
                if closed:
                    return
                watch.waiting_for = f"frame {due}"
                yield None
                continue
            began, shot = time.monotonic(), self.queue.shots.popleft()
            try:
                stack = [*(own for own in stack if own[0].index == shot.index), (shot, self.spill.take(shot))]
                if shot.index < due:
                    raise ValueError(f"it came when frame {due} or a later one was due")
                if len(stack) < shot.plane[1]:
                    continue
                frame = self._frame(sorted(stack, key=lambda own: own[0].plane), watch)
            except (OSError, ValueError) as error:
                if isinstance(error, StreamtrackError) and self.planes is None:
                    raise
                self.queue.lost.append((shot.index, str(error).rstrip(".")))
                stack = []
                continue
            due, stack = shot.index + 1, []
            watch.read_s, watch.queued_s = time.monotonic() - began, began - shot.arrived_s
            yield frame

    def _frame(self, stack: list[tuple[Shot, Any]], watch: Watch) -> Frame:
        shot, pixels = stack[0]
        pixels = np.stack([own for _, own in stack])[None] if shot.plane[1] > 1 else pixels[None]
        if self.planes is None:
            axes = "tzyx" if shot.plane[1] > 1 else "tyx" if pixels.ndim == 3 else None
            name, given = f"The movie of position {shot.position}", self.feed.choice.axes
            watch.stack = Stack(name, pixels.shape, str(pixels.dtype), axes, calibration=self.feed.calibration)
            choice = dataclasses.replace(self.feed.choice, axes=given and "t" + given.lower().removeprefix("t"))
            self.planes, self._shape = choose_planes(watch.stack, choice), pixels.shape
            watch.layout = self.planes.layout
        if pixels.shape != self._shape:
            raise ValueError(f"its shape is {pixels.shape[1:]}, and that of the frames before was {self._shape[1:]}")
        image = self.planes.frame(pixels[self.planes.index(0)])
        return Frame(shot.index, image, time_s=shot.time_s, stage_um=shot.stage_um)

    def _report_losses(self, watch: Watch) -> None:
        lost = [self.queue.lost.popleft() for _ in range(len(self.queue.lost))]
        for reason in dict.fromkeys(reason for _, reason in lost):
            own = sorted({index for index, why in lost if why == reason})
            which = f"frame {own[0]}" if len(own) == 1 else f"{len(own)} frames from {own[0]} to {own[-1]}"
            watch.warnings.append(f"Gave up {which}: {reason}.")
