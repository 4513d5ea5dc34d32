"""Reads a position's frames from its file, each with its rows and its detections."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from streamtrack.detections import Detections
from streamtrack.masks import Masks
from streamtrack.measures import Measures
from streamtrack.runs.database import Database
from streamtrack.runs.format import explained
from streamtrack.runs.slices import FrameSlice
from streamtrack.updates import Rows

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 50_000
BATCH_FRAMES = 1000
BATCH_FRAMES_WITH_MASKS = 32
"""One query reads no more than these, so that it is short and its result is small."""
LATEST = """
SELECT
    (SELECT json FROM facts WHERE name = 'newest'),
    (SELECT json FROM facts WHERE name = 'frontier'),
    (SELECT json FROM facts WHERE name = 'shape'),
    arrays
FROM latest WHERE name = 'provisional'
"""
"""It is one query, so that the provisional rows are those that follow this very frontier."""


def read_slices(
    database: Database, frames: range, masks: bool, on_frames: Callable[[int], object]
) -> Iterator[FrameSlice]:
    """Yield these frames as far as they are tracked, missing ones included.

    `on_frames` is called with the number of frames after each batch of them.
    """
    latest = database.query(LATEST)
    if not latest:
        return
    *texts, provisional_blob = latest[0]
    newest_frame, frontier, shape = (json.loads(text or "null") for text in texts)
    provisional = Rows(**database.arrays(provisional_blob))
    blank = blank_slice(tuple(shape) if shape else None, provisional.centre_px.shape[1])
    for batch in _batches(database, range(frames.start, min(frames.stop, newest_frame + 1)), masks):
        for frame_slice in _read_batch(database, batch, blank, masks):
            if frame_slice.frame > frontier:
                rows = provisional[provisional.frame == frame_slice.frame]
                frame_slice = replace(frame_slice, committed=False, rows=rows)
            yield frame_slice
        on_frames(len(batch))


def blank_slice(shape: tuple[int, ...] | None, ndim: int) -> FrameSlice:
    """A missing frame, which has no rows and no detections."""
    detections = Detections.from_points(np.zeros((0, ndim)), 1, shape)
    no_numbers = np.zeros(0, np.int64)
    rows = Rows(
        frame=no_numbers,
        track_id=no_numbers,
        parent_id=no_numbers,
        centre_px=detections.centre_px,
        covariance_px2=detections.covariance_px2,
        detections=no_numbers.reshape(0, 2),
        estimated=np.zeros(0, bool),
        confidence=np.zeros(0),
    )
    return FrameSlice(frame=-1, committed=True, rows=rows, detections=detections, missing=True)


def read_carried(database: Database, clause: str) -> dict[int, "pa.Table"]:
    """By frame, the further columns of the user's table, for the frames that an SQL clause picks."""
    if not database.has_table("carried"):
        return {}
    from streamtrack.runs.input_columns import unpack_columns  # pyarrow is slow to import

    with explained(database.file):
        return {frame: unpack_columns(blob) for frame, blob in database.query(f"SELECT * FROM carried {clause}")}


def _batches(database: Database, frames: range, masks: bool) -> Iterator[range]:
    sql = "SELECT max(cells) FROM frames WHERE frame >= ? AND frame < ?"
    most_cells = database.value(sql, frames.start, frames.stop) or 1
    most_frames = BATCH_FRAMES_WITH_MASKS if masks else BATCH_FRAMES
    length = min(max(BATCH_ROWS // most_cells, 1), most_frames)
    for first in frames[::length]:
        yield range(first, min(first + length, frames.stop))


def _read_batch(database: Database, frames: range, blank: FrameSlice, masks: bool) -> Iterator[FrameSlice]:
    """Yield each of these frames with its committed rows."""
    ndim = blank.rows.centre_px.shape[1]
    within = f"WHERE frame BETWEEN {frames[0]} AND {frames[-1]}"
    columns = "frame, time_s, drift_z_px, drift_y_px, drift_x_px, arrays, measures"
    if masks:
        sql = f"SELECT {columns}, masks FROM frames NATURAL JOIN detections NATURAL JOIN pixels {within}"
    else:
        sql = f"SELECT {columns}, NULL FROM frames NATURAL JOIN detections {within}"
    lineage = dict(database.query(f"SELECT * FROM lineage {within}"))
    stored = {frame: values for frame, *values in database.query(sql)}
    carried = read_carried(database, within)
    for frame in frames:
        rows = Rows(**database.arrays(lineage[frame])) if frame in lineage else blank.rows
        if frame not in stored:
            yield replace(blank, frame=frame, rows=rows)
            continue
        time_s, *drift_px, detections_blob, measures_blob, masks_blob = stored[frame]
        detections = Detections(
            **database.arrays(detections_blob),
            shape=blank.detections.shape,
            masks=Masks(**database.arrays(masks_blob)) if masks_blob else None,
            measures=Measures(**database.arrays(measures_blob)) if measures_blob else None,
            carried=carried.get(frame),
        )
        yield FrameSlice(frame, True, rows, detections, time_s=time_s, drift_px=tuple(drift_px[-ndim:]))
