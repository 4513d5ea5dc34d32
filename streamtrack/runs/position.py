"""Reads one position of a run, finished or not.

No connection outlasts one short query, so a slow reader cannot hold up the tracker. Committed rows and stored
detections never change, which keeps the many queries of one call consistent with each other.
"""

import contextlib
import json
import sqlite3
from bisect import bisect_left
from collections.abc import Callable, Collection, Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtrack.columns import Array, Floats, Ints, State
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.events import Event
from streamtrack.masks import Masks
from streamtrack.measures import Measures
from streamtrack.runs import log
from streamtrack.runs.budding import BuddingMothers
from streamtrack.runs.corrections.overlay import Record
from streamtrack.runs.families import with_families
from streamtrack.runs.field_moves import FieldMoves
from streamtrack.runs.format import explained, has_schema, unpack
from streamtrack.runs.metadata import PositionMetadata
from streamtrack.runs.network import uses_log
from streamtrack.runs.slices import FrameSlice
from streamtrack.runs.table import Tabulator
from streamtrack.units import Calibration
from streamtrack.updates import Rows

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

BATCH_ROWS, PART_ROWS, PART_FRAMES = 50_000, 100_000, 2000
NO_FACTS: dict[str, Any] = {
    "position": "",
    "shape": None,
    "ndim": 2,
    "layout": {},
    "channels": [],
    "tracked": 0,
    "highest_id": 0,
    "newest": -1,
    "frontier": -1,
    "finished": False,
}
FRAME_COLUMNS = [
    *("frame", "time_s", "stage_x_um", "stage_y_um", "stage_z_um", "device", "cells", "diameter_px"),
    *("drift_y_px", "drift_x_px", "sharpness", "lag_s", "fallback"),
]


class _RestatedTimes(Calibration):
    """A calibration whose interval was given after tracking. It wins over the frames' timestamps."""

    def time_s(self, frame: int, stamped_s: float | None) -> float | None:
        return super().time_s(frame, None)


class Position:
    """One field of view of a run, as the tracker stored it."""

    def __init__(self, file: Path | None, remote: bool, given: Calibration | None = None) -> None:
        """Without a file it is an empty one, whose tables have their columns and no rows.

        The units that are `given` replace the stored ones.
        """
        self.file = file
        self._remote = remote
        self._given = given or Calibration()
        self.on_frames: Callable[[int], object] = int
        """Is told how many more frames have been read, to show progress."""
        self.name = self.metadata().name

    def metadata(self) -> PositionMetadata:
        """What it was tracked from and with, and how far tracking has come."""
        return PositionMetadata.from_stored(self.facts())

    def facts(self) -> dict[str, Any]:
        """The metadata as it is stored."""
        return NO_FACTS | {name: json.loads(text) for name, text in self._query("SELECT * FROM facts")}

    def calibration(self) -> Calibration:
        """The pixel size and the interval: as they were given on opening, and else as they were stored."""
        calibration = self._given.over(self.metadata().calibration)
        return _RestatedTimes(**vars(calibration)) if self._given.interval_s else calibration

    def of_points(self) -> bool:
        """Whether its cells came as bare centres."""
        return self.metadata().layout.bare_points

    def table_parts(
        self,
        margin_px: int = 0,
        frames: range | None = None,
        lineages: Collection[int] | None = None,
        covariance: bool = False,
    ) -> Iterator["pd.DataFrame"]:
        """The table in pieces of whole frames: at least one, though it may be empty."""
        metadata = self.metadata()
        frames = range(2**31) if frames is None else frames
        wanted = None
        if lineages is not None:
            tracks = self.tracks()
            tracks = tracks[tracks["lineage_id"].isin(tracks["lineage_id"][tracks["track_id"].isin(lineages)])]
            wanted = tracks["track_id"].to_numpy()
            ends = tracks["last_frame"].to_numpy(float, na_value=np.inf)
            span = range(int(tracks["first_frame"].min()), int(min(ends.max(), 2**31)) + 1) if len(tracks) else range(0)
            frames = frames[bisect_left(frames, span.start) : bisect_left(frames, span.stop)]
        tabulator = Tabulator(self.calibration(), metadata.channels, covariance, not metadata.layout.bare_points)
        mothers = BuddingMothers(self.rows) if metadata.is_budding else None
        checked = self.checked()
        carried = self.carried_sample()

        def tabulate(pieces: list[FrameSlice], before: FrameSlice | None) -> "pd.DataFrame":
            moves = self.field_moves(range(pieces[0].frame, pieces[-1].frame + 1))
            columns = tabulator.columns(pieces, before, moves)
            columns["checked"] = _are_checked(columns["frame"], columns["track_id"], checked)
            if mothers:
                columns |= mothers.columns(columns["track_id"], pieces[-1].frame)
            if carried is not None:
                from streamtrack.runs.carried import carried_columns  # pyarrow is slow to import

                columns |= carried_columns(pieces, carried.schema, taken=["position", *columns])
            return self._table(columns)

        # Speeds need the frame before the first.
        every = self.slices(margin_px, start=max(0, frames.start - 1), stop=frames.stop if frames else 0)
        before = None
        for pieces in _batches(every if wanted is None else _of_tracks(every, wanted)):
            part = tabulate(pieces, before)
            if frames.step > 1 or pieces[0].frame < frames.start:
                part = part[(part["frame"] >= frames.start) & ((part["frame"] - frames.start) % frames.step == 0)]
            yield part
            before = pieces[-1]
        if before is None:
            yield tabulate([_nothing(None, metadata.ndim)], None)

    def checked(self) -> Ints:
        """What a person has confirmed or corrected, each as (frame << 32) + track id.

        The frame after a track's last stands for its end.
        """
        return np.zeros(0, np.int64)

    def tracks(self) -> "pd.DataFrame":
        """One row per track whose start is committed."""
        tracks = self._table(self.records(), list(Record._fields))
        kinds = dict.fromkeys(Record._fields, "int64") | {
            "last_frame": "Int64",
            "start_reason": "str",
            "end_reason": "str",
        }
        tracks = with_families(tracks.astype(kinds), self.times_s())
        ids = tracks["track_id"].to_numpy()
        first_frames = tracks["first_frame"].to_numpy()
        frames_after = tracks["last_frame"].to_numpy(np.int64, na_value=-2) + 1
        checked = self.checked()
        tracks["start_checked"] = _are_checked(first_frames, ids, checked)
        tracks["end_checked"] = _are_checked(frames_after, ids, checked)
        if self.metadata().is_budding:
            return tracks.assign(**BuddingMothers(self.rows).columns(ids, int(first_frames.max(initial=0))))
        return tracks

    def times_s(self) -> Floats:
        """The time of each frame, or NaN where it is unknown."""
        stamps_s = dict(self._query("SELECT frame, time_s FROM frames"))
        calibration = self.calibration()
        frames = range(max(stamps_s, default=-1) + 1)
        return np.array([calibration.time_s(frame, stamps_s.get(frame)) for frame in frames], float)

    def records(self) -> list[Record]:
        """The committed tracks, in the order of their ids."""
        return list(map(Record._make, self._query("SELECT * FROM tracks")))

    def record(self, track_id: int) -> Record | None:
        """As the tracker stored it."""
        return next(map(Record._make, self._query("SELECT * FROM tracks WHERE track_id = ?", (track_id,))), None)

    def daughter_ids(self, track_id: int) -> list[int]:
        """As the tracker stored them."""
        return [k for (k,) in self._query("SELECT track_id FROM tracks WHERE parent_id = ?", (track_id,))]

    def correction_count(self) -> int:
        return 0

    def rows(self, start: int, stop: int) -> Rows:
        """Of these frames, committed and provisional, without the cost of their detections."""
        # One query, so that no frame can pass from provisional to committed halfway.
        both = "SELECT arrays FROM lineage WHERE frame >= ? AND frame < ? UNION ALL "
        both += "SELECT arrays FROM latest WHERE name = 'provisional'"
        with explained(self.file):
            parts = [Rows(**unpack(blob)) for (blob,) in self._query(both, (start, stop))]
        rows = Rows.concat(parts) if parts else _nothing(None, 2).rows
        return rows[(rows.frame >= start) & (rows.frame < stop)]

    def first_frame(self) -> int:
        """The first that was taken."""
        return next((frame or 0 for (frame,) in self._query("SELECT min(frame) FROM frames")), 0)

    def diameter_px(self, frame: int) -> float | None:
        """Of a typical cell, as known at that frame or else first after it."""
        nearest = "SELECT diameter_px FROM frames WHERE frame {} ? AND diameter_px > 0 ORDER BY frame {} LIMIT 1".format
        found = self._query(nearest("<=", "DESC"), (frame,)) or self._query(nearest(">", "ASC"), (frame,))
        return float(found[0][0]) if found else None

    def scale_px(self, frame: int) -> float:
        """`diameter_px`, or a guess where the run has seen no cell."""
        return self.diameter_px(frame) or 20

    def drifts_px(self, frames: range) -> Floats:
        """One for each of these frames, interpolated where it is missing."""
        columns = ", ".join(f"drift_{axis}_px" for axis in self.metadata().axes)
        rows = self._query(f"SELECT frame, {columns} FROM frames WHERE frame BETWEEN ? AND ?", (frames[0], frames[-1]))
        taken, *drifts = np.array(rows or [(0, *[0] * self.metadata().ndim)], float).T
        return np.column_stack([np.interp(frames, taken, drift) for drift in drifts])

    def field_moves(self, frames: range = range(2**31)) -> FieldMoves:
        """The stage's moves and the field's jumps over these frames."""
        ndim = self.metadata().ndim
        drift = ", ".join(f"drift_{axis}_px" for axis in "zyx"[-ndim:])
        # A step is judged by its neighbours, so a few frames more are read on each side.
        columns = f"frame, time_s, diameter_px, stage_x_um, stage_y_um, {drift}"
        earlier = self._query(
            f"SELECT {columns} FROM frames WHERE frame < ? ORDER BY frame DESC LIMIT 2", (frames.start,)
        )
        within = self._query(
            f"SELECT {columns} FROM frames WHERE frame >= ? AND frame < ?", (frames.start, frames.stop)
        )
        later = self._query(f"SELECT {columns} FROM frames WHERE frame >= ? ORDER BY frame LIMIT 1", (frames.stop,))
        table = np.array([*reversed(earlier), *within, *later] or [[0] * (5 + ndim)], float)
        return FieldMoves.of(
            frame=table[:, 0].astype(int),
            time_s=table[:, 1],
            diameter_px=table[:, 2],
            stage_um=table[:, 3:5],
            drift_px=table[:, 5:],
            calibration=self.calibration(),
        )

    def preview_jpeg(self, frame: int) -> bytes | None:
        return next((jpeg for (jpeg,) in self._query("SELECT preview FROM pixels WHERE frame = ?", (frame,))), None)

    def preview(self, frame: int) -> Array | None:
        import cv2

        jpeg = self.preview_jpeg(frame)
        return None if jpeg is None else cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)

    def frames(self) -> "pd.DataFrame":
        stored = {row[0]: row for row in self._query(f"SELECT {', '.join(FRAME_COLUMNS)} FROM frames")}
        calibration, absent = self.calibration(), (None,) * len(FRAME_COLUMNS)
        faults = log.faults_by_frame(self.log("warning").values())
        rows = (stored.get(frame, absent) for frame in range(max([*stored, *faults], default=-1) + 1))
        timed = [(frame, calibration.time_s(frame, row[1]), *row[2:]) for frame, row in enumerate(rows)]
        kinds = dict.fromkeys(FRAME_COLUMNS, "float64") | {"frame": "int64", "cells": "Int64"}
        table = self._table(timed, FRAME_COLUMNS).astype(kinds | {"device": "str", "fallback": "str"})
        fault = [faults.get(frame, "") for frame in table["frame"]]
        return table.assign(missing=table["cells"].isna(), fault=fault).astype({"fault": "str"})

    def log(
        self, kind: str | None = None, after: int = 0, limit: int = -1, newest_first: bool = False
    ) -> dict[int, Event]:
        """Events by their number in the log, which counts from 1."""
        rows = self._query(log.select(kind is not None, newest_first), (after, *filter(None, [kind]), limit))
        metadata = self.metadata() if rows else PositionMetadata()
        calibration = self.calibration() if rows else Calibration()
        return {row[0]: log.event(row, self.name, calibration, metadata.shape) for row in rows}

    def cell_counts(self) -> list[tuple[int, int]]:
        """(frame, detections) for each frame that had an image."""
        return self._query("SELECT frame, cells FROM frames")

    def stages_um(self) -> dict[int, tuple[float, ...]]:
        placed = self._query("SELECT frame, stage_x_um, stage_y_um, stage_z_um FROM frames WHERE stage_x_um NOT NULL")
        return {frame: tuple(value for value in stage if value is not None) for frame, *stage in placed}

    def image_checksums(self, frame: int) -> list[int]:
        """Those that a frame's image may have: the frame's own, and the image's if it came with labels or a table."""
        tables = ["frames", "images"] if self._has_table("images") else ["frames"]
        rows = (self._query(f"SELECT checksum FROM {table} WHERE frame = ?", (frame,)) for table in tables)
        return [checksum for found in rows for (checksum,) in found]

    def files(self) -> dict[int, dict[str, list[str]]]:
        """By frame, the names of the files that it was read from, if it came from a folder."""
        rows = self._query("SELECT * FROM files") if self._has_table("files") else []
        return {frame: json.loads(text) for frame, text in rows}

    def timestamps_s(self) -> dict[int, float]:
        """By frame, where it has one."""
        return dict(self._query("SELECT frame, time_s FROM frames WHERE time_s IS NOT NULL"))

    def carried_sample(self) -> "pa.Table | None":
        """The further columns of the user's table in the first frame, if it had any."""
        return next(iter(self._carried("LIMIT 1").values()), None)

    def _carried(self, which: str) -> dict[int, "pa.Table"]:
        """By frame, the further columns of the user's table, for the frames that an SQL clause picks."""
        if not self._has_table("carried"):
            return {}
        from streamtrack.runs.carried import unpack_columns  # pyarrow is slow to import

        with explained(self.file):
            return {frame: unpack_columns(blob) for frame, blob in self._query(f"SELECT * FROM carried {which}")}

    def _has_table(self, name: str) -> bool:
        return bool(self._query("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)))

    def state(self) -> State:
        """The tracker's, as of the newest frame."""
        with explained(self.file):
            return next((unpack(blob) for (blob,) in self._query("SELECT arrays FROM latest WHERE name = 'state'")), {})

    def highest_id(self) -> int:
        """The tracker has given none higher. Only a track that a correction made has one."""
        return self.metadata().highest_id

    def track_count(self) -> int:
        return sum(count for (count,) in self._query("SELECT count(*) FROM tracks"))

    def event_counts(self) -> dict[str, int]:
        """How many division events have each status."""
        return dict(self._query("SELECT status, count(*) FROM events WHERE kind = 'division' GROUP BY status"))

    def slices(
        self, margin_px: int = 0, masks: bool = False, start: int = 0, stop: int = 2**31
    ) -> Generator[FrameSlice, None, None]:
        """Every frame from `start` to the newest, missing ones included."""
        fact = "(SELECT json FROM facts WHERE name = '{}')".format
        latest = f"SELECT {fact('newest')}, {fact('frontier')}, {fact('shape')}, arrays FROM latest"
        for *texts, blob in self._query(f"{latest} WHERE name = 'provisional'"):
            newest, frontier, shape = (json.loads(text or "null") for text in texts)
            with explained(self.file):
                provisional = Rows(**unpack(blob))
                blank = _nothing(shape and tuple(shape), provisional.centre_px.shape[1])
                for piece in self._stored_slices(range(start, min(stop, newest + 1)), blank, masks or margin_px > 0):
                    if piece.frame > frontier:
                        rows = provisional[provisional.frame == piece.frame]
                        piece = replace(piece, committed=False, rows=rows)
                    yield piece.without_margin(margin_px)

    def _stored_slices(self, frames: range, blank: FrameSlice, masks: bool) -> Iterator[FrameSlice]:
        shape, ndim = blank.detections.shape, blank.rows.centre_px.shape[1]
        columns = f"frame, time_s, drift_z_px, drift_y_px, drift_x_px, arrays, measures, {'masks' if masks else 'NULL'}"
        tables = "frames NATURAL JOIN detections" + " NATURAL JOIN pixels" * masks
        largest = "SELECT max(cells) FROM frames WHERE frame >= ? AND frame < ?"
        most = next((cells for (cells,) in self._query(largest, (frames.start, frames.stop))), 0) or 1
        batch = min(max(BATCH_ROWS // most, 1), 32 if masks else 1000)
        for first in frames[::batch]:
            own = range(first, min(first + batch, frames.stop))
            span = f"WHERE frame BETWEEN {own[0]} AND {own[-1]}"
            lineage = dict(self._query(f"SELECT * FROM lineage {span}"))
            stored = {row[0]: row[1:] for row in self._query(f"SELECT {columns} FROM {tables} {span}")}
            carried = self._carried(span)
            for frame in own:
                rows = Rows(**unpack(lineage[frame])) if frame in lineage else blank.rows
                if frame not in stored:
                    yield FrameSlice(frame, True, rows, blank.detections, missing=True)
                    continue
                time_s, *drift, arrays, measures, runs = stored[frame]
                more = Masks(**unpack(runs)) if runs else None, Measures(**unpack(measures)) if measures else None
                found = Detections(
                    **unpack(arrays), shape=shape, masks=more[0], measures=more[1], carried=carried.get(frame)
                )
                yield FrameSlice(frame, True, rows, found, False, time_s, tuple(drift[-ndim:]))
            self.on_frames(len(own))

    def _table(self, content: Any, columns: list[str] | None = None) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame(content, columns=columns, copy=False)
        table.insert(0, "position", pd.Series(self.name, table.index, str))
        return table

    def _query(self, sql: str, values: tuple[Any, ...] = ()) -> list[Any]:
        if self.file is None:
            return []
        if self._remote and uses_log(self.file):
            raise StreamtrackError(
                f"{self.file.parent} is in use on the computer that shares it, and cannot be read safely from here. "
                "Read it there, wait until the tracker stops, or track straight to the share."
            )
        # Opened for writing where allowed, because after a kill the first reader has to recover the file.
        with explained(self.file), contextlib.closing(sqlite3.connect(self.file, timeout=60)) as db:
            db.execute("PRAGMA query_only = ON")
            return db.execute(sql, values).fetchall() if has_schema(db, self.file) else []


def _of_tracks(pieces: Iterator[FrameSlice], wanted: Ints) -> Iterator[FrameSlice]:
    """With only the rows of the wanted tracks, and of their daughters that are still provisional."""
    for piece in pieces:
        rows = piece.rows
        if not piece.committed:
            wanted = np.union1d(wanted, rows.track_id[np.isin(rows.parent_id, wanted)])
        yield replace(piece, rows=rows[np.isin(rows.track_id, wanted)])


def _batches(pieces: Iterator[FrameSlice]) -> Iterator[list[FrameSlice]]:
    """As many consecutive frames at a time as make one part of the table."""
    batch: list[FrameSlice] = []
    row_count = 0
    for piece in pieces:
        batch.append(piece)
        row_count += len(piece.rows)
        if len(batch) >= PART_FRAMES or row_count >= PART_ROWS:
            yield batch
            batch = []
            row_count = 0
    if batch:
        yield batch


def _are_checked(frames: Ints, track_ids: Ints, checked: Ints) -> Array:
    return np.isin((frames.astype(np.int64) << 32) + track_ids, checked)


def _nothing(shape: tuple[int, ...] | None, ndim: int) -> FrameSlice:
    none = Detections.from_points(np.zeros((0, ndim)), 1, shape)
    index = np.zeros(0, np.int64)
    rows = Rows(index, index, index, none.centre_px, none.covariance_px2, index.reshape(0, 2), index > 0, none.score)
    return FrameSlice(-1, True, rows, none, missing=True)
