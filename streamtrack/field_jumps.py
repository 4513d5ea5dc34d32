"""Tells sudden jumps of the field of view from steady drift. The linker and the tables of a run share this rule."""

import numpy as np

from streamtrack.columns import Floats

LEAST_JUMP_DIAMETERS = 0.5
"""A shared move that is shorter than this is never a jump."""
JUMP_CONTEXT_STEPS = 2
"""Whether a step of the drift was a jump is judged by so many steps before it, and as many after it."""


def sudden_jumps(steps_px: Floats, durations: Floats, diameter_px: float | Floats) -> Floats:
    """Return the jump in each of some consecutive steps of the drift, or zeros where there was none.

    Cells that migrate together keep their pace. So a long step holds a jump unless two of the steps around it have
    about its pace. The jump is its excess over the slowest of those.
    """
    jumps_px = np.zeros_like(steps_px)
    lengths_px = np.sqrt((steps_px * steps_px).sum(axis=1))
    least_px = np.maximum(LEAST_JUMP_DIAMETERS * diameter_px, lengths_px / 2)
    for step in np.flatnonzero(lengths_px > least_px).tolist():
        around = np.arange(max(step - JUMP_CONTEXT_STEPS, 0), min(step + JUMP_CONTEXT_STEPS + 1, len(steps_px)))
        around = around[around != step]
        if not len(around):
            jumps_px[step] = steps_px[step]
            continue
        expected_px = steps_px[around] * (durations[step] / durations[around])[:, None]
        has_same_pace = np.linalg.norm(steps_px[step] - expected_px, axis=1) <= least_px[step]
        if has_same_pace.sum() < min(2, len(around)):
            slowest_px = expected_px[np.linalg.norm(expected_px, axis=1).argmin()]
            jumps_px[step] = steps_px[step] - slowest_px
    return jumps_px
