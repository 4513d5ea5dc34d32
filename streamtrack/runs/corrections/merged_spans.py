"""Finds the frames over which one outline holds two cells, from the steps in its area."""

import numpy as np

from streamtrack.ellipses import ellipse_area, mahalanobis_squared
from streamtrack.runs.position import Position

AREA_STEP = 1.25
"""An outline that grows or shrinks by this factor in one step may have taken in a second cell, or released it."""
LONGEST_SPAN_FRAMES = 60
LATE_FRAMES = 8
"""Two daughters may stay in one outline for so many frames, before the tracker sees their division."""


def end_of_large_outline(position: Position, track_id: int, frame: int, direction: int) -> int | None:
    """Going forwards (1) or backwards (-1) from a frame, the last one before a track's outline suddenly shrinks.

    Going forwards, a track that ends first gives its last frame. It is None if neither happens soon.
    """
    first, last = sorted([frame, frame + direction * LONGEST_SPAN_FRAMES])
    frontier = position.metadata().frontier
    rows = position.rows(max(0, first), min(last, frontier) + 1)
    rows = rows[rows.track_id == track_id]
    seen = rows[~rows.estimated][::direction]
    areas_px = ellipse_area(seen.covariance_px2)
    (drops,) = np.nonzero(areas_px[:-1] > AREA_STEP * areas_px[1:])
    if len(drops):
        return int(seen.frame[drops[0]])
    if direction > 0 and len(seen) and rows.frame[-1] < last:
        return int(seen.frame[-1])
    return None


def merged_span(position: Position, track_id: int, frame: int) -> tuple[int, int]:
    """The first and last frame of the stretch around `frame` in which a track's outline is suddenly larger.

    If it neither grew suddenly nor began where two cells were, nothing tells how long it holds two. Then the span is
    that one frame.
    """
    first = end_of_large_outline(position, track_id, frame, -1)
    if first is None:
        first = _start_from_two_cells(position, track_id, frame)
    if first is None:
        return frame, frame
    last = end_of_large_outline(position, track_id, frame, 1)
    return min(first, frame), frame if last is None else max(last, frame)


def _start_from_two_cells(position: Position, track_id: int, frame: int) -> int | None:
    """A track's first frame, if that is recent and its outline there covers two cells of the frame before."""
    rows = position.rows(max(0, frame - LONGEST_SPAN_FRAMES), frame + 1)
    first_row = rows[rows.track_id == track_id][:1]
    if not len(first_row):
        return None
    earlier = rows[rows.frame == first_row.frame[0] - 1]
    depth = mahalanobis_squared(earlier.centre_px - first_row.centre_px, first_row.covariance_px2)
    edge_depth = rows.centre_px.shape[1] + 2
    return int(first_row.frame[0]) if np.count_nonzero(depth < edge_depth) >= 2 else None
