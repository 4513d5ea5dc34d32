"""Reads a run, finished or not.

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

from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.masks import Masks
from streamtrack.runs.format import explained, has_schema, position_file, unpack
from streamtrack.runs.network import on_network, uses_log
from streamtrack.runs.slices import FrameSlice
from streamtrack.updates import Rows

if TYPE_CHECKING:
    import pandas as pd

BATCH_FRAMES = 32
EVENT_COLUMNS = ["event_id", "status", "at_frame", "frame", "mother_id", "daughter_ids", "y_px", "x_px", "confidence"]


def open_run(path: Path | str) -> "Run":
    """Each call on the result shows the run as it stands at that moment."""
    return Run(Path(path))


class Run:
    def __init__(self, path: Path) -> None:
        self.path, self._file = path, position_file(path)
        if not self._file.is_file():
            raise StreamtrackError(f"There is no run at {path}. Give the folder that followed -o when tracking.")
        self._remote = on_network(path)
        self._query("SELECT 1")

    def facts(self) -> dict[str, Any]:
        """Its origin (source, model, settings), version, layout, shape, newest frame, frontier and finished."""
        stored = {name: json.loads(text) for name, text in self._query("SELECT * FROM facts")}
        return {
            "position": "0",
            "shape": None,
            "highest_id": 0,
            "newest": -1,
            "frontier": -1,
            "finished": False,
        } | stored

    def table(self, margin_px: int = 0) -> "pd.DataFrame":
        """One row per cell per frame, committed and provisional."""
        import pandas as pd

        return pd.concat(self.table_parts(margin_px), ignore_index=True)

    def table_parts(self, margin_px: int = 0, part_rows: int = 100_000) -> Iterator["pd.DataFrame"]:
        """The table in pieces of whole frames: at least one, though it may be empty."""
        import pandas as pd

        facts = self.facts()

        def join(parts: list[dict[str, Any]]) -> "pd.DataFrame":
            table = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
            table.insert(0, "position", pd.Series(facts["position"], table.index, str))
            return table

        parts, count = [_nothing(facts["shape"]).columns()], 0
        for piece in self.slices(margin_px):
            if count >= part_rows:
                yield join(parts)
                parts, count = [], 0
            parts.append(piece.columns())
            count += len(piece.rows)
        yield join(parts)

    def tracks(self) -> "pd.DataFrame":
        """One row per track whose start is committed. The end is empty until that is committed too."""
        names = ["track_id", "parent_id", "first_frame", "start_reason", "last_frame", "end_reason"]
        return self._frame("SELECT * FROM tracks", names).astype({"last_frame": "Int64"})

    def events(self) -> "pd.DataFrame":
        """The log of division events, oldest first. `at_frame` is the frame that prompted each."""
        import pandas as pd

        log = self._query("SELECT at_frame, json FROM events WHERE kind = 'division' ORDER BY sequence")
        events = [json.loads(text) | {"at_frame": at_frame} for at_frame, text in log]
        for event in events:
            event["y_px"], event["x_px"] = event["centre_px"][-2:]
            event["daughter_ids"] = tuple(event["daughter_ids"])
        return pd.DataFrame(events, columns=EVENT_COLUMNS)

    def frames(self) -> "pd.DataFrame":
        """One row per frame. A `missing` one had no image, which differs from having no cells."""
        names = ["frame", "time_s", "device", "cells", "diameter_px", "drift_y_px", "drift_x_px", "fallback"]
        stored = self._frame(f"SELECT {', '.join(names)} FROM frames", names).astype({"cells": "Int64"})
        every = stored.set_index("frame").reindex(range(stored["frame"].max() + 1 if len(stored) else 0))
        return every.assign(missing=every["cells"].isna()).reset_index()

    def cell_counts(self) -> list[tuple[int, int]]:
        """(frame, detections) for each frame that had an image."""
        return self._query("SELECT frame, cells FROM frames")

    def highest_id(self) -> int:
        """No row has a higher track id."""
        return int(self.facts()["highest_id"])

    def track_count(self) -> int:
        return sum(count for (count,) in self._query("SELECT count(*) FROM tracks"))

    def event_counts(self) -> dict[str, int]:
        """How many division events have each status."""
        return dict(self._query("SELECT status, count(*) FROM events WHERE kind = 'division' GROUP BY status"))

    def warnings(self) -> list[str]:
        return [message for (message,) in self._query("SELECT message FROM warnings ORDER BY rowid")]

    def slices(self, margin_px: int = 0, masks: bool = False) -> Iterator[FrameSlice]:
        """Every frame from 0 to the newest, missing ones included."""
        fact = "(SELECT json FROM facts WHERE name = '{}')".format
        latest = f"SELECT {fact('newest')}, {fact('frontier')}, {fact('shape')}, arrays FROM latest"
        for *facts, blob in self._query(f"{latest} WHERE name = 'provisional'"):
            newest, frontier, shape = (json.loads(text or "null") for text in facts)
            shape = shape and tuple(shape)
            with explained(self._file):
                provisional = Rows(**unpack(blob))
                for piece in self._stored_slices(newest, shape, masks or margin_px > 0):
                    if piece.frame > frontier:
                        rows = provisional[provisional.frame == piece.frame]
                        piece = replace(piece, committed=False, rows=rows)
                    yield piece.without_margin(margin_px)

    def _stored_slices(self, newest: int, shape: tuple[int, ...] | None, masks: bool) -> Iterator[FrameSlice]:
        blank = _nothing(shape)
        for first in range(0, newest + 1, BATCH_FRAMES):
            span = f"WHERE frame BETWEEN {first} AND {first + BATCH_FRAMES - 1}"
            lineage = dict(self._query(f"SELECT * FROM lineage {span}"))
            stored = self._query(f"SELECT frame, arrays, {'masks' if masks else 'NULL'} FROM detections {span}")
            seen = {
                frame: Detections(**unpack(arrays), shape=shape, masks=Masks(**unpack(runs)) if runs else None)
                for frame, arrays, runs in stored
            }
            for frame in range(first, min(first + BATCH_FRAMES, newest + 1)):
                rows = Rows(**unpack(lineage[frame])) if frame in lineage else blank.rows
                yield FrameSlice(frame, True, rows, seen.get(frame, blank.detections), frame not in seen)

    def _frame(self, sql: str, names: list[str]) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._query(sql), columns=names)

    def _query(self, sql: str) -> list[Any]:
        if self._remote and uses_log(self._file):
            raise StreamtrackError(
                f"{self.path} is in use on the computer that shares it, and cannot be read safely from here. "
                "Read it there, wait until the tracker stops, or track straight to the share."
            )
        # Opened for writing where allowed, because after a kill the first reader has to recover the file.
        with explained(self._file), contextlib.closing(sqlite3.connect(self._file, timeout=60)) as db:
            db.execute("PRAGMA query_only = ON")
            return db.execute(sql).fetchall() if has_schema(db, self._file) else []


def _nothing(shape: tuple[int, ...] | None) -> FrameSlice:
    none = Detections.from_points(np.zeros((0, len(shape or "yx"))), 1, shape)
    index = np.zeros(0, np.int64)
    rows = Rows(index, index, index, none.centre_px, none.covariance_px2, index.reshape(0, 2), index > 0, none.score)
    return FrameSlice(-1, True, rows, none)
