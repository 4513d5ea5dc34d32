"""The reading stage: takes a frame from each position in turn."""

import threading
import time
from collections import deque
from collections.abc import Generator
from contextlib import AbstractContextManager, nullcontext

from streamtrack.frames import Frame
from streamtrack.pipeline.lane import Lane, Parcel
from streamtrack.sources.polling import Backoff, Following

RETRY_POLL_S = 0.01
LONGEST_POLL_S = 0.5
RESTS = 20
"""Asking hundreds of positions in vain takes a while, so the rest after it is this many times as long."""
MOST_BYTES = 128 * 2**20
"""No further frame is read while those under way hold so much."""


class Rounds:
    """A finished movie's positions are read one after another, so that only one is held in memory."""

    def __init__(
        self,
        following: Following | None,
        wake: threading.Event,
        pushed: bool = False,
        lock: AbstractContextManager[object] | None = None,
    ) -> None:
        """`lock` is held while a source is asked, if another thread searches for positions: the two share state."""
        self._live, self._wake, self._lock = pushed or following is not None, wake, lock or nullcontext()
        self._poll_s = LONGEST_POLL_S if pushed else following.poll_s if following else RETRY_POLL_S
        self._turns: deque[tuple[Lane, Generator[Parcel | None, None, None]]] = deque()
        self._under_way: dict[Parcel, int] = {}
        self._ended = False

    def add(self, lane: Lane) -> None:
        self._turns.append((lane, lane.read()))
        self._wake.set()

    def release(self, parcel: Parcel) -> None:
        """Its pixels are no longer needed."""
        full, parcel.frame, parcel.sighting = self._full, None, None
        self._under_way.pop(parcel, None)
        if full:
            self._wake.set()

    @property
    def _full(self) -> bool:
        return sum(self._under_way.copy().values()) >= MOST_BYTES

    def end(self) -> None:
        self._ended = True
        self._wake.set()

    def batches(self, most: int) -> Generator[list[Parcel], None, None]:
        """Whatever is ready, across positions and backlog. It never waits to fill a batch."""
        backoff = Backoff(RESTS, self._poll_s, LONGEST_POLL_S)
        try:
            while not self._ended:
                self._wake.clear()
                began = time.monotonic()
                if batch := self._ready(most):
                    yield batch
                elif not self._ended:
                    self._wake.wait(backoff.pause_after(time.monotonic() - began))
        finally:
            while self._turns:
                self._turns.pop()[1].close()

    def _ready(self, most: int) -> list[Parcel]:
        batch, waiting = list[Parcel](), 0
        while (
            len(batch) < most and not self._full and waiting < (len(self._turns) if self._live else bool(self._turns))
        ):
            lane, parcels = turn = self._turns.popleft()
            with self._lock:
                parcel = None if lane.closed else next(parcels)
                if over := lane.closed or (parcel and parcel.report.last):
                    parcels.close()
            if parcel:
                batch.append(parcel)
                self._under_way[parcel] = _bytes(parcel.frame) if parcel.frame else 0
            waiting = 0 if parcel or over else waiting + 1
            if not over:
                (self._turns.append if self._live else self._turns.appendleft)(turn)
        return batch


def _bytes(frame: Frame) -> int:
    arrays = {id(own): own for own in (frame.image, frame.labels, *(frame.channels or {}).values())}
    return sum(own.nbytes for own in arrays.values() if own is not None)
