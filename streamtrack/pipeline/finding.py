"""The search for positions, as a thread's work."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass

from streamtrack.pipeline.watch import SearchWatch
from streamtrack.sources.protocol import FoundPosition, Notice, Search, Searching, Source

POLL_S = 0.025


@dataclass(frozen=True, eq=False)
class Finds:
    sources: dict[str, Source]
    last: bool = False
    error: BaseException | None = None


def find(
    search: Search,
    watch: SearchWatch,
    lock: threading.Lock,
    stop: threading.Event,
    send: Callable[[Finds, threading.Event], bool],
) -> None:
    """Positions that are there together are sent together."""
    new: dict[str, Source] = {}
    try:
        with contextlib.closing(search):
            while True:
                with lock:
                    item = next(search, None)
                match item:
                    case None:
                        break
                    case FoundPosition(name, source):
                        new[name] = source
                        watch.waiting_for = ""
                    case Notice(message):
                        watch.warnings.append(message)
                    case Searching(reason, settled):
                        if new:
                            send(Finds(new), stop)
                            new = {}
                        watch.waiting_for = reason
                        watch.settled = settled
                        if stop.wait(POLL_S):
                            return
        send(Finds(new, last=True), stop)
    except BaseException as error:
        send(Finds({}, True, error), stop)
