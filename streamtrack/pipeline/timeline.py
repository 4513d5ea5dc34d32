"""Lets an interval that the user gave overrule timestamps that contradict it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import State

TOLERANCE = 0.05
"""Two timestamps agree with the interval if the time between them is within this share of it."""


@dataclass
class Timeline:
    """Gives each frame of one position its time. Its state is stored with each frame.

    Frames are spaced by the given interval until two timestamps agree with it. From then on the timestamps are
    believed, so a real pause keeps its length.
    """

    last_frame: int = -1
    last_stamp_s: float = math.nan
    correction_s: float = 0.0
    """What is added to a timestamp."""
    is_believed: bool = False

    def time_s(self, frame: int, stamp_s: float | None, interval_s: float | None) -> float | None:
        """The time of the next frame. `interval_s` is the user's, if one was given."""
        if stamp_s is None or interval_s is None:
            return stamp_s
        if self.last_frame >= 0 and not self.is_believed:
            expected_s = (frame - self.last_frame) * interval_s
            excess_s = stamp_s - self.last_stamp_s - expected_s
            if abs(excess_s) <= TOLERANCE * expected_s:
                self.is_believed = True
            elif math.isfinite(excess_s):
                self.correction_s -= excess_s
        self.last_frame = frame
        self.last_stamp_s = stamp_s
        return stamp_s + self.correction_s

    def state(self) -> State:
        """All that it remembers."""
        return {name: np.array(value) for name, value in vars(self).items()}

    @classmethod
    def restored(cls, state: State) -> Self:
        """Undo `state`."""
        return cls(**{name: value.item() for name, value in state.items()})


def retimed(stamps_s: Mapping[int, float], interval_s: float | None) -> dict[int, float]:
    """The times of frames whose timestamps came all at once, by frame."""
    timeline = Timeline()
    return {frame: timeline.time_s(frame, stamps_s[frame], interval_s) or 0.0 for frame in sorted(stamps_s)}
