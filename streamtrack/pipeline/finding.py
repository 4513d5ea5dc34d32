"""The search for positions, as a thread's work."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from streamtrack.errors import StreamtrackError
from streamtrack.sources.protocol import Found, Source

POLL_S = 0.025


@dataclass(frozen=True, eq=False)
class Finds:
    sources: dict[str, Source]
    last: bool = False
    error: BaseException | None = None


def find(
    positions: Found,
    only: Sequence[str],
    lock: threading.Lock,
    stop: threading.Event,
    send: Callable[[Finds, threading.Event], bool],
) -> None:
    """Positions that are there together are sent together."""
    new: dict[str, Source] = {}
    try:
        with contextlib.closing(positions):
            for found in _wanted(_asked(positions, lock), only):
                if found:
                    new[found[0]] = found[1]
                    continue
                if new:
                    send(Finds(new), stop)
                    new = {}
                if stop.wait(POLL_S):
                    return
        send(Finds(new, last=True), stop)
    except BaseException as error:
        send(Finds({}, True, error), stop)


def _asked(positions: Found, lock: threading.Lock) -> Found:
    while True:
        with lock:
            found = next(positions, False)
        if isinstance(found, bool):
            return
        yield found


def _wanted(positions: Found, only: Sequence[str]) -> Iterator[tuple[str, Source] | None]:
    seen, absent = dict[str, None](), set(only)
    for found in positions:
        if found is None:
            yield None
            continue
        if (name := found[0]) in seen:
            raise StreamtrackError(f"Two positions are named {name!r}. Rename one, or give its own path.")
        seen[name] = None
        if not only or name in absent:
            absent.discard(name)
            yield found
        if only and not absent:
            return
    if absent:
        raise StreamtrackError(f"There is no position {min(absent)!r}. There are: {', '.join(list(seen)[:12])}.")
