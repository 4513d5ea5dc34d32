"""Reads frames in the session's own process, ahead of the tasks that track them.

A growing source is always read here, because it takes one steady observer to tell when a frame is complete.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.reading import Inputs, NewFrame, RepeatedFrame, SourceEnd, TaskInput
from streamtrack.pipeline.results import PositionFailed, StartOver
from streamtrack.pipeline.threads import JOIN_S
from streamtrack.sources.polling import Backoff
from streamtrack.sources.protocol import Description, Waiting

MOST_BYTES = 128 * 2**20
"""No further frame is read while those that are not stored yet hold so much."""
PAUSE_FACTOR = 20
"""Asking hundreds of positions in vain takes a while, so the pause after it is this many times as long."""
LONGEST_PAUSE_S = 0.5


class FrameQueue:
    """What has been read of one position. The prefetcher's thread fills it, and tasks take from it."""

    def __init__(self, reading: Inputs, on_change: Callable[[], None]) -> None:
        self.reading = reading
        self.description = Description()
        self.waiting_for = ""
        self.is_complete = False
        """Whether the source has ended or failed."""
        self.is_closed = False
        self.unstored_bytes: deque[int] = deque()
        """One entry for each item that has been read, and whose result is not stored yet."""
        self._on_change = on_change
        self._items: deque[TaskInput] = deque()

    def has_items(self) -> bool:
        """Whether a task would get anything."""
        return bool(self._items)

    def take(self, most: int | None) -> Iterator[TaskInput]:
        """Yield up to so many items, for as long as the next one is there at once."""
        taken = 0
        while self._items and not self.is_closed and taken != most:
            item = self._items.popleft()
            taken += 1
            yield item
            if isinstance(item, StartOver):  # what follows needs a new tracker
                return

    def put_back(self, items: Sequence[TaskInput]) -> None:
        """Return the items of a task that was lost."""
        self._items.extendleft(reversed(items))

    def ask_source(self) -> TaskInput | None:
        """The source's next item, or None if it has nothing new."""
        before = self.waiting_for, self.description.available
        try:
            for item in self.reading:
                if isinstance(item, Description):
                    self.description = item
                elif isinstance(item, Waiting):
                    self.waiting_for = item.reason
                    break
                else:
                    return item
        except StreamtrackError as error:
            return PositionFailed(error)
        if before != (self.waiting_for, self.description.available):
            self._on_change()
        return None

    def put(self, item: TaskInput) -> None:
        """Add an item that the source has given."""
        self.waiting_for = ""
        self.is_complete = isinstance(item, SourceEnd | PositionFailed)
        self._items.append(item)
        self._on_change()


class Prefetcher:
    """One thread that reads a frame from each open position in turn."""

    def __init__(self, poll_s: float, wake: threading.Event, busy: threading.Semaphore) -> None:
        """`wake` cuts a pause between polls short. `busy` is held while a source is asked."""
        self._most_frames = 1
        """No further frame is read of a position that has so many which are not stored yet."""
        self._most_bytes = MOST_BYTES
        self.error: BaseException | None = None
        """What has ended the thread, if it was no fault of one position."""
        self._backoff = Backoff(PAUSE_FACTOR, poll_s, LONGEST_PAUSE_S)
        self._wake = wake
        self._busy = busy
        self._turns: deque[FrameQueue] = deque()
        self._lock = threading.Lock()
        self._unstored_bytes = 0
        self._is_stopped = False
        self._thread = threading.Thread(target=self._work, name="prefetch", daemon=True)
        self._thread.start()

    def open(self, reading: Inputs, on_change: Callable[[], None]) -> FrameQueue:
        """Begin to read a position. `on_change` is called from the prefetcher's thread when its queue has news."""
        queue = FrameQueue(reading, on_change)
        self._turns.append(queue)
        self._wake.set()
        return queue

    def set_limits(self, most_frames: int, further_bytes: int) -> None:
        """Say how far to read ahead: in frames of one position, and in bytes beyond `MOST_BYTES`."""
        has_grown = most_frames > self._most_frames
        self._most_frames = most_frames
        self._most_bytes = MOST_BYTES + further_bytes
        if has_grown:
            self._wake.set()

    def release(self, queue: FrameQueue, count: int) -> None:
        """Note that the results of so many more items are stored, which makes room for further ones."""
        with self._lock:
            was_full = self._is_full(queue)
            for _ in range(min(count, len(queue.unstored_bytes))):
                self._unstored_bytes -= queue.unstored_bytes.popleft()
        if was_full:
            self._wake.set()

    def close(self, queue: FrameQueue) -> None:
        """Read no more of a position, and give up what has been read."""
        with self._lock:
            queue.is_closed = True
        self.release(queue, len(queue.unstored_bytes))

    def stop(self) -> None:
        """Read no more of any position. What has been read can still be taken."""
        self._is_stopped = True
        self._wake.set()

    def join(self) -> None:
        """Wait until the thread has closed the sources."""
        self._thread.join(JOIN_S)

    def _is_full(self, queue: FrameQueue) -> bool:
        return self._unstored_bytes >= self._most_bytes or len(queue.unstored_bytes) >= self._most_frames

    def _work(self) -> None:
        try:
            while not self._is_stopped:
                self._wake.clear()
                began_s = time.monotonic()
                if self._read_one_frame() or self._is_stopped:
                    continue
                pause_s = self._backoff.pause_after(time.monotonic() - began_s)
                # Only a source has to be polled. Whoever opens a position or makes room wakes this thread.
                has_room = not all(map(self._is_full, self._turns.copy()))
                self._wake.wait(pause_s if has_room else LONGEST_PAUSE_S)
        except BaseException as error:
            self.error = error
        finally:
            while self._turns:
                self._turns.pop().reading.close()

    def _read_one_frame(self) -> bool:
        """Ask the positions in turn until one has something. False if none has, or none has room."""
        for _ in range(len(self._turns)):
            if self._unstored_bytes >= self._most_bytes:
                return False
            queue = self._turns.popleft()
            if queue.is_closed or queue.is_complete:
                queue.reading.close()
                continue
            self._turns.append(queue)
            if self._is_full(queue):
                continue
            with self._busy:
                item = queue.ask_source()
            if item is not None:
                self._put(queue, item)
                return True
        return False

    def _put(self, queue: FrameQueue, item: TaskInput) -> None:
        size = _size_in_bytes(item)
        with self._lock:
            if queue.is_closed:
                return
            queue.unstored_bytes.append(size)
            self._unstored_bytes += size
        queue.put(item)


def _size_in_bytes(item: TaskInput) -> int:
    if not isinstance(item, NewFrame | RepeatedFrame):
        return 0
    frame = item.frame
    arrays = [frame.image, frame.labels, *(frame.channels or {}).values()]
    if frame.detections is not None:
        arrays += frame.detections.arrays().values()
    distinct = {id(array): array for array in arrays if array is not None}
    return sum(array.nbytes for array in distinct.values())
