"""Searches an acquisition for its positions, in a thread of its own."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Collection

from streamtrack.errors import StreamtrackError, option
from streamtrack.pipeline.threads import take_all
from streamtrack.sources.protocol import FoundPosition, Notice, Search, Searching

POLL_S = 0.025


class PositionSearch:
    """Positions that are there together are handed over together, and so are the end and an error."""

    def __init__(self, search: Search, on_change: Callable[[], None]) -> None:
        self.status = Searching()
        self.has_ended = False
        self.error: BaseException | None = None
        self._found: deque[list[FoundPosition]] = deque()
        self._warnings: deque[str] = deque()
        self._stop = threading.Event()
        threading.Thread(target=self._work, args=[search, on_change], name="search", daemon=True).start()

    def take_positions(self) -> list[FoundPosition]:
        """Return the positions found since the last call. If `has_ended` was true before it, they are the last."""
        return [position for together in take_all(self._found) for position in together]

    def take_warnings(self) -> list[str]:
        """Return the warnings about the whole acquisition that have come since the last call."""
        return take_all(self._warnings)

    def close(self) -> None:
        """Stop searching."""
        self._stop.set()

    def _work(self, search: Search, on_change: Callable[[], None]) -> None:
        together: list[FoundPosition] = []
        try:
            with contextlib.closing(search):
                for item in search:
                    if isinstance(item, FoundPosition):
                        together.append(item)
                    elif isinstance(item, Notice):
                        self._warnings.append(item.message)
                    else:
                        if together:
                            self._found.append(together)
                            together = []
                            on_change()
                        self.status = item
                        if self._stop.wait(POLL_S):
                            return
            self._found.append(together)
        except BaseException as error:
            self.error = error
        self.status = Searching(settled=self.status.settled)
        self.has_ended = True
        on_change()


def with_stored_positions(search: Search, stored: Collection[str]) -> Search:
    """Pass on a search that ends by itself. Raises if it has other positions in place of some that a run has `stored`.

    A table whose rows are now grouped in another way would otherwise put each cell into the run twice.
    """
    items = list(search)
    found = {item.name for item in items if isinstance(item, FoundPosition)}
    gone = set(stored) - found
    new = found - set(stored)
    if gone and new:
        raise StreamtrackError(
            f"The source has changed: the run has the position {min(gone)!r}, and the detections now have others in "
            f"its place, such as {min(new)!r}. To track them as they are now, choose a new folder with {option('-o')}."
        )
    yield from items
