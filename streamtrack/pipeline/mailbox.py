"""A bounded queue between threads, on which nobody waits past a stop."""

import contextlib
import queue
import threading
from typing import Generic, TypeVar

Item = TypeVar("Item")
WAKE_S = 0.1


class Mailbox(Generic[Item]):
    def __init__(self, size: int) -> None:
        self._items: queue.Queue[Item] = queue.Queue(size)

    def put(self, item: Item, stop: threading.Event) -> bool:
        """Waits for room. False if the sender's `stop` came first."""
        while not stop.is_set():
            with contextlib.suppress(queue.Full):
                self._items.put(item, timeout=WAKE_S)
                return True
        return False

    def take(self, most: int, wait_s: float = WAKE_S) -> list[Item]:
        """Those that are there, oldest first. It waits only for the first."""
        taken: list[Item] = []
        with contextlib.suppress(queue.Empty):
            while len(taken) < most:
                taken.append(self._items.get(not taken, wait_s))
        return taken
