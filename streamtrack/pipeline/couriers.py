"""Delivers the stored log of events to handlers, at least once each.

Every handler has its own thread, which reads the store and keeps its own place in it. So a slow handler holds up
nothing, a backlog takes no memory, and after a kill delivery goes on from the last place that was saved.
"""

import asyncio
import contextlib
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

from streamtrack.detection.outside.function import name_of
from streamtrack.errors import StreamtrackError
from streamtrack.events import Event
from streamtrack.runs.format import write_json
from streamtrack.runs.position import Position
from streamtrack.runs.writer import DELIVERED, EVENT_STREAM

Handler = Callable[[Event], object]
Complain = Callable[[str, str], None]
"""Takes a position and a warning."""
BATCH, SAVE_EVERY_S, RETRY_S = 500, 0.2, 1.0
REST_S = 0.05
"""After a round of deliveries, so that a fast run's events are read and synced many at a time."""
LOG = logging.getLogger("streamtrack")


class EventStream:
    """The run's JSON-lines file, as a handler."""

    def __init__(self, file: Path) -> None:
        self._file = file
        with file.open("a+b") as opened:  # a line that a kill cut short will be written again
            start = opened.seek(max(0, opened.seek(0, os.SEEK_END) - 2**16))
            opened.truncate(start + opened.read().rfind(b"\n") + 1)

    def write(self, events: Iterable[Event]) -> None:
        with self._file.open("ab", buffering=0) as opened:
            size, lines = opened.seek(0, os.SEEK_END), "".join(f"{event.to_json()}\n" for event in events).encode()
            if opened.write(lines) != len(lines):
                opened.truncate(size)
                raise OSError("its disk is full")
            os.fsync(opened.fileno())


class Courier:
    def __init__(
        self,
        name: str,
        handler: Handler | EventStream,
        file: Path,
        reader: Callable[[str], Position],
        complain: Complain,
    ) -> None:
        """`file` keeps the number of the last event that it got from each position."""
        self.name, self._handler, self._reader, self._complain = name, handler, reader, complain
        self._file, self._places = file, _saved_places(file)
        self._due: dict[str, None] = {}
        self._changed, self._busy, self._closed, self._failures = threading.Condition(), False, False, 0
        self._behind = False
        self._moved_s = self._saved_s = time.monotonic()
        self._positions: dict[str, Position] = {}
        threading.Thread(target=self._work, name=f"events for {name}", daemon=True).start()

    def tell(self, position: str) -> None:
        with self._changed:
            self._due[position] = None
            self._changed.notify_all()

    def drain(self, patience_s: float, hurried: Callable[[], bool]) -> bool:
        """Waits for as long as events move. Once `hurried`, it waits a second at most."""
        began, stopped_s = time.monotonic(), None
        with self._changed:
            while (self._due or self._busy) and not self._closed:
                now = time.monotonic()
                stopped_s = stopped_s or (now if hurried() else None)
                if now - max(began, self._moved_s) > patience_s or (stopped_s and now - stopped_s > 1):
                    return False
                self._changed.wait(0.1)
        return True

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._due or self._closed)
                if self._closed:
                    return
                due, self._due, self._busy, self._behind = self._due, {}, True, False
            for position in due:
                try:
                    self._deliver(position)
                except (OSError, StreamtrackError) as error:
                    self._complain(position, f"Events for {self.name} are held up: {error}")
                    time.sleep(RETRY_S)
                    self.tell(position)
            time.sleep(REST_S * (not self._behind))

    def _deliver(self, position: str) -> None:
        if self._closed:
            return
        if position not in self._positions:
            self._positions[position] = self._reader(position)
        events = self._positions[position].log(after=self._places.get(position, 0), limit=BATCH)
        if not events:
            return
        if isinstance(self._handler, EventStream):
            self._handler.write(events.values())
            self._places[position], self._moved_s = max(events), time.monotonic()
        else:
            for number, event in events.items():
                self._call(self._handler, event)
                self._places[position], self._moved_s = number, time.monotonic()
                if self._closed:
                    return
                if self._moved_s - self._saved_s > SAVE_EVERY_S:
                    self._save()
        self._save()
        if len(events) == BATCH:
            self._behind = True
            self.tell(position)

    def _call(self, handler: Handler, event: Event) -> None:
        try:
            if asyncio.iscoroutine(result := handler(event)):
                asyncio.run(result)
        except BaseException as error:  # a handler's sys.exit is its own failure too
            self._failures += 1
            if self._failures == 1:
                LOG.exception("The handler %s failed on %s", self.name, event.id)
            if str(self._failures).rstrip("0") == "1":  # each warning is an event, on which it may fail again
                count = f" That makes {self._failures:,} failures." * (self._failures > 1)
                self._complain(event.position, f"The handler {self.name} raised {error!r} on {event.id}.{count}")

    def _save(self) -> None:
        write_json(self._file, self._places)
        self._saved_s = time.monotonic()


def couriers_for(
    handlers: Sequence[Handler], run: Path, reader: Callable[[str], Position], complain: Complain
) -> list[Courier]:
    """A handler is known by its name. A new one goes on where any that is gone left off: it may be renamed."""
    names = list(map(name_of, handlers))
    named = {f"{name} {k}" if (k := names[:n].count(name)) else name: handlers[n] for n, name in enumerate(names)}
    every: dict[str, Handler | EventStream] = {EVENT_STREAM: EventStream(run / EVENT_STREAM), **named}
    files = {name: run / f"{DELIVERED}-{hashlib.sha256(name.encode()).hexdigest()[:12]}.json" for name in every}
    _hand_over([files[name] for name in named], set(run.glob(f"{DELIVERED}-*.json")) - set(files.values()))
    return [Courier(name, every[name], file, reader, complain) for name, file in files.items()]


def _hand_over(present: Sequence[Path], gone: set[Path]) -> None:
    """Each new handler gets a file at once, so that one which never takes an event is not new the next time.

    It begins at the earliest place of those that are gone, so it misses nothing, whichever of them it was.
    """
    if new := [file for file in present if not file.exists()]:
        places = functools.reduce(operator.and_, [Counter(_saved_places(file)) for file in gone] or [Counter[str]()])
        for file in new:
            write_json(file, places)
        for file in gone:
            file.unlink()


def _saved_places(file: Path) -> dict[str, int]:
    with contextlib.suppress(OSError, ValueError):  # without them, everything is delivered again
        return dict(json.loads(file.read_bytes()))
    return {}
