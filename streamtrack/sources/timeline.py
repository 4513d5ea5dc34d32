"""Lets an interval that the user gave overrule timestamps that contradict it, without losing a real pause."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import State

TOLERANCE = 0.05
"""A step in time agrees with the interval if it differs from it by at most this share."""
JITTER = 1 / 2
"""A step that differs from the usual one by at most this share is still one interval."""
LEARNING_RATE = 1 / 4
"""By this share of their difference, the usual step moves towards each step of one interval."""


@dataclass
class Timeline:
    """Gives each frame of one position its time, from the frames so far. Its state is stored with each frame.

    Timestamps that agree with the given interval are believed from then on, with their jitter and pauses. Others
    are taken to be in a wrong unit: their usual step is one interval, and a step k times as long is a pause of k
    intervals. Where they have no usual step, the frames are one interval apart.
    """

    last_frame: int = -1
    last_stamp_s: float = math.nan
    last_step_s: float = math.nan
    """The time by the stamps from one frame to the next, at the last frame."""
    usual_step_s: float = math.nan
    """The step of stamps that are steady and contradict the interval. It is NaN if there is none."""
    correction_s: float = 0.0
    """What is added to a timestamp."""
    is_believed: bool = False

    def time_s(self, frame: int, stamp_s: float | None, interval_s: float | None) -> float | None:
        """Return the time of the next frame. `interval_s` is the user's, if one was given."""
        if stamp_s is None or interval_s is None or not math.isfinite(stamp_s):
            return stamp_s
        frames = frame - self.last_frame
        if self.last_frame >= 0 and frames > 0 and not self.is_believed:
            step_s = (stamp_s - self.last_stamp_s) / frames
            self.correction_s += frames * (self._real_step_s(step_s, interval_s) - step_s)
            self.last_step_s = step_s
        self.last_frame = frame
        self.last_stamp_s = stamp_s
        return stamp_s + self.correction_s

    def state(self) -> State:
        """Return all that it remembers."""
        return {name: np.array(value) for name, value in vars(self).items()}

    @classmethod
    def restored(cls, state: State) -> Self:
        """Make the timeline whose `state` this is."""
        return cls(**{name: value.item() for name, value in state.items()})

    def _real_step_s(self, step_s: float, interval_s: float) -> float:
        """Return the time that a step of the stamps stands for, and learn from it."""
        has_usual_step = not math.isnan(self.usual_step_s)
        # Among steady wrong stamps, one step that happens to equal the interval is a pause. Two in a row are not.
        if _agree(step_s, interval_s) and (not has_usual_step or _agree(self.last_step_s, interval_s)):
            self.is_believed = True
            return step_s
        if not has_usual_step:
            mean_step_s = (step_s + self.last_step_s) / 2
            if abs(step_s - self.last_step_s) < JITTER * mean_step_s:
                self.usual_step_s = mean_step_s
            return interval_s
        intervals = step_s / self.usual_step_s
        if intervals > 1 + JITTER:
            return intervals * interval_s
        if intervals < 1 - JITTER:  # they are not steady after all
            self.usual_step_s = math.nan
        else:
            self.usual_step_s += LEARNING_RATE * (step_s - self.usual_step_s)
        return interval_s


def retimed(stamps_s: Mapping[int, float], interval_s: float | None) -> dict[int, float]:
    """Return the times of frames whose timestamps came all at once, by frame."""
    timeline = Timeline()
    return {frame: timeline.time_s(frame, stamps_s[frame], interval_s) or 0.0 for frame in sorted(stamps_s)}


def _agree(step_s: float, expected_s: float) -> bool:
    return expected_s > 0 and abs(step_s - expected_s) <= TOLERANCE * expected_s
