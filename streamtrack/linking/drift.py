"""Finds how far all the cells have moved together from one frame to the next."""

import numpy as np
from scipy.spatial import cKDTree

from streamtrack.columns import Floats, Ints, stable_order
from streamtrack.ellipses import squared_length
from streamtrack.field_jumps import LEAST_JUMP_DIAMETERS
from streamtrack.linking.jumps import JumpCheck
from streamtrack.linking.motion import Motion, median
from streamtrack.linking.neighbours import nearest

FEWEST_CELLS = 5
"""With fewer, a shared move could as well be the cells' own."""
LEAST_STEADY_DIAMETERS = 0.15
"""A drift that was at least this long in the last frame may have gone on."""
LONGEST_JUMP_DIAMETERS = 12
ON_TARGET_DIAMETERS = 0.3
VOTERS = 60
VOTES_EACH = 48
"""About so many cells vote on a jump, each for the offsets to so many of the nearest earlier cells."""


def find_drift(
    predicted_px: Floats, seen_px: Floats, count: int, motion: Motion, confirms_jump: JumpCheck | None
) -> tuple[Floats, Ints]:
    """Return the shared move, and for each cell that was seen, the `count` predictions that are nearest without it.

    The field may have stood still, gone on as in the frame before, or jumped.
    """
    diameter_px = motion.diameter_px

    def is_credible(move_px: Floats) -> bool:
        """A few cells can suggest a long move by chance. So images, if there are any, have to show it."""
        is_short = move_px.dot(move_px) <= (LEAST_JUMP_DIAMETERS * diameter_px) ** 2
        return is_short or confirms_jump is None or confirms_jump(move_px)

    drift_px: Floats = np.zeros(seen_px.shape[1])
    distance_px, candidates = nearest(predicted_px, seen_px, count)
    miss_if_still_px = distance_px[:, 0]
    typical_miss_px = median(miss_if_still_px)

    last_px = motion.last_drift_px
    if np.linalg.norm(last_px) > LEAST_STEADY_DIAMETERS * diameter_px and is_credible(last_px):
        distance_px, candidates_if_steady = nearest(predicted_px, seen_px - last_px, count)
        miss_if_steady_px = median(distance_px[:, 0])
        if miss_if_steady_px < typical_miss_px:
            drift_px = last_px
            candidates = candidates_if_steady
            typical_miss_px = miss_if_steady_px

    if typical_miss_px > ON_TARGET_DIAMETERS * diameter_px:
        jump_px = _voted_jump(predicted_px, seen_px, miss_if_still_px, diameter_px)
        if jump_px is not None and is_credible(jump_px):
            drift_px = jump_px
            candidates = nearest(predicted_px, seen_px - jump_px, count)[1]

    rest_px = _shared_move(seen_px - drift_px - predicted_px.take(candidates[:, 0], axis=0))
    if rest_px is not None and is_credible(drift_px + rest_px):
        drift_px = drift_px + rest_px
    return drift_px, candidates


def _shared_move(offsets_px: Floats) -> Floats | None:
    """The median offset, unless the cells' own scatter could explain it."""
    count = len(offsets_px)
    if count < FEWEST_CELLS:
        return None
    in_order = np.sort(offsets_px.T)
    # An upper median would lean towards larger coordinates.
    move_px: Floats = (in_order[:, count // 2] + in_order[:, (count - 1) // 2]) * 0.5
    scatter_px2 = median(squared_length(offsets_px - move_px))
    is_significant = move_px.dot(move_px) * count > 8 * scatter_px2
    return move_px if is_significant else None


def _voted_jump(before_px: Floats, now_px: Floats, miss_if_still_px: Floats, diameter_px: float) -> Floats | None:
    """An offset that brings most cells onto an earlier one, if there is one."""
    if min(len(before_px), len(now_px)) < FEWEST_CELLS:
        return None
    # Sampled by distance and not by place, so that it does not matter which way the axes point.
    stride = len(now_px) // VOTERS + 1
    voters_px = now_px[stable_order(miss_if_still_px)[::stride]]
    distance_px, near = nearest(before_px, voters_px, VOTES_EACH)
    voter, rank = np.nonzero(distance_px < LONGEST_JUMP_DIAMETERS * diameter_px)
    if not len(voter):
        return None
    offsets_px = voters_px[voter] - before_px[near[voter, rank]]
    tolerance_px = ON_TARGET_DIAMETERS * diameter_px
    agreeing = cKDTree(offsets_px, balanced_tree=False).query_pairs(tolerance_px, output_type="ndarray")
    votes = 1.0 + np.bincount(agreeing.ravel(), minlength=len(offsets_px))
    votes_for_still = np.count_nonzero(distance_px[:, 0] < tolerance_px)
    votes_by_chance = median(votes)
    if votes.max() < max(FEWEST_CELLS, 0.4 * len(voters_px), 2 * votes_for_still, 3 * votes_by_chance):
        return None
    jump_px: Floats = offsets_px[votes.argmax()]
    return jump_px
