"""Where the window stands, in frames and in time."""

import math
from dataclasses import dataclass

JITTER = 0.35
"""A frame that is less than this many intervals off its beat counts as on time, so jitter changes no result."""
LONGEST_PAUSE = 400.0
"""In intervals. By then a cell could be anywhere."""


@dataclass
class Clock:
    first: int = -1
    newest: int = -1
    frontier: int = -1
    reference: int = -1
    """The frame that the next one is matched with: the last one with cells, unless that was nearly blank."""
    log_unseen: float = 0.0
    ended: bool = False
    tick: float = -1.0
    """The newest frame's time, in usual intervals. Without timestamps it is the frame's number."""
    time_s: float = math.nan
    interval_s: float = 0.0
    """The usual one, or 0. It follows a lasting change of pace, and passes over a single pause."""
    last_interval_s: float = 0.0

    def advance(self, frame: int, time_s: float | None) -> None:
        """To the next frame. A timestamp that is absent, repeats or goes back counts for nothing."""
        frames, time_s = frame - self.newest, math.nan if time_s is None else time_s
        passed_s = time_s - self.time_s
        self.newest, self.time_s, self.ended = frame, time_s, False
        if not 0 < passed_s < math.inf:
            self.tick += frames
            if passed_s <= 0:  # the clock or this one stamp is wrong, so the next interval is unknown as well
                self.time_s = math.nan
            return
        now_s = passed_s / frames
        usual_s, last_s = self.interval_s or now_s, self.last_interval_s or now_s
        ticks = min(max(passed_s / usual_s, 1), max(LONGEST_PAUSE, frames))
        self.tick += frames if abs(ticks - frames) < JITTER * math.sqrt(frames) else ticks
        self.interval_s, self.last_interval_s = sorted((usual_s, last_s, now_s))[1], now_s
