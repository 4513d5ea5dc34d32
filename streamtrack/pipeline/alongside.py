"""Runs a side job in a thread of its own, for as long as a block lasts."""

import contextlib
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def alongside(work: Callable[[], None], done: threading.Event, name: str) -> Iterator[None]:
    """Leaving the block sets `done`, and waits for the work to return."""
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
