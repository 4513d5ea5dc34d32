"""Where the window stands, in frames and in time."""

import math
import statistics
from dataclasses import dataclass

JITTER = 0.35
"""A frame that is less than this many intervals off its beat counts as on time, so jitter changes no result."""
LONGEST_PAUSE = 400.0
"""In intervals. By then a cell could be anywhere."""


@dataclass
class Clock:
    """The numbers of the window's frames, and the time. Frames are -1 until there is one."""

    first: int = -1
    newest: int = -1
    frontier: int = -1
    reference: int = -1
    """The frame that the next one is matched with: the last one with cells, unless that was nearly blank."""
    log_unseen: float = 0.0
    """The sum over all frames of log P(a cell is missed)."""
    ended: bool = False
    """No frame is expected after the newest."""
    tick: float = -1.0
    """The newest frame's time, in usual intervals. Without timestamps it is the frame's number."""
    time_s: float = math.nan
    interval_s: float = 0.0
    """The usual one, or 0. It follows a lasting change of pace, and passes over a single pause."""
    last_interval_s: float = 0.0

    def advance(self, frame: int, time_s: float | None) -> None:
        """Move on to the next frame. A timestamp that is absent, repeats or goes back counts for nothing."""
        if time_s is None:
            time_s = math.nan
        frames = frame - self.newest
        passed_s = time_s - self.time_s
        self.newest = frame
        self.time_s = time_s
        self.ended = False
        if not 0 < passed_s < math.inf:
            self.tick += frames
            if passed_s <= 0:  # the clock or this one stamp is wrong, so the next interval is unknown as well
                self.time_s = math.nan
            return

        interval_s = passed_s / frames
        usual_s = self.interval_s or interval_s
        last_s = self.last_interval_s or interval_s
        ticks = min(max(passed_s / usual_s, 1), max(LONGEST_PAUSE, frames))
        is_on_time = abs(ticks - frames) < JITTER * math.sqrt(frames)
        self.tick += frames if is_on_time else ticks
        self.interval_s = statistics.median([usual_s, last_s, interval_s])
        self.last_interval_s = interval_s
