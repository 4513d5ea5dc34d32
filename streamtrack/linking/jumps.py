"""Keeps the sum of the field's jumps as frames arrive."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Floats
from streamtrack.updates import sudden_jumps

JumpCheck = Callable[[Floats], bool]
"""Says whether the images show this move of the whole field, in pixels, since the last frame that had cells."""
KEPT_STEPS = 3
"""A step is judged by the one before it and the one after it."""


@dataclass(frozen=True, eq=False)
class JumpSum:
    """The newest step of the drift is judged again once the next is known: if that repeats it, it was no jump."""

    steps_px: Floats
    durations: Floats
    settled_px: Floats
    """The sum of the jumps in all steps but the newest."""
    total_px: Floats

    @classmethod
    def starting_at(cls, total_px: Floats) -> Self:
        """A sum that has seen no step yet."""
        return cls(np.zeros((0, len(total_px))), np.zeros(0), total_px, total_px)

    def after(self, step_px: Floats, duration: float, diameter_px: float) -> Self:
        """The sum with one more step of the drift."""
        steps_px = np.concatenate([self.steps_px, step_px[None]])[-KEPT_STEPS:]
        durations = np.concatenate([self.durations, [duration]])[-KEPT_STEPS:]
        jumps_px = sudden_jumps(steps_px, durations, diameter_px)
        settled_px = self.settled_px + jumps_px[-2] if len(jumps_px) > 1 else self.settled_px
        return type(self)(steps_px, durations, settled_px, settled_px + jumps_px[-1])
