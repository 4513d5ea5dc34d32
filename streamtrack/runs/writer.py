"""Writes a run. Each frame is one transaction, so a kill at any moment leaves a whole number of frames."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np

from streamtrack.columns import State
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.runs.format import SCHEMA, explained, has_schema, pack, position_file, unpack
from streamtrack.runs.network import on_network
from streamtrack.runs.origin import Origin, differences
from streamtrack.updates import Update

LOCK_FILE = ".tracking.lock"


@dataclass(frozen=True)
class FrameNote:
    """What is recorded about a frame beside its cells."""

    time_s: float | None
    checksum: int
    device: str
    diameter_px: float | None


@dataclass(frozen=True, eq=False)
class Checkpoint:
    checksums: dict[int, int]
    """By frame: of the last one stored or, if the run was finished, of all."""
    state: State
    finished: bool


class RunWriter:
    """Creates the run, or opens it to go on. Use it as a context manager."""

    def __init__(self, run: Path, origin: Origin) -> None:
        self._file, self._finished, self._highest_id = position_file(run), False, 0
        if run.is_file() or (not self._file.exists() and any(run.glob("[!.]*"))):
            raise StreamtrackError(f"{run} exists and is not a streamtrack run. Choose a new folder with -o.")
        with contextlib.ExitStack() as cleanup, explained(self._file):
            run.mkdir(parents=True, exist_ok=True)
            try:
                cleanup.enter_context(filelock.FileLock(run / LOCK_FILE, timeout=0, thread_local=False))
            except filelock.Timeout:
                raise StreamtrackError(f"Another tracker is writing {run}. Stop it, or choose another -o.") from None
            self._db = sqlite3.connect(self._file, timeout=600, isolation_level=None, check_same_thread=False)
            cleanup.callback(self._db.close)
            if not has_schema(self._db, self._file):
                self._db.executescript(SCHEMA)
            self.checkpoint = self._resume(run, origin)
            self._db.execute(f"PRAGMA journal_mode = {'DELETE' if on_network(run) else 'WAL'}")
            self._db.execute("PRAGMA synchronous = FULL")  # what was reported as committed survives a power cut
            if self.checkpoint is None:
                self.note(position="0", origin=origin, version=version("streamtrack"))
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Without its log the run is one file, which opens from a share or a read-only disk.
        with self._cleanup, contextlib.suppress(sqlite3.Error):
            self._db.execute("PRAGMA busy_timeout = 2000")
            self._db.execute("PRAGMA journal_mode = DELETE")

    def write_frame(self, note: FrameNote, detections: Detections, update: Update, state: State) -> None:
        masks = None if detections.masks is None else pack(vars(detections.masks))
        facts = (note.time_s, note.checksum, note.device, len(detections), note.diameter_px, *update.drift_px[-2:])
        with self._transaction():
            self._db.execute("INSERT INTO frames VALUES (?,?,?,?,?,?,?,?,?)", (update.frame, *facts, update.fallback))
            self._db.execute("INSERT INTO detections VALUES (?,?,?)", (update.frame, pack(detections.arrays()), masks))
            self._write_update(update, state, finished=False)
            self._set(shape=detections.shape)

    def write_finish(self, update: Update, state: State) -> None:
        with self._transaction():
            self._write_update(update, state, finished=True)

    def note(self, **facts: Any) -> None:
        with self._transaction():
            self._set(**facts)

    def warn(self, at_frame: int, message: str) -> None:
        with self._transaction():
            self._db.execute("INSERT OR IGNORE INTO warnings VALUES (?,?)", (at_frame, message))

    def _write_update(self, update: Update, state: State, finished: bool) -> None:
        db, rows, started, ended = self._db, update.committed, update.started, update.ended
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
        db.executemany(
            "INSERT INTO events VALUES (NULL,?,'division',?,?,?)",
            [(event.event_id, event.status, update.frame, json.dumps(asdict(event))) for event in update.events],
        )
        latest = [("provisional", pack(vars(update.provisional))), ("state", pack(state))]
        db.executemany("INSERT OR REPLACE INTO latest VALUES (?,?)", latest)
        self._highest_id = int(max(r.track_id.max(initial=self._highest_id) for r in (rows, update.provisional)))
        self._set(highest_id=self._highest_id, newest=update.frame, frontier=update.frontier, finished=finished)
        self._finished = finished

    def _resume(self, run: Path, origin: Origin) -> Checkpoint | None:
        """A run that holds no frame yet has nothing to lose, and takes any origin."""
        facts = {name: json.loads(text) for name, text in self._db.execute("SELECT * FROM facts")}
        self._finished, self._highest_id = facts.get("finished", False), facts.get("highest_id", 0)
        newest_first = "SELECT frame, checksum FROM frames ORDER BY frame DESC LIMIT ?"
        checksums = dict(self._db.execute(newest_first, (-1 if self._finished else 1,)))
        if not checksums:
            return None
        if changes := differences(facts["origin"], origin):
            raise StreamtrackError(
                f"{run} was made differently: {'; '.join(changes)}. Repeat the first command to resume it, "
                "or choose a new folder with -o."
            )
        (blob,) = self._db.execute("SELECT arrays FROM latest WHERE name = 'state'").fetchone()
        return Checkpoint(checksums, unpack(blob), self._finished)

    def _set(self, **facts: Any) -> None:
        rows = [(name, json.dumps(value)) for name, value in facts.items()]
        self._db.executemany("INSERT OR REPLACE INTO facts VALUES (?,?)", rows)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        with explained(self._file), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield
