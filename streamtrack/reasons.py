"""Why a track starts and why it ends. The tracker and the corrections both decide that here."""

import numpy as np

from streamtrack.columns import Array, Bools

START_REASONS = ("born", "first frame", "entered", "appeared")
END_REASONS = ("divided", "died", "fused", "left", "lost", "run ended")
_TEXT = np.array(START_REASONS + END_REASONS).dtype


def start_reasons(has_parent: Bools, in_first_frame: Bools, near_edge: Bools) -> Array:
    """Each track's start reason. Each argument overrules those after it."""
    reasons = np.full(len(has_parent), "appeared", _TEXT)
    reasons[near_edge] = "entered"
    reasons[in_first_frame] = "first frame"
    reasons[has_parent] = "born"
    return reasons


def end_reasons(has_daughters: Bools, in_last_frame: Bools, fused: Bools, died: Bools, near_edge: Bools) -> Array:
    """Each track's end reason. Each argument overrules those after it."""
    reasons = np.full(len(has_daughters), "lost", _TEXT)
    reasons[near_edge] = "left"
    reasons[died] = "died"
    reasons[fused] = "fused"
    reasons[in_last_frame] = "run ended"
    reasons[has_daughters] = "divided"
    return reasons
