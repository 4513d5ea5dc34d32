"""Keeps the sum of the field's jumps as frames arrive."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Floats
from streamtrack.field_jumps import JUMP_CONTEXT_STEPS, sudden_jumps

JumpCheck = Callable[[Floats], bool]
"""Says whether the images show this move of the whole field, in pixels, since the last frame that had cells."""


@dataclass(frozen=True, eq=False)
class JumpSum:
    """The newest steps of the drift are judged again as later ones are known: if those repeat it, it was no jump."""

    steps_px: Floats
    durations: Floats
    """The last steps of the drift, and their lengths in ticks."""
    settled_px: Floats
    """The sum of the jumps in the steps that will not be judged again."""
    total_px: Floats

    @classmethod
    def starting_at(cls, total_px: Floats) -> Self:
        """Make a sum that has seen no step yet."""
        return cls(np.zeros((0, len(total_px))), np.zeros(0), total_px, total_px)

    def after(self, step_px: Floats, duration: float, diameter_px: float) -> Self:
        """Return the sum with one more step of the drift."""
        kept = 2 * JUMP_CONTEXT_STEPS + 1
        steps_px = np.concatenate([self.steps_px, step_px[None]])[-kept:]
        durations = np.concatenate([self.durations, [duration]])[-kept:]
        jumps_px = sudden_jumps(steps_px, durations, diameter_px)
        settled_px = self.settled_px
        if len(jumps_px) > JUMP_CONTEXT_STEPS:
            settled_px = settled_px + jumps_px[-JUMP_CONTEXT_STEPS - 1]
        return type(self)(steps_px, durations, settled_px, settled_px + jumps_px[-JUMP_CONTEXT_STEPS:].sum(axis=0))
