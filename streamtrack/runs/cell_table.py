"""The table of cells, read in parts so that a run of any size fits in memory."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from streamtrack.columns import Ints
from streamtrack.runs.budding import BuddingMothers
from streamtrack.runs.cell_columns import CellColumns
from streamtrack.runs.slice_reader import blank_slice
from streamtrack.runs.slices import FrameSlice
from streamtrack.runs.tables import are_checked, with_position

if TYPE_CHECKING:
    from streamtrack.runs.position import Position

PART_ROWS = 100_000
PART_FRAMES = 2000
"""A part ends once it has so many rows or frames."""


def cell_table_parts(
    position: "Position", margin_px: int, frames: range, lineages: Collection[int] | None, covariance: bool
) -> Iterator[pd.DataFrame]:
    """Yield the table in parts of whole frames: at least one, though it may be empty. See `Position.table_parts`."""
    wanted_ids = None
    if lineages is not None:
        families = _families_of(position.tracks(), lineages)
        wanted_ids = families["track_id"].to_numpy()
        frames = _while_alive(frames, families)
    builder = _PartBuilder(position, covariance)

    # Speeds need the frame before the first.
    slices: Iterator[FrameSlice] = position.slices(
        margin_px, start=max(0, frames.start - 1), stop=frames.stop if frames else 0
    )
    if wanted_ids is not None:
        slices = _of_tracks(slices, wanted_ids)
    previous = None
    for batch in _batches(slices):
        part = builder.part(batch, previous)
        if frames.step > 1 or batch[0].frame < frames.start:
            offset = part["frame"] - frames.start
            part = part[(offset >= 0) & (offset % frames.step == 0)]
        yield part
        previous = batch[-1]
    if previous is None:
        yield builder.part([blank_slice(None, position.metadata().ndim)], None)


class _PartBuilder:
    """Turns consecutive frames into one part of the table. It is given the parts in order."""

    def __init__(self, position: "Position", covariance: bool) -> None:
        metadata = position.metadata()
        self._position = position
        self._columns = CellColumns(position.calibration(), metadata.channels, covariance, metadata.layout.bare_points)
        self._mothers = BuddingMothers(position.rows) if metadata.is_budding else None
        self._checked = position.checked()
        self._carried = position.carried_sample()

    def part(self, slices: Sequence[FrameSlice], previous: FrameSlice | None) -> pd.DataFrame:
        last_frame = slices[-1].frame
        field_moves = self._position.field_moves(range(slices[0].frame, last_frame + 1))
        columns = self._columns.of(slices, previous, field_moves)
        columns["checked"] = are_checked(columns["frame"], columns["track_id"], self._checked)
        if self._mothers:
            columns |= self._mothers.columns(columns["track_id"], last_frame)
        if self._carried is not None:
            from streamtrack.runs.input_columns import carried_columns  # pyarrow is slow to import

            columns |= carried_columns(slices, self._carried.schema, taken=["position", *columns])
        return with_position(pd.DataFrame(columns, copy=False), self._position.name)


def _families_of(tracks: pd.DataFrame, track_ids: Collection[int]) -> pd.DataFrame:
    """All the tracks of the lineages that these tracks belong to."""
    lineage_ids = tracks["lineage_id"][tracks["track_id"].isin(track_ids)]
    return tracks[tracks["lineage_id"].isin(lineage_ids)]


def _while_alive(frames: range, tracks: pd.DataFrame) -> range:
    """Narrow the frames to those between the first start and the last end of these tracks."""
    if not len(tracks):
        return range(0)
    frames = frames[bisect_left(frames, tracks["first_frame"].min()) :]
    if tracks["last_frame"].isna().any():
        return frames
    return frames[: bisect_left(frames, tracks["last_frame"].max() + 1)]


def _of_tracks(slices: Iterator[FrameSlice], track_ids: Ints) -> Iterator[FrameSlice]:
    """Yield the frames with only the rows of these tracks, and of their daughters that are still provisional."""
    for frame_slice in slices:
        rows = frame_slice.rows
        if not frame_slice.committed:
            track_ids = np.union1d(track_ids, rows.track_id[np.isin(rows.parent_id, track_ids)])
        yield replace(frame_slice, rows=rows[np.isin(rows.track_id, track_ids)])


def _batches(slices: Iterator[FrameSlice]) -> Iterator[list[FrameSlice]]:
    """Yield as many consecutive frames at a time as make one part of the table."""
    batch: list[FrameSlice] = []
    row_count = 0
    for frame_slice in slices:
        batch.append(frame_slice)
        row_count += len(frame_slice.rows)
        if len(batch) >= PART_FRAMES or row_count >= PART_ROWS:
            yield batch
            batch = []
            row_count = 0
    if batch:
        yield batch
