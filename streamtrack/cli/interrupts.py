"""What Ctrl-C does while a command is tracking."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

INTERRUPTED = 130
"""The exit code of a command that was stopped before its end, as shells give it for Ctrl-C."""


@contextlib.contextmanager
def stop_on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """Inside a `with` block, the first Ctrl-C or SIGTERM calls `stop`, which lets the current frame finish.

    A second one acts as usual, which is safe too.
    """

    def restore_handlers() -> None:
        for number, handler in usual_handlers.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore_handlers()
        # The interrupted thread may hold a lock that `stop` needs.
        threading.Thread(target=stop).start()

    usual_handlers = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        restore_handlers()
