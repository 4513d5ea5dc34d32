"""Gathers rows into frames where each row has a time of its own, as when cells are stamped as they are measured."""

from itertools import pairwise

import numpy as np
from scipy.spatial import cKDTree

from streamtrack.columns import Floats, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.sources.tables.groups import rows_by_group

CLEAR_GAP = 3
"""The time between two frames is at least this many times that between two rows of one frame."""
SAMPLE_FRAMES = 50
USUAL_DIAMETER_PX = 20


def times_of_frames(times: Floats, centre_px: Floats, position: Ints, file: str) -> Floats:
    """Return for each row the earliest time of its frame. Times that are those of frames already stay as they are."""
    result = times.copy()
    for rows in rows_by_group(position):
        in_order = rows[np.argsort(times[rows], kind="stable")]
        result[in_order] = _gathered(times[in_order], centre_px[in_order], file)
    return result


def _gathered(times: Floats, centre_px: Floats, file: str) -> Floats:
    """Short steps in time may also be those of quick frames between pauses. Then the same cells come at each time."""
    steps = np.diff(times, prepend=-np.inf)
    lengths = np.unique(steps[1:][steps[1:] > 0])
    if not len(lengths):
        return times
    move_px = _usual_move_px(centre_px, np.flatnonzero(steps > 0))
    for longest_within in lengths[:-1][lengths[1:] >= CLEAR_GAP * lengths[:-1]]:
        begins_frame = steps > longest_within
        starts = np.flatnonzero(begins_frame)
        if move_px > USUAL_DIAMETER_PX / 4 and _usual_move_px(centre_px, starts) < move_px / 2:
            return np.asarray(times[starts][np.cumsum(begins_frame) - 1])
    if np.mean(steps > 0) > 0.5 and move_px > USUAL_DIAMETER_PX:
        to_nearest_row_px = np.median(cKDTree(centre_px).query(centre_px[:1000], [2])[0])
        if to_nearest_row_px < move_px / 4:
            raise StreamtrackError(
                f"The rows of {file} each have a time of their own, and no clear gap in those times shows where a "
                "frame ends. Add a column frame."
            )
    return times


def _usual_move_px(centre_px: Floats, starts: Ints) -> float:
    """Return how far a cell usually is from the nearest of the frame before, if frames begin at these rows."""
    frames = list(pairwise([*starts, len(centre_px)]))
    pairs = list(pairwise(frames))
    distances = []
    for before, after in pairs[:: len(pairs) // SAMPLE_FRAMES + 1]:
        earlier = np.unique(centre_px[slice(*before)], axis=0)  # the tree would search points that coincide one by one
        distances.append(cKDTree(earlier).query(centre_px[slice(*after)])[0])
    return float(np.median(np.hstack(distances)))
