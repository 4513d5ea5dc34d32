"""Tells the cells at the edge of the field from those well inside it.

A cell at the edge often divides unseen, because one daughter is born out of view. Counted with the rest, such cells
would make every population seem to grow more slowly than it does.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamtrack.columns import Bools, Floats, Ints
from streamtrack.runs.position import Position
from streamtrack.updates import Rows

EDGE_DIAMETERS = 1.0
"""A cell is at the edge if its centre is nearer to it than this."""
BATCH_FRAMES = 200


@dataclass(frozen=True, eq=False)
class Interior:
    """Which cells were well inside the field."""

    cells: Ints
    """How many, for each frame from 0."""
    starts_inside: Bools
    ends_inside: Bools
    """Both have an entry for each track."""


def interior_of(position: Position, tracks: pd.DataFrame, frames: range) -> Interior:
    """Where these tracks were in these frames. If a table gave no size of the field, its cells' extent stands in."""
    track_ids = tracks["track_id"].to_numpy()
    first_frames = tracks["first_frame"].to_numpy()
    last_frames = tracks["last_frame"].to_numpy()
    interior = Interior(np.zeros(frames.stop, np.int64), np.zeros(len(tracks), bool), np.zeros(len(tracks), bool))
    if not len(tracks):
        return interior
    top_left, bottom_right = _field_corners(position, frames)
    edge_px = EDGE_DIAMETERS * position.scale_px(frames.stop - 1)
    for rows in _batches(position, frames):
        centre = rows.centre_px[:, -2:]
        is_inside = ((centre >= top_left + edge_px) & (centre <= bottom_right - edge_px)).all(axis=1)
        track = np.minimum(track_ids.searchsorted(rows.track_id), len(track_ids) - 1)
        is_inside &= track_ids[track] == rows.track_id
        track = track[is_inside]
        frame = rows.frame[is_inside]
        interior.cells[:] += np.bincount(frame, minlength=frames.stop)
        interior.starts_inside[track[frame == first_frames[track]]] = True
        interior.ends_inside[track[frame == last_frames[track]]] = True
    return interior


def _field_corners(position: Position, frames: range) -> tuple[Floats, Floats]:
    """The lowest and the highest (y, x) in view."""
    shape = position.metadata().shape
    if shape:
        return np.zeros(2), np.array(shape[-2:]) - 1.0
    lowest = np.full(2, np.inf)
    highest = np.full(2, -np.inf)
    for rows in _batches(position, frames):
        lowest = np.minimum(lowest, rows.centre_px[:, -2:].min(axis=0, initial=np.inf))
        highest = np.maximum(highest, rows.centre_px[:, -2:].max(axis=0, initial=-np.inf))
    return lowest, highest


def _batches(position: Position, frames: range) -> Iterator[Rows]:
    for start in frames[::BATCH_FRAMES]:
        yield position.rows(start, min(start + BATCH_FRAMES, frames.stop))
