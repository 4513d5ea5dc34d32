"""Writes one position. A transaction holds whole frames, so a kill at any moment leaves a whole number of frames."""

import contextlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from streamtrack.columns import State
from streamtrack.detections import Detections
from streamtrack.runs import log
from streamtrack.runs.format import pack, unpack
from streamtrack.runs.grading.grader import Quality
from streamtrack.updates import Update

Connect = Callable[[], contextlib.AbstractContextManager[sqlite3.Connection]]
FILES_TABLE = "CREATE TABLE IF NOT EXISTS files (frame INTEGER PRIMARY KEY, json TEXT NOT NULL)"
"""Only a run from a folder has it. Readers do without it."""
IMAGES_TABLE = "CREATE TABLE IF NOT EXISTS images (frame INTEGER PRIMARY KEY, checksum INTEGER NOT NULL)"
"""Only a run whose images came with labels or detections has it, since its frames' checksums cover those too."""
CARRIED_TABLE = "CREATE TABLE IF NOT EXISTS carried (frame INTEGER PRIMARY KEY, columns BLOB NOT NULL)"
"""Only a run from a table with further columns has it."""


@dataclass(frozen=True)
class FrameNote:
    """What is recorded about a frame beside its cells."""

    checksum: int
    device: str
    diameter_px: float | None = None
    time_s: float | None = None
    stage_um: tuple[float, ...] | None = None
    sharpness: float | None = None
    lag_s: float | None = None
    warnings: Sequence[log.Warning_] = ()
    files: Mapping[str, list[str]] = field(default_factory=dict)
    """The names of the files that it was read from, under "images" and "labels", if it came from a folder."""
    image_checksum: int | None = None
    model_name: str | None = None
    """Of the model or detector that found its cells."""


@dataclass(frozen=True, eq=False)
class Checkpoint:
    checksums: dict[int, int]
    """By frame: of the last one stored, or of all."""
    state: State
    facts: dict[str, Any]
    last_detections: Detections
    """Without their masks."""


class PositionWriter:
    """To go on from an earlier sitting, take its `checkpoint` first. Methods that log events return how many."""

    def __init__(self, name: str, connect: Connect, exists: bool) -> None:
        self._name, self._connect, self._named = name, connect, exists
        self._finished, self._highest_id = False, 0
        self._grade: str | None = None
        self._db: sqlite3.Connection | None = None
        self._latest: dict[str, State] = {}

    def write_frame(
        self, note: FrameNote, detections: Detections, update: Update, state: State, preview: bytes | None = None
    ) -> int:
        masks, measures = (None if own is None else pack(vars(own)) for own in (detections.masks, detections.measures))
        facts = (
            *(update.frame, note.time_s, *(*(note.stage_um or ()), None, None, None)[:3], note.device, len(detections)),
            *(
                note.diameter_px,
                *(None, *update.drift_px)[-3:],
                note.sharpness,
                note.lag_s,
                update.fallback,
                note.checksum,
            ),
        )
        with self.transaction() as db:
            db.execute(f"INSERT INTO frames VALUES ({','.join('?' * len(facts))})", facts)
            db.execute("INSERT INTO detections VALUES (?,?,?)", (update.frame, pack(detections.arrays()), measures))
            db.execute("INSERT INTO pixels VALUES (?,?,?)", (update.frame, preview, masks))
            if detections.carried is not None:
                from streamtrack.runs.carried import pack_columns  # pyarrow is slow to import

                db.execute(CARRIED_TABLE)
                db.execute("INSERT INTO carried VALUES (?,?)", (update.frame, pack_columns(detections.carried)))
            if note.files:
                db.execute(FILES_TABLE)
                db.execute("INSERT INTO files VALUES (?,?)", (update.frame, json.dumps(note.files)))
            if note.image_checksum not in (None, note.checksum):
                db.execute(IMAGES_TABLE)
                db.execute("INSERT INTO images VALUES (?,?)", (update.frame, note.image_checksum))
            _set(db, shape=detections.shape, ndim=len(update.drift_px), model=note.model_name)
            logged = self._write_update(db, update, state, finished=False)
            return logged + log.append_warnings(db, note.warnings, update.frame)

    def write_finish(self, update: Update, state: State) -> int:
        with self.transaction() as db:
            return self._write_update(db, update, state, finished=True)

    def write_quality(self, quality: Quality, frame: int) -> int:
        """Store the position's present grade. It becomes an event only if the grade has changed."""
        with self.transaction() as db:
            _set(db, quality=vars(quality))
            is_new = quality.grade != self._grade
            self._grade = quality.grade
            return log.append_quality(db, quality, max(0, frame)) if is_new else 0

    def note(self, **facts: Any) -> None:
        with self.transaction() as db:
            _set(db, **facts)

    def relabel(self, times_s: Mapping[int, float], stage_um: tuple[float, ...] | None) -> None:
        """Fill in what a writer told only as it closed."""
        with self.transaction() as db:
            timed = [(time_s, frame) for frame, time_s in times_s.items()]
            db.executemany("UPDATE frames SET time_s = ? WHERE frame = ? AND time_s IS NULL", timed)
            if stage_um:
                db.execute("UPDATE frames SET stage_x_um = ?, stage_y_um = ? WHERE stage_x_um IS NULL", stage_um[:2])

    def warn(self, at_frame: int, warnings: Sequence[log.Warning_]) -> int:
        with self.transaction() as db:
            return log.append_warnings(db, warnings, at_frame)

    def write_fault(self, at_frame: int, fault: log.Fault) -> int:
        """Record an acquisition fault, whether or not its frame has been stored or ever will be."""
        with self.transaction() as db:
            return log.append_fault(db, fault, at_frame)

    def _write_update(self, db: sqlite3.Connection, update: Update, state: State, finished: bool) -> int:
        rows, started, ended = update.committed, update.started, update.ended
        cuts = [*np.unique(rows.frame, return_index=True)[1].tolist(), len(rows)]
        frames = [(int(rows.frame[a]), pack(vars(rows[a:b]))) for a, b in pairwise(cuts)]
        db.executemany("INSERT INTO lineage VALUES (?,?)", frames)
        if self._finished:  # more frames came after all
            db.execute("UPDATE tracks SET last_frame = NULL, end_reason = NULL WHERE end_reason = 'run ended'")
        columns = (started.track_id, started.parent_id, started.frame, started.reason)
        db.executemany(
            "INSERT INTO tracks VALUES (?,?,?,?,NULL,NULL)", zip(*(c.tolist() for c in columns), strict=True)
        )
        db.executemany(
            "UPDATE tracks SET last_frame = ?, end_reason = ? WHERE track_id = ?",
            zip(ended.frame.tolist(), ended.reason.tolist(), ended.track_id.tolist(), strict=True),
        )
        self._latest = {"provisional": vars(update.provisional), "state": state}
        self._highest_id = int(max(r.track_id.max(initial=self._highest_id) for r in (rows, update.provisional)))
        _set(db, highest_id=self._highest_id, newest=update.frame, frontier=update.frontier, finished=finished)
        self._finished = finished
        return log.append(db, update)

    def checkpoint(self, every_frame: bool = False) -> Checkpoint | None:
        """All that is needed to go on from what is stored now."""
        if not self._named:
            return None
        with self._connect() as db:
            facts = {name: json.loads(text) for name, text in db.execute("SELECT * FROM facts")}
            self._finished, self._highest_id = facts.get("finished", False), facts.get("highest_id", 0)
            self._grade = facts.get("quality", {}).get("grade")
            newest_first = "SELECT frame, checksum FROM frames ORDER BY frame DESC LIMIT ?"
            checksums = dict(db.execute(newest_first, (-1 if every_frame else 1,)))
            if not checksums:
                return None
            (blob,) = db.execute("SELECT arrays FROM latest WHERE name = 'state'").fetchone()
            (last,) = db.execute("SELECT arrays FROM detections ORDER BY frame DESC LIMIT 1").fetchone()
            return Checkpoint(
                checksums, unpack(blob), facts, Detections(**unpack(last), shape=None, masks=None, measures=None)
            )

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Writes within it share it, and only the last of their states is stored."""
        if self._db:
            yield self._db
            return
        with self._connect() as db, db:
            db.execute("BEGIN IMMEDIATE")
            if not self._named:
                _set(db, position=self._name)
            try:
                self._db = db
                yield db
                latest = [(name, pack(arrays)) for name, arrays in self._latest.items()]
                db.executemany("INSERT OR REPLACE INTO latest VALUES (?,?)", latest)
            finally:
                self._db, self._latest = None, {}
        self._named = True


def _set(db: sqlite3.Connection, **facts: Any) -> None:
    db.executemany("INSERT OR REPLACE INTO facts VALUES (?,?)", [(k, json.dumps(value)) for k, value in facts.items()])
