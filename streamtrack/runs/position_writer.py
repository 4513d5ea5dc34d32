"""Writes one position. A transaction holds whole frames, so a kill at any moment leaves a whole number of frames."""

import contextlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from streamtrack.runs import event_log
from streamtrack.runs.grading.grader import Quality
from streamtrack.runs.metadata import PositionDescription, PositionMetadata
from streamtrack.runs.packing import PackedFrame, PackedState, PackedUpdate

Connect = Callable[[], contextlib.AbstractContextManager[sqlite3.Connection]]
OPTIONAL_TABLES = {
    # Only a run from a table with further columns has it.
    "carried": "frame INTEGER PRIMARY KEY, columns BLOB NOT NULL",
    # Only a run from a folder has it.
    "files": "frame INTEGER PRIMARY KEY, json TEXT NOT NULL",
    # Only a run whose images came with labels or detections has it, since its frames' checksums cover those too.
    "images": "frame INTEGER PRIMARY KEY, checksum INTEGER NOT NULL",
}


class PositionWriter:
    """Inserts packed rows into one position's file. The methods that log events return how many were new."""

    def __init__(self, name: str, connect: Connect, stored: PositionMetadata) -> None:
        """`stored` is what the file holds so far."""
        self._connect = connect
        self._is_finished = stored.finished
        self._highest_id = stored.highest_id
        self._grade = stored.quality.grade if stored.quality else None
        self._description: PositionDescription | None = None
        self._db: sqlite3.Connection | None = None
        # These two are written only as a transaction ends, so that its frames share the cost.
        self._new_metadata: dict[str, Any] = {} if stored.name else {"position": name}
        self._new_state: PackedState | None = None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Make all writes within the block one transaction. A frame needs its update and a state in the same one."""
        if self._db:
            yield self._db
            return
        with self._connect() as db, db:
            db.execute("BEGIN IMMEDIATE")
            self._db = db
            try:
                yield db
                metadata = [(name, json.dumps(value)) for name, value in self._new_metadata.items()]
                db.executemany("INSERT OR REPLACE INTO facts VALUES (?,?)", metadata)
                if self._new_state:
                    latest = [("provisional", self._new_state.provisional), ("state", self._new_state.tracker)]
                    db.executemany("INSERT OR REPLACE INTO latest VALUES (?,?)", latest)
            finally:
                self._db = None
                self._new_metadata = {}
                self._new_state = None

    def write_frame(self, packed: PackedFrame, lag_s: float | None = None) -> None:
        """Insert a frame's detections, and what else is recorded about it."""
        frame = packed.frame
        note = packed.note
        stage_xyz_um = (*(note.stage_um or ()), None, None, None)[:3]
        drift_zyx_px = (None, *packed.drift_px)[-3:]
        row = (
            frame,
            note.time_s,
            *stage_xyz_um,
            note.device,
            packed.cells,
            note.diameter_px,
            *drift_zyx_px,
            note.sharpness,
            lag_s,
            packed.fallback,
            note.checksum,
        )
        optional = {
            "carried": packed.carried,
            "files": packed.files,
            "images": None if note.image_checksum == note.checksum else note.image_checksum,
        }
        with self.transaction() as db:
            db.execute(f"INSERT INTO frames VALUES ({','.join('?' * len(row))})", row)
            db.execute("INSERT INTO detections VALUES (?,?,?)", (frame, packed.detections, packed.measures))
            db.execute("INSERT INTO pixels VALUES (?,?,?)", (frame, packed.preview, packed.masks))
            for table, value in optional.items():
                if value is not None:
                    db.execute(f"CREATE TABLE IF NOT EXISTS {table} ({OPTIONAL_TABLES[table]})")
                    db.execute(f"INSERT INTO {table} VALUES (?,?)", (frame, value))
            self._new_metadata.update(shape=packed.shape, ndim=len(packed.drift_px), model=note.model_name)

    def write_update(self, packed: PackedUpdate, finished: bool = False) -> int:
        """Insert what a step of the linker has committed, and log its events."""
        with self.transaction() as db:
            db.executemany("INSERT INTO lineage VALUES (?,?)", packed.lineage)
            if self._is_finished:  # more frames came after all
                db.execute("UPDATE tracks SET last_frame = NULL, end_reason = NULL WHERE end_reason = 'run ended'")
            db.executemany("INSERT INTO tracks VALUES (?,?,?,?,NULL,NULL)", packed.starts)
            db.executemany("UPDATE tracks SET last_frame = ?, end_reason = ? WHERE track_id = ?", packed.ends)
            self._is_finished = finished
            self._highest_id = max(self._highest_id, packed.highest_id)
            self._new_metadata.update(
                highest_id=self._highest_id, newest=packed.frame, frontier=packed.frontier, finished=finished
            )
            return event_log.insert(db, packed.events)

    def write_state(self, state: PackedState) -> None:
        """Replace the provisional rows and the tracker's state."""
        with self.transaction():
            self._new_state = state

    def write_quality(self, quality: Quality, frame: int) -> int:
        """Store the position's present grade. It becomes an event only if the grade has changed."""
        with self.transaction() as db:
            self._new_metadata["quality"] = vars(quality)
            if quality.grade == self._grade:
                return 0
            self._grade = quality.grade
            return event_log.insert(db, [event_log.quality_row(quality, max(0, frame))])

    def describe(self, description: PositionDescription) -> None:
        """Store the position's calibration, settings, layout and channels, if they have changed."""
        if description is not self._description and description != self._description:
            with self.transaction():
                self._new_metadata.update(description.to_stored())
        self._description = description

    def fill_in(self, times_s: Mapping[int, float], stage_um: tuple[float, ...] | None) -> None:
        """Add the timestamps and the stage to frames that lack them, since some writers tell only as they close."""
        with self.transaction() as db:
            timed = [(time_s, frame) for frame, time_s in times_s.items()]
            db.executemany("UPDATE frames SET time_s = ? WHERE frame = ? AND time_s IS NULL", timed)
            if stage_um:
                db.execute("UPDATE frames SET stage_x_um = ?, stage_y_um = ? WHERE stage_x_um IS NULL", stage_um[:2])

    def warn(self, warning: event_log.RunWarning, frame: int, at_frame: int) -> int:
        """Log a warning about a frame. The same words are logged only once."""
        with self.transaction() as db:
            return event_log.insert(db, [event_log.warning_row(warning, frame, at_frame)])

    def remove_provisional_frames(self) -> None:
        """Remove all frames of a position that has committed no row. Its warnings stay.

        Log a warning first, so that no later event gets the number of one that is removed.
        """
        with self.transaction() as db:
            present = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
            for table in ("frames", "detections", "pixels", "latest", *sorted(present & OPTIONAL_TABLES.keys())):
                db.execute(f"DELETE FROM {table}")
            db.execute("DELETE FROM events WHERE kind = 'division'")
            db.execute("DELETE FROM facts WHERE name != 'position'")
            self._new_metadata = {name: value for name, value in self._new_metadata.items() if name == "position"}
            self._new_state = None
            self._description = None
            self._highest_id = 0
