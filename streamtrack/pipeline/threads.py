"""Small tools for threads: a pool, running an iterator ahead, and a side job."""

import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, TypeVar

Item = TypeVar("Item")
JOIN_S = 10.0
"""A thread is waited for only so long, because a read from a dead share may never return."""


class DaemonThreadPool(Executor):
    """A pool of threads that takes calls in the order in which they come.

    ThreadPoolExecutor refuses work once the main thread has ended, although a camera's thread may go on for days.
    It also keeps a program from ending while a call hangs. This pool does neither.
    """

    def __init__(self, thread_count: int, name: str) -> None:
        self._calls = queue.SimpleQueue[Callable[[], None] | None]()
        self._is_shut_down = False
        self._threads = [threading.Thread(target=self._serve, name=name, daemon=True) for _ in range(thread_count)]
        for thread in self._threads:
            thread.start()

    def submit(self, function: Callable[..., Item], /, *arguments: Any, **keywords: Any) -> Future[Item]:
        """Have a thread call the function."""
        if self._is_shut_down:
            raise RuntimeError("The pool has been shut down.")
        future = Future[Item]()
        self._calls.put(partial(call_into, future, partial(function, *arguments, **keywords)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End the threads after the calls that have been submitted. It waits for `JOIN_S` at most."""
        self._is_shut_down = True
        for _ in self._threads:
            self._calls.put(None)
        if wait:
            deadline_s = time.monotonic() + JOIN_S
            for thread in self._threads:
                thread.join(max(0, deadline_s - time.monotonic()))

    def _serve(self) -> None:
        for call in iter(self._calls.get, None):
            call()
            del call  # it may hold a frame's pixels


def call_into(future: Future[Item], function: Callable[[], Item]) -> None:
    """Call the function now, unless the future was cancelled, and make its result or its error the future's."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


def run_ahead(items: Iterator[Item], thread: Executor, count: int) -> Generator[Item, None, None]:
    """Yield the items, while another thread already makes the next `count` of them. None must not be among them.

    `thread` must have exactly one thread. An error is raised in turn, after the items before it.
    """
    if not count:
        yield from items
        return
    take_next = partial(next, items, None)
    coming = deque(thread.submit(take_next) for _ in range(count))
    try:
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(take_next))
            yield item
    finally:
        for future in coming:
            future.cancel()


def take_all(items: deque[Item]) -> list[Item]:
    """Remove and return all items of a deque, to which other threads may be appending."""
    return [items.popleft() for _ in range(len(items))]


@contextlib.contextmanager
def alongside(work: Callable[[], None], done: threading.Event, name: str) -> Iterator[None]:
    """Run a side job in a thread of its own. Leaving the block sets `done`, and waits for the job to return."""
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
