"""Finds how far all the cells have moved together from one frame to the next."""

import numpy as np
from scipy.spatial import cKDTree

from streamtrack.columns import Floats, Ints, stable_order
from streamtrack.ellipses import squared_length
from streamtrack.linking.jumps import JumpCheck
from streamtrack.linking.motion import Motion, median
from streamtrack.linking.neighbours import nearest
from streamtrack.updates import LEAST_JUMP_DIAMETERS

DRIFT_CELLS = 5
"""With fewer, a shared move could as well be the cells' own."""
JUMP_DIAMETERS = 12
ON_TARGET_DIAMETERS = 0.3


def find_drift(
    predicted_px: Floats, seen_px: Floats, count: int, motion: Motion, confirms_jump: JumpCheck | None
) -> tuple[Floats, Ints]:
    """The shared move, and for each cell that was seen, the `count` predictions that are nearest without that move.

    The field may have stood still, gone on as in the frame before, or jumped.
    """
    diameter_px = motion.diameter_px

    def is_credible(move_px: Floats) -> bool:
        """A few cells can suggest a long move by chance. So images, if there are any, have to show it."""
        is_short = move_px.dot(move_px) <= (LEAST_JUMP_DIAMETERS * diameter_px) ** 2
        return is_short or confirms_jump is None or confirms_jump(move_px)

    drift_px: Floats = np.zeros(seen_px.shape[1])
    distance, index = nearest(predicted_px, seen_px, count)
    standing_px = distance[:, 0]
    typical_px = median(standing_px)
    if np.linalg.norm(motion.last_drift_px) > 0.15 * diameter_px and is_credible(motion.last_drift_px):
        distance, going_on = nearest(predicted_px, seen_px - motion.last_drift_px, count)
        if median(distance[:, 0]) < typical_px:
            drift_px, index, typical_px = motion.last_drift_px, going_on, median(distance[:, 0])
    if typical_px > ON_TARGET_DIAMETERS * diameter_px:
        jump_px = stage_jump(predicted_px, seen_px, standing_px, diameter_px)
        if jump_px is not None and is_credible(jump_px):
            drift_px = jump_px
            index = nearest(predicted_px, seen_px - jump_px, count)[1]
    rest_px = shared_move(seen_px - drift_px - predicted_px.take(index[:, 0], axis=0))
    if rest_px is not None and is_credible(drift_px + rest_px):
        drift_px = drift_px + rest_px
    return drift_px, index


def shared_move(offsets_px: Floats) -> Floats | None:
    """The median offset, unless the cells' own scatter could explain it."""
    if len(offsets_px) < DRIFT_CELLS:
        return None
    # An upper median would lean towards larger coordinates.
    ordered, count = offsets_px.T.copy(), len(offsets_px)
    ordered.sort()
    move: Floats = (ordered[:, count // 2] + ordered[:, (count - 1) // 2]) * 0.5
    scatter = median(squared_length(offsets_px - move))
    return move if move.dot(move) * count > 8 * scatter else None


def stage_jump(before_px: Floats, now_px: Floats, nearest_px: Floats, diameter_px: float) -> Floats | None:
    """An offset that brings most cells onto an earlier one, if standing still leaves them `nearest_px` off."""
    if min(len(before_px), len(now_px)) < DRIFT_CELLS:
        return None
    # Sampled by distance and not by place, so that it does not matter which way the axes point.
    sample, tolerance = now_px[stable_order(nearest_px)[:: len(now_px) // 60 + 1]], ON_TARGET_DIAMETERS * diameter_px
    distance, index = nearest(before_px, sample, 48)
    row, rank = np.nonzero(distance < JUMP_DIAMETERS * diameter_px)
    if not len(row):
        return None
    offsets = sample[row] - before_px[index[row, rank]]
    support = np.asarray(cKDTree(offsets).query_ball_point(offsets, tolerance, return_length=True), float)
    staying = np.count_nonzero(distance[:, 0] < tolerance)
    chance = median(support)
    if support.max() < max(DRIFT_CELLS, 0.4 * len(sample), 2 * staying, 3 * chance):
        return None
    jump: Floats = offsets[support.argmax()]
    return jump
