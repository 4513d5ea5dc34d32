"""Runs an iterator in a thread of its own, a bounded number of items ahead."""

import contextlib
import queue
import threading
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")
WAKE_S = 0.1


@dataclass(frozen=True)
class _End:
    error: BaseException | None = None


@contextlib.contextmanager
def ahead(items: Iterable[Item], size: int, stop: threading.Event, name: str) -> Iterator[Iterator[Item]]:
    """A full queue makes the producer wait. Its error is raised in turn, after the items before it.

    Setting `stop` ends both sides, and leaving the block sets it.
    """
    waiting: queue.Queue[Item | _End] = queue.Queue(size)

    def put(item: Item | _End) -> bool:
        while not stop.is_set():
            with contextlib.suppress(queue.Full):
                waiting.put(item, timeout=WAKE_S)
                return True
        return False

    def produce() -> None:
        try:
            if all(map(put, items)):
                put(_End())
        except BaseException as error:
            put(_End(error))
        finally:
            if isinstance(items, Generator):
                items.close()

    def consume() -> Iterator[Item]:
        while not stop.is_set():
            try:
                item = waiting.get(timeout=WAKE_S)
            except queue.Empty:
                continue
            if not isinstance(item, _End):
                yield item
            elif item.error:
                raise item.error
            else:
                return

    thread = threading.Thread(target=produce, name=name, daemon=True)
    thread.start()
    try:
        yield consume()
    finally:
        stop.set()
        thread.join(timeout=10)  # a read from a dead share may never return
