"""Creates a run or opens it to go on, and lends each position its file."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import filelock

from streamtrack.errors import StreamtrackError
from streamtrack.frames import MAX_POSITIONS
from streamtrack.runs import format as layout
from streamtrack.runs.network import on_network
from streamtrack.runs.origin import Origin, differences
from streamtrack.runs.position import Position
from streamtrack.runs.position_writer import PositionWriter
from streamtrack.runs.reader import open_run
from streamtrack.settings import Settings

LOCK_FILE, EVENT_STREAM, DELIVERED, HEARTBEAT = ".tracking.lock", "events.jsonl", ".delivered", ".status.json"
SEAL = ".source.json"
OPEN_FILES = 48
"""Each takes three of the 256 descriptors that macOS allows. Any more positions take turns."""


class RunMovedError(StreamtrackError):
    """The run's files are no longer where they were opened."""


class RunWriter:
    """Use it as a context manager. Its positions may be written from several threads."""

    def __init__(self, run: Path, origin: Origin) -> None:
        self.path = run
        self._remote = on_network(run)
        self._lock = threading.RLock()
        self._open: dict[Path, sqlite3.Connection] = {}
        self._touched: set[Path] = set()
        self._identities: dict[Path, os.stat_result] = {}
        if run.is_file() or (not layout.is_run(run) and any(run.glob("[!.]*"))):
            raise StreamtrackError(f"{run} exists and is not a streamtrack run. Choose a new folder with -o.")
        with contextlib.ExitStack() as cleanup:
            run.mkdir(parents=True, exist_ok=True)
            try:
                cleanup.enter_context(filelock.FileLock(run / LOCK_FILE, timeout=0, thread_local=False))
            except filelock.Timeout:
                raise StreamtrackError(f"Another tracker is writing {run}. Stop it, or choose another -o.") from None
            self.stored = self._take_over(origin)
            """The positions that the run had when it was opened."""
            self._files = {name: position.file for name, position in self.stored.items() if position.file}
            self._next_number = max(layout.position_files(run), default=-1) + 1
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup, self._lock:
            while self._open:
                self._open.popitem()[1].close()
            # Without its log a position is one file, which opens from a share or a read-only disk.
            while self._touched:
                with (
                    contextlib.suppress(sqlite3.Error),
                    contextlib.closing(sqlite3.connect(self._touched.pop(), timeout=2)) as db,
                ):
                    db.execute("PRAGMA journal_mode = DELETE")

    def position(self, name: str) -> PositionWriter:
        """Its file is made at the first write."""
        if name not in self._files:
            if len(self._files) >= MAX_POSITIONS:
                raise StreamtrackError(f"A run holds at most {MAX_POSITIONS:,} positions. Pick some with --position.")
            self._files[name] = layout.position_file(self.path, self._next_number)
            self._next_number += 1
        return PositionWriter(name, partial(self._connection, self._files[name]), name in self.stored)

    def reader(self, name: str) -> Position:
        return Position(self._files[name], self._remote)

    def note_upgrade(self, software: dict[str, Any]) -> None:
        """List in the run's own file the software that it goes on with."""
        facts = layout.read_run_file(self.path)
        if software not in facts.setdefault("upgrades", []):
            facts["upgrades"].append(software)
            layout.write_json(self.path / layout.RUN_FILE, facts, durable=True)

    def _take_over(self, origin: Origin) -> dict[str, Position]:
        run = self.path
        if layout.is_run(run):
            stored = open_run(run).positions()
            if not (changes := differences(layout.read_run_file(run), origin)):
                return stored
            if any(position.facts()["newest"] >= 0 for position in stored.values()):
                raise StreamtrackError(
                    f"{run} was made differently: {'; '.join(changes)}. Repeat the first command to resume it, "
                    "or choose a new folder with -o."
                )
            # A run that holds no frame yet has nothing to lose, and takes any origin.
            for file in (*run.glob(f"{layout.POSITION_FILES}*"), *run.glob(f"{DELIVERED}*"), run / EVENT_STREAM):
                file.unlink(missing_ok=True)
        (run / SEAL).unlink(missing_ok=True)
        facts = {"format": layout.FORMAT_VERSION, "version": version("streamtrack"), "began_s": time.time()}
        facts |= {"origin": origin, "defaults": Settings().model_dump()}
        layout.write_json(run / layout.RUN_FILE, facts, durable=True)
        return {}

    @contextlib.contextmanager
    def _connection(self, file: Path) -> Iterator[sqlite3.Connection]:
        with self._lock, layout.explained(file):
            self._require_in_place(file)
            if file not in self._open:
                if len(self._open) >= OPEN_FILES:
                    self._open.pop(next(iter(self._open))).close()
                self._open[file] = self._connect(file)
                self._identities[file] = file.stat()
            self._open[file] = self._open.pop(file)
            yield self._open[file]
            self._require_in_place(file)

    def _require_in_place(self, file: Path) -> None:
        """An open file can still be written after it has been deleted, as by a move to another disk."""
        try:
            (self.path / layout.RUN_FILE).stat()
            is_in_place = file not in self._identities or os.path.samestat(file.stat(), self._identities[file])
        except (FileNotFoundError, NotADirectoryError):
            is_in_place = False
        if not is_in_place:
            self._touched.clear()
            raise RunMovedError(
                f"{self.path} was moved, replaced or deleted while it was being written, so tracking has stopped. "
                "Resume the run where it is now."
            )

    def _connect(self, file: Path) -> sqlite3.Connection:
        with contextlib.ExitStack() as cleanup:
            db = sqlite3.connect(file, timeout=600, isolation_level=None, check_same_thread=False)
            cleanup.callback(db.close)
            if not layout.has_schema(db, file):
                db.executescript(layout.SCHEMA)
            self._touched.add(file)
            db.execute(f"PRAGMA journal_mode = {'DELETE' if self._remote else 'WAL'}")
            db.execute("PRAGMA synchronous = FULL")  # what was reported as committed survives a power cut
            db.execute("PRAGMA fullfsync = ON")  # on macOS, only this empties the drive's own cache
            cleanup.pop_all()
        return db
