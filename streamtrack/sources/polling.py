"""How to wait for a writer: for how long, and how often to look."""

import math
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TypeVar

RETRY_GRACES = 5
"""How many grace periods a frame that is absent or unreadable is given, once a later one has begun."""
Signal = TypeVar("Signal")


@dataclass
class Following:
    """How to wait for frames that do not exist yet. All positions of an acquisition share one."""

    idle_timeout_s: float | None = None
    """Take the acquisition as ended once nothing has been written, at any position, for this long."""
    poll_s: float = 0.025
    grace_s: float = 1.0
    """How long a frame with missing files is given once a later frame has begun."""
    heard_s: float = field(default_factory=time.monotonic)
    """When there was last a sign of the writer, by `time.monotonic`."""
    signed_off: set[str] = field(default_factory=set)
    """The stores whose writer has closed them. It says so only at the positions that got a frame."""

    def hear(self) -> None:
        """Note a sign of the writer."""
        self.heard_s = time.monotonic()

    @property
    def idle(self) -> bool:
        """Whether the writer has been silent for longer than the timeout."""
        return self.idle_timeout_s is not None and time.monotonic() - self.heard_s > self.idle_timeout_s

    @property
    def patience_s(self) -> float:
        """How long a frame that is absent or unreadable is given, once a later one has begun."""
        return RETRY_GRACES * self.grace_s


class Backoff:
    """Spaces out looks that get slower, as listing a growing folder does, so that they take a fixed share of the time.

    The pause after a look is `factor` times as long as a look usually takes, within the two limits.
    """

    def __init__(self, factor: float, shortest_s: float = 0.0, longest_s: float = math.inf) -> None:
        self._factor = factor
        self._shortest_s = shortest_s
        self._longest_s = longest_s
        self._previous_look_s = 0.0

    def pause_after(self, took_s: float) -> float:
        """Return the seconds to pause after a look that took this long."""
        # One slow look, such as the first with its imports, says nothing of the next.
        usual_s = min(self._previous_look_s, took_s)
        self._previous_look_s = took_s
        return max(self._shortest_s, min(self._factor * usual_s, self._longest_s))


def pause(seconds: float, signal: Signal) -> Generator[Signal, None, None]:
    """Yield `signal` each time it is asked, until the time has passed. This is how a source waits without blocking."""
    until_s = time.monotonic() + seconds
    while time.monotonic() < until_s:
        yield signal
