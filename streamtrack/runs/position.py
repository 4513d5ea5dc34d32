"""Reads one position of a run, finished or not.

No connection outlasts one short query, so a slow reader cannot hold up the tracker. Committed rows and stored
detections never change, which keeps the many queries of one call consistent with each other.
"""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtrack.columns import State
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.events import Event
from streamtrack.masks import Masks
from streamtrack.runs import log
from streamtrack.runs.format import explained, has_schema, unpack
from streamtrack.runs.network import uses_log
from streamtrack.runs.slices import FrameSlice
from streamtrack.units import Calibration
from streamtrack.updates import Rows

if TYPE_CHECKING:
    import pandas as pd

BATCH_FRAMES = 32
NO_FACTS: dict[str, Any] = {
    "position": None,
    "shape": None,
    "ndim": 2,
    "highest_id": 0,
    "newest": -1,
    "frontier": -1,
    "finished": False,
}
TRACK_COLUMNS = ["track_id", "parent_id", "first_frame", "start_reason", "last_frame", "end_reason"]
FRAME_COLUMNS = [
    *("frame", "time_s", "stage_x_um", "stage_y_um", "stage_z_um", "device", "cells", "diameter_px"),
    *("drift_y_px", "drift_x_px", "sharpness", "lag_s", "fallback"),
]


class Position:
    def __init__(self, file: Path | None, remote: bool) -> None:
        """Without a file it is an empty one, whose tables have their columns and no rows."""
        self.file, self._remote = file, remote
        self.name: str = self.facts()["position"] or ""

    def facts(self) -> dict[str, Any]:
        """Its name, layout, calibration, settings as they apply, shape, newest frame, frontier and finished."""
        return NO_FACTS | {name: json.loads(text) for name, text in self._query("SELECT * FROM facts")}

    def calibration(self) -> Calibration:
        return Calibration(**self.facts().get("calibration", {}))

    def table_parts(self, margin_px: int = 0, part_rows: int = 100_000) -> Iterator["pd.DataFrame"]:
        """The table in pieces of whole frames: at least one, though it may be empty."""
        calibration = self.calibration()

        def join(parts: list[dict[str, Any]]) -> "pd.DataFrame":
            return self._table({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

        parts, count = list[dict[str, Any]](), 0
        for piece in self.slices(margin_px):
            if count >= part_rows:
                yield join(parts)
                parts, count = [], 0
            parts.append(piece.columns(calibration))
            count += len(piece.rows)
        yield join(parts or [_nothing(None, self.facts()["ndim"]).columns(calibration)])

    def tracks(self) -> "pd.DataFrame":
        return self._table(self._query("SELECT * FROM tracks"), TRACK_COLUMNS).astype({"last_frame": "Int64"})

    def frames(self) -> "pd.DataFrame":
        stored = {row[0]: row for row in self._query(f"SELECT {', '.join(FRAME_COLUMNS)} FROM frames")}
        calibration, absent = self.calibration(), (None,) * len(FRAME_COLUMNS)
        rows = (stored.get(frame, absent) for frame in range(max(stored, default=-1) + 1))
        timed = [(frame, calibration.time_s(frame, row[1]), *row[2:]) for frame, row in enumerate(rows)]
        kinds = dict.fromkeys(FRAME_COLUMNS, "float64") | {"frame": "int64", "cells": "Int64"}
        table = self._table(timed, FRAME_COLUMNS).astype(kinds | {"device": "str", "fallback": "str"})
        return table.assign(missing=table["cells"].isna())

    def log(
        self, kind: str | None = None, after: int = 0, limit: int = -1, newest_first: bool = False
    ) -> dict[int, Event]:
        """Events by their number in the log, which counts from 1."""
        rows = self._query(log.select(kind is not None, newest_first), (after, *filter(None, [kind]), limit))
        facts = self.facts() if rows else NO_FACTS
        calibration = Calibration(**facts.get("calibration", {}))
        return {row[0]: log.event(row, self.name, calibration, facts["shape"]) for row in rows}

    def cell_counts(self) -> list[tuple[int, int]]:
        """(frame, detections) for each frame that had an image."""
        return self._query("SELECT frame, cells FROM frames")

    def stages_um(self) -> dict[int, tuple[float, ...]]:
        placed = self._query("SELECT frame, stage_x_um, stage_y_um, stage_z_um FROM frames WHERE stage_x_um NOT NULL")
        return {frame: tuple(value for value in stage if value is not None) for frame, *stage in placed}

    def state(self) -> State:
        """The tracker's, as of the newest frame."""
        with explained(self.file):
            return next((unpack(blob) for (blob,) in self._query("SELECT arrays FROM latest WHERE name = 'state'")), {})

    def highest_id(self) -> int:
        """No row has a higher track id."""
        return int(self.facts()["highest_id"])

    def track_count(self) -> int:
        return sum(count for (count,) in self._query("SELECT count(*) FROM tracks"))

    def event_counts(self) -> dict[str, int]:
        """How many division events have each status."""
        return dict(self._query("SELECT status, count(*) FROM events WHERE kind = 'division' GROUP BY status"))

    def slices(self, margin_px: int = 0, masks: bool = False, start: int = 0) -> Iterator[FrameSlice]:
        """Every frame from `start` to the newest, missing ones included."""
        fact = "(SELECT json FROM facts WHERE name = '{}')".format
        latest = f"SELECT {fact('newest')}, {fact('frontier')}, {fact('shape')}, arrays FROM latest"
        for *facts, blob in self._query(f"{latest} WHERE name = 'provisional'"):
            newest, frontier, shape = (json.loads(text or "null") for text in facts)
            with explained(self.file):
                provisional = Rows(**unpack(blob))
                blank = _nothing(shape and tuple(shape), provisional.centre_px.shape[1])
                for piece in self._stored_slices(range(start, newest + 1), blank, masks or margin_px > 0):
                    if piece.frame > frontier:
                        rows = provisional[provisional.frame == piece.frame]
                        piece = replace(piece, committed=False, rows=rows)
                    yield piece.without_margin(margin_px)

    def _stored_slices(self, frames: range, blank: FrameSlice, masks: bool) -> Iterator[FrameSlice]:
        shape = blank.detections.shape
        for first in frames[::BATCH_FRAMES]:
            span = f"WHERE frame BETWEEN {first} AND {first + BATCH_FRAMES - 1}"
            lineage = dict(self._query(f"SELECT * FROM lineage {span}"))
            wanted = f"frame, time_s, arrays, {'masks' if masks else 'NULL'}"
            stored = {
                row[0]: row[1:] for row in self._query(f"SELECT {wanted} FROM detections NATURAL JOIN frames {span}")
            }
            for frame in range(first, min(first + BATCH_FRAMES, frames.stop)):
                piece = replace(
                    blank, frame=frame, rows=Rows(**unpack(lineage[frame])) if frame in lineage else blank.rows
                )
                if frame in stored:
                    time_s, arrays, runs = stored[frame]
                    found = Detections(**unpack(arrays), shape=shape, masks=Masks(**unpack(runs)) if runs else None)
                    piece = replace(piece, detections=found, missing=False, time_s=time_s)
                yield piece

    def _table(self, content: Any, columns: list[str] | None = None) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame(content, columns=columns)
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


def _nothing(shape: tuple[int, ...] | None, ndim: int) -> FrameSlice:
    none = Detections.from_points(np.zeros((0, ndim)), 1, shape)
    index = np.zeros(0, np.int64)
    rows = Rows(index, index, index, none.centre_px, none.covariance_px2, index.reshape(0, 2), index > 0, none.score)
    return FrameSlice(-1, True, rows, none, missing=True)
