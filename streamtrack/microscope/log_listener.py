"""Listens to pymmcore-plus's log, which is the only place where it tells of a device that failed.

A logging handler would hear nothing once a program has raised the logger's level or disabled it. So the records are
taken before the logger decides on them, and it goes on to print or drop them just as the program has set it up.
"""

import logging
from collections.abc import Callable

LOG = logging.getLogger("pymmcore-plus")
_listeners: list["LogListener"] = []


class LogListener:
    """Inside a `with` block, hands each record of at least `level` to a function, on the thread that logs it."""

    def __init__(self, on_record: Callable[[logging.LogRecord], None], level: int = logging.WARNING) -> None:
        self.on_record = on_record
        self.level = level

    def __enter__(self) -> None:
        LOG.isEnabledFor = _is_wanted  # type: ignore[method-assign]
        LOG.handle = _handle  # type: ignore[method-assign]
        _listeners.append(self)

    def __exit__(self, *_: object) -> None:
        _listeners.remove(self)


def _listeners_at(level: int) -> list[LogListener]:
    return [listener for listener in _listeners.copy() if level >= listener.level]


def _is_wanted(level: int) -> bool:
    return type(LOG).isEnabledFor(LOG, level) or bool(_listeners_at(level))


def _handle(record: logging.LogRecord) -> None:
    for listener in _listeners_at(record.levelno):
        listener.on_record(record)
    if type(LOG).isEnabledFor(LOG, record.levelno):
        type(LOG).handle(LOG, record)
