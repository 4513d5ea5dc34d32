"""Runs an iterator in a thread of its own, a bounded number of items ahead."""

import contextlib
import threading
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass

from streamtrack.pipeline.mailbox import Item, Mailbox

JOIN_S = 10.0
"""A read from a dead share may never return."""


@dataclass(frozen=True)
class _End:
    error: BaseException | None = None


@contextlib.contextmanager
def ahead(items: Iterable[Item], size: int, stop: threading.Event, name: str) -> Iterator[Iterator[Item]]:
    """A full queue makes the producer wait. Its error is raised in turn, after the items before it.

    Setting `stop` ends both sides, and leaving the block sets it.
    """
    waiting = Mailbox[Item | _End](size)

    def produce() -> None:
        try:
            if all(waiting.put(item, stop) for item in items):
                waiting.put(_End(), stop)
        except BaseException as error:
            waiting.put(_End(error), stop)
        finally:
            if isinstance(items, Generator):
                items.close()

    def consume() -> Iterator[Item]:
        while not stop.is_set():
            for item in waiting.take(1):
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
        thread.join(JOIN_S)
