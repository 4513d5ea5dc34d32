"""Says where committed tracks start and end, and why."""

from typing import NamedTuple

import numpy as np

from streamtrack.columns import Array, Bools, Ints, run_starts, stable_order
from streamtrack.linking.nodes import edge_distance_px
from streamtrack.linking.window import Window
from streamtrack.reasons import end_reasons, start_reasons
from streamtrack.updates import Boundaries, Rows

NO_REASONS = np.zeros(0, "U11")


class Fates(NamedTuple):
    """The ids of the tracks that the method has found to end in these ways."""

    died: Ints
    fused: Ints


def find_boundaries(rows: Rows, window: Window, frontier: int, fates: Fates) -> tuple[Boundaries, Boundaries]:
    """Find the starts and the ends among committed rows, which run from the window's frontier to the new one."""
    clock = window.clock
    by_track = stable_order(rows.track_id)
    is_first = run_starts(rows.track_id[by_track])
    is_last = np.concatenate([is_first[1:], is_first[:1]])
    first_rows = by_track[is_first]
    last_rows = by_track[is_last]
    starts = rows[first_rows[rows.frame[first_rows] > clock.frontier]]
    ends = rows[last_rows if clock.ended else last_rows[rows.frame[last_rows] < frontier]]
    return _with_start_reasons(starts, window), _with_end_reasons(ends, starts, window, frontier, fates)


def _with_start_reasons(starts: Rows, window: Window) -> Boundaries:
    if not len(starts):
        return _as_boundaries(starts, NO_REASONS)
    reasons = start_reasons(
        has_parent=starts.parent_id > 0,
        in_first_frame=starts.frame == window.clock.first,
        near_edge=_is_at_edge(starts, window),
    )
    return _as_boundaries(starts, reasons)


def _with_end_reasons(ends: Rows, starts: Rows, window: Window, frontier: int, fates: Fates) -> Boundaries:
    if not len(ends):
        return _as_boundaries(ends, NO_REASONS)
    reasons = end_reasons(
        has_daughters=_is_among(ends.track_id, starts.parent_id),
        in_last_frame=ends.frame == frontier,
        fused=_is_among(ends.track_id, fates.fused),
        died=_is_among(ends.track_id, fates.died),
        near_edge=_is_at_edge(ends, window),
    )
    return _as_boundaries(ends, reasons)


def _is_among(track_ids: Ints, others: Ints) -> Bools:
    """np.isin, which takes twenty times as long on the few ids of a usual frame."""
    wanted = set(others.tolist())
    return np.array([track_id in wanted for track_id in track_ids.tolist()])


def _is_at_edge(rows: Rows, window: Window) -> Bools:
    """Which rows lie within half a cell and two usual steps of the frame's edge."""
    margin_px = window.motion.diameter_px * (0.5 + 2 * window.motion.step)
    return edge_distance_px(rows.centre_px, window.shape.tolist()) < margin_px


def _as_boundaries(rows: Rows, reason: Array) -> Boundaries:
    return Boundaries(rows.frame, rows.track_id, rows.parent_id, reason, rows.centre_px, rows.confidence)
