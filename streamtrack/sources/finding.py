"""Picks positions out of an acquisition by their names."""

import contextlib
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from streamtrack.errors import StreamtrackError, option
from streamtrack.sources.protocol import Acquisition, FoundPosition, Past, Reading, Search, Searching, Source, Waiting

MOST_NAMED = 12
LONGEST_HIDDEN_S = 120.0
"""For how long a position that one computer sees may stay hidden from another, as it can behind a share's cache."""


class PositionNotSeen(StreamtrackError):
    """A position that was found elsewhere cannot be found by this process."""


def only_positions(search: Search, names: Sequence[str] = ()) -> Search:
    """Pass on a search, with only the positions of these names. Without names, all are passed on.

    The search ends as soon as all have come. It is an error if one never comes, or if two share a name.
    """
    seen: dict[str, None] = {}
    absent = set(names)
    with contextlib.closing(search):
        for item in search:
            if not isinstance(item, FoundPosition):
                yield item
                continue
            if item.name in seen:
                raise StreamtrackError(f"Two positions are named {item.name!r}. Rename one, or give its own path.")
            seen[item.name] = None
            if not names or item.name in absent:
                absent.discard(item.name)
                yield item
            if names and not absent:
                return
    if absent:
        raise StreamtrackError(f"There is no position {min(absent)!r}. There are: {_listed(seen)}.")


def all_positions(acquisition: Acquisition) -> dict[str, Source]:
    """Return the positions of a finished acquisition by name."""
    return dict(item for item in only_positions(acquisition.positions()) if isinstance(item, FoundPosition))


def one_position(acquisition: Acquisition, name: str | None) -> FoundPosition:
    """Return a position of a finished acquisition. The name may be None where there is only one."""
    sources = all_positions(acquisition)
    if name is None and len(sources) == 1:
        name = next(iter(sources))
    if name is None or name not in sources:
        problem = "" if name is None else f"There is no position {name!r}. "
        raise StreamtrackError(f"{problem}Choose one of the positions with {option('--position')}: {_listed(sources)}.")
    return FoundPosition(name, sources[name])


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = ", ..." if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


class PositionCache:
    """Finds positions again by name, for a worker that is told only the acquisition. Threads may share it."""

    def __init__(self, acquisition: Acquisition) -> None:
        self._acquisition = acquisition
        self._sources: dict[str, Source] = {}
        self._search: Search | None = None
        self._lock = threading.Lock()

    def source(self, name: str) -> Source:
        """Return a position at once. Reading it waits until it can be seen here, or raises `PositionNotSeen`."""
        return _NamedPosition(self, name)

    def find(self, name: str) -> Source | None:
        """Return a position, or None if it may yet appear. Raises `PositionNotSeen` if it will not."""
        with self._lock:
            if name in self._sources:
                return self._sources[name]
            is_new_search = self._search is None
            cause = ""
            try:
                self._look()
            except StreamtrackError as error:
                cause = f" {error}"
            # A search that began earlier may have ended before the position was there, so one more is made.
            is_hopeless = bool(cause) or (is_new_search and self._search is None)
            if name not in self._sources and is_hopeless:
                raise PositionNotSeen(f"The position {name!r} cannot be seen.{cause}")
            return self._sources.get(name)

    def _look(self) -> None:
        """Take in the positions that are there now. The search is kept only if it goes on."""
        search = self._search or self._acquisition.positions()
        self._search = None
        for item in search:
            if isinstance(item, FoundPosition):
                self._sources.setdefault(item.name, item.source)
            elif isinstance(item, Searching):
                self._search = search
                return


@dataclass(frozen=True)
class _NamedPosition:
    cache: PositionCache
    name: str

    def read(self, start: int, past: Past) -> Reading:
        until_s = time.monotonic() + LONGEST_HIDDEN_S
        while (source := self.cache.find(self.name)) is None:
            if time.monotonic() > until_s:
                raise PositionNotSeen(f"The position {self.name!r} cannot be seen.")
            yield Waiting("its worker to see it")
        yield from source.read(start, past)
