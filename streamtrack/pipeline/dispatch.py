"""Delivers the stored log of events to handlers, at least once each.

Every handler has its own thread, which reads the store and keeps its own place in it. So a slow handler holds up
nothing, a backlog takes no memory, and after a kill delivery goes on from the last place that was saved.
"""

import asyncio
import functools
import hashlib
import json
import logging
import operator
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from streamtrack.detection.outside.function import name_of
from streamtrack.errors import StreamtrackError
from streamtrack.events import Event
from streamtrack.runs.event_log import RunWarning
from streamtrack.runs.format import write_json
from streamtrack.runs.position import Position
from streamtrack.runs.writer import DELIVERED, EVENT_STREAM

Handler = Callable[[Event], object]
Handlers = Handler | Sequence[Handler]
Warn = Callable[[str, RunWarning], None]
"""Takes a position's name and a warning."""
Argument = TypeVar("Argument")

HANDLER_PATIENCE_S = 60.0
"""At the end, a handler that takes no event for this long is left behind."""
HURRIED_PATIENCE_S = 1.0
BATCH_EVENTS = 500
SAVE_EVERY_S = 0.2
RETRY_S = 1.0
REST_S = 0.05
"""After a round of deliveries, so that a fast run's events are read and synced many at a time."""
LONGEST_LINE_BYTES = 2**16
LOG = logging.getLogger("streamtrack")


class Dispatcher:
    """Delivers a run's events to the user's handlers, and to its JSON-lines file."""

    def __init__(self, handlers: Handlers, run: Path, reader: Callable[[str], Position], warn: Warn) -> None:
        """A handler is known by its name. A new one goes on where any that is gone left off: it may be renamed."""
        self._warn = warn
        named = _by_name([handlers] if callable(handlers) else handlers)
        files = {name: _places_file(run, name) for name in named}
        stream_file = _places_file(run, EVENT_STREAM)
        gone = set(run.glob(f"{DELIVERED}-*.json")) - {stream_file, *files.values()}
        _hand_over(list(files.values()), gone)
        self._deliveries = [_Delivery(EVENT_STREAM, EventStream(run / EVENT_STREAM), stream_file, reader, warn)]
        for name, handler in named.items():
            self._deliveries.append(_Delivery(name, GuardedHandler(name, handler, warn), files[name], reader, warn))

    def notify(self, position: str) -> None:
        """Say that a position has new events."""
        for delivery in self._deliveries:
            delivery.notify(position)

    def drain(self, is_hurried: Callable[[], bool]) -> None:
        """Wait until all events are delivered. A handler that hangs is left behind, with a warning."""
        for delivery in self._deliveries:
            if not delivery.drain(is_hurried) and not is_hurried():
                message = f"The handler {delivery.name} hangs. The same command again gives it the remaining events."
                self._warn("", RunWarning("handler", message))
                delivery.close()

    def close(self) -> None:
        """Deliver no more."""
        for delivery in self._deliveries:
            delivery.close()


class GuardedHandler(Generic[Argument]):
    """Calls a user's function, and turns what it raises into a warning."""

    def __init__(self, name: str, function: Callable[[Argument], object], warn: Warn) -> None:
        self._name = name
        self._function = function
        self._warn = warn
        self._failures = 0
        self._next_warning = 1

    def call(self, argument: Argument, position: str, subject: str) -> None:
        """`subject` names the argument in a warning."""
        try:
            result = self._function(argument)
            if asyncio.iscoroutine(result):
                asyncio.run(result)
        except BaseException as error:  # a handler's sys.exit is its own failure too
            self._failures += 1
            message = f"The handler {self._name} raised {error!r} on {subject}."
            if self._failures == 1:
                LOG.exception("The handler %s failed on %s", self._name, subject)
            else:
                message += f" That makes {self._failures:,} failures."
            # Each warning is an event, on which the handler may fail again. So they become ever rarer.
            if self._failures == self._next_warning:
                self._next_warning *= 10
                self._warn(position, RunWarning("handler", message))


class EventStream:
    """The run's JSON-lines file."""

    def __init__(self, file: Path) -> None:
        self._file = file
        with file.open("a+b") as opened:  # a line that a kill cut short will be written again
            size = opened.seek(0, os.SEEK_END)
            start = opened.seek(max(0, size - LONGEST_LINE_BYTES))
            opened.truncate(start + opened.read().rfind(b"\n") + 1)

    def write(self, events: Iterable[Event]) -> None:
        """Append the events, all or none, and flush them to the disk."""
        lines = "".join(f"{event.to_json()}\n" for event in events).encode()
        with self._file.open("ab", buffering=0) as opened:
            size = opened.seek(0, os.SEEK_END)
            if opened.write(lines) != len(lines):
                opened.truncate(size)
                raise OSError("its disk is full")
            os.fsync(opened.fileno())


class _Delivery:
    """The thread that serves one receiver. Its file keeps the number of the last event from each position."""

    def __init__(
        self,
        name: str,
        receiver: GuardedHandler[Event] | EventStream,
        file: Path,
        reader: Callable[[str], Position],
        warn: Warn,
    ) -> None:
        self.name = name
        self._receiver = receiver
        self._file = file
        self._reader = reader
        self._warn = warn
        self._places = _saved_places(file)
        self._due: dict[str, None] = {}
        """The positions that have new events, in their turn."""
        self._changed = threading.Condition()
        self._is_busy = False
        self._is_closed = False
        self._moved_s = time.monotonic()
        self._saved_s = time.monotonic()
        threading.Thread(target=self._work, name=f"events for {name}", daemon=True).start()

    def notify(self, position: str) -> None:
        with self._changed:
            self._due[position] = None
            self._changed.notify_all()

    def drain(self, is_hurried: Callable[[], bool]) -> bool:
        """Wait for as long as events move, or only briefly once it is hurried. False if some are left."""
        began_s = time.monotonic()
        hurried_s = None
        with self._changed:
            while (self._due or self._is_busy) and not self._is_closed:
                now_s = time.monotonic()
                if hurried_s is None and is_hurried():
                    hurried_s = now_s
                if hurried_s is not None and now_s - hurried_s > HURRIED_PATIENCE_S:
                    return False
                if now_s - max(began_s, self._moved_s) > HANDLER_PATIENCE_S:
                    return False
                self._changed.wait(0.1)
        return True

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _work(self) -> None:
        while due := self._wait_for_events():
            is_behind = False
            for position in due:
                try:
                    has_more = self._deliver(position)
                except (OSError, StreamtrackError) as error:
                    self._warn(position, RunWarning("handler", f"Events for {self.name} are held up: {error}"))
                    time.sleep(RETRY_S)
                    has_more = True
                if has_more:
                    is_behind = True
                    self.notify(position)
            if not is_behind:
                time.sleep(REST_S)

    def _wait_for_events(self) -> list[str]:
        """The positions that have new events, or none once it is closed."""
        with self._changed:
            self._is_busy = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._due or self._is_closed)
            if self._is_closed:
                return []
            due = list(self._due)
            self._due.clear()
            self._is_busy = True
            return due

    def _deliver(self, position: str) -> bool:
        """Deliver one batch of a position's events. Returns whether there may be more."""
        if self._is_closed:
            return False
        events = self._reader(position).log(after=self._places.get(position, 0), limit=BATCH_EVENTS)
        if not events:
            return False
        if isinstance(self._receiver, EventStream):
            self._receiver.write(events.values())
            self._move(position, max(events))
        else:
            for number, event in events.items():
                self._receiver.call(event, event.position, event.id)
                self._move(position, number)
                if self._is_closed:
                    return False
                if self._moved_s - self._saved_s > SAVE_EVERY_S:
                    self._save()
        self._save()
        return len(events) == BATCH_EVENTS

    def _move(self, position: str, number: int) -> None:
        self._places[position] = number
        self._moved_s = time.monotonic()

    def _save(self) -> None:
        write_json(self._file, self._places)
        self._saved_s = time.monotonic()


def _by_name(handlers: Sequence[Handler]) -> dict[str, Handler]:
    """Handlers of the same name are numbered from the second on."""
    named = {}
    seen = Counter[str]()
    for handler in handlers:
        name = name_of(handler)
        named[f"{name} {seen[name]}" if seen[name] else name] = handler
        seen[name] += 1
    return named


def _places_file(run: Path, name: str) -> Path:
    return run / f"{DELIVERED}-{hashlib.sha256(name.encode()).hexdigest()[:12]}.json"


def _hand_over(present: Sequence[Path], gone: set[Path]) -> None:
    """Give each new handler a file at once, so that one which never takes an event is not new the next time.

    It begins at the earliest place of those that are gone, so it misses nothing, whichever of them it was.
    """
    new = [file for file in present if not file.exists()]
    if not new:
        return
    places = [Counter(_saved_places(file)) for file in gone]
    earliest = functools.reduce(operator.and_, places) if places else Counter[str]()
    for file in new:
        write_json(file, earliest)
    for file in gone:
        file.unlink()


def _saved_places(file: Path) -> dict[str, int]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError):  # without them, everything is delivered again
        return {}
