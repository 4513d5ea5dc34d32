"""Creates a run or opens it to go on, and lends each position its file."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Self

import filelock

from streamtrack.errors import StreamtrackError, option
from streamtrack.frames import MAX_POSITIONS
from streamtrack.runs import format as run_format
from streamtrack.runs.metadata import PositionMetadata, RunMetadata, Software
from streamtrack.runs.network_share import on_network
from streamtrack.runs.origin import Origin, differences
from streamtrack.runs.position import Position
from streamtrack.runs.position_writer import PositionWriter
from streamtrack.runs.reader import open_run
from streamtrack.settings import Settings

LOCK_FILE = ".tracking.lock"
EVENT_STREAM = "events.jsonl"
DELIVERED = ".delivered"
"""How the files begin that keep each handler's place in the log."""
HEARTBEAT = ".status.json"
SOURCE_FINGERPRINT = ".source.json"
OPEN_FILES = 48
"""Each takes three of the 256 descriptors that macOS allows. Any more positions take turns."""


class RunMovedError(StreamtrackError):
    """The run's files are no longer where they were opened."""


class RunWriter:
    """Holds a run's lock, and the connections to its files. Use it as a context manager."""

    def __init__(self, run: Path, origin: Origin) -> None:
        """Create the run, or open it if it was made from the same `origin`."""
        self.path = run
        self._is_remote = on_network(run)
        self._lock = threading.RLock()
        self._connections: dict[Path, sqlite3.Connection] = {}
        """The one that was used last comes last."""
        self._identities: dict[Path, os.stat_result] = {}
        """The identity on disk of each file that has been opened for writing."""
        self._readers: dict[str, Position] = {}
        if run.is_file() or (not run_format.is_run(run) and any(run.glob("[!.]*"))):
            raise StreamtrackError(
                f"{run} exists and is not a streamtrack run. Choose a new folder with {option('-o')}."
            )
        with contextlib.ExitStack() as cleanup:
            run.mkdir(parents=True, exist_ok=True)
            try:
                cleanup.enter_context(filelock.FileLock(run / LOCK_FILE, timeout=0, thread_local=False))
            except filelock.Timeout:
                message = f"Another tracker is writing {run}. Stop it, or choose another {option('-o')}."
                raise StreamtrackError(message) from None
            self.stored = self._open_or_create(origin)
            """The positions that the run had when it was opened."""
            self._files = {name: position.file for name, position in self.stored.items() if position.file}
            self._next_number = max(run_format.position_files(run), default=-1) + 1
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup, self._lock:
            while self._connections:
                self._connections.popitem()[1].close()
            # Without its log a position is one file, which opens from a share or a read-only disk.
            for file in filter(self._is_in_place, self._identities):
                with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(file, timeout=2)) as db:
                    db.execute("PRAGMA journal_mode = DELETE")

    def position(self, name: str) -> PositionWriter:
        """The writer of a position. Ask for it only once. A new position's file is made at the first write."""
        if name not in self._files:
            if len(self._files) >= MAX_POSITIONS:
                choose = option("--position", keyword="positions")
                raise StreamtrackError(f"A run holds at most {MAX_POSITIONS:,} positions. Pick some with {choose}.")
            self._files[name] = run_format.position_file(self.path, self._next_number)
            self._next_number += 1
        metadata = self.stored[name].metadata() if name in self.stored else PositionMetadata()
        return PositionWriter(name, partial(self._connection, self._files[name]), metadata)

    def reader(self, name: str) -> Position:
        """A reader of a position that has been written to, without any corrections."""
        if name not in self._readers:
            self._readers[name] = Position(self._files[name], self._is_remote)
        return self._readers[name]

    def note_upgrade(self, software: Software) -> None:
        """List in the run's own file the software that it goes on with."""
        metadata = RunMetadata.read(self.path)
        if software not in metadata.upgrades:
            self._write_run_file(replace(metadata, upgrades=(*metadata.upgrades, software)))

    def require_in_place(self, *files: Path) -> None:
        """Raise if the run, or one of these files of it, has been moved. By default all that were written count.

        An open file can still be written after it has been deleted, as by a move to another disk.
        """
        written = [file for file in files or self._identities if file in self._identities]
        if not run_format.is_run(self.path) or not all(map(self._is_in_place, written)):
            raise RunMovedError(
                f"{self.path} was moved, replaced or deleted while it was being written, so tracking has stopped. "
                "Resume the run where it is now."
            )

    def _is_in_place(self, file: Path) -> bool:
        try:
            return os.path.samestat(file.stat(), self._identities[file])
        except OSError:
            return False

    def _open_or_create(self, origin: Origin) -> dict[str, Position]:
        run = self.path
        if run_format.is_run(run):
            stored = open_run(run, original=True).positions()
            changes = differences(RunMetadata.read(run), origin)
            if not changes:
                return stored
            if any(position.metadata().frame_count for position in stored.values()):
                raise StreamtrackError(
                    f"{run} was made differently: {'; '.join(changes)}. Repeat the first command to resume it, "
                    f"or choose a new folder with {option('-o')}."
                )
            # A run that holds no frame yet has nothing to lose, and takes any origin.
            for pattern in (f"{run_format.POSITION_FILES}*", f"{DELIVERED}*", EVENT_STREAM):
                for file in run.glob(pattern):
                    file.unlink(missing_ok=True)
        (run / SOURCE_FINGERPRINT).unlink(missing_ok=True)
        defaults = Settings().model_dump()
        self._write_run_file(
            RunMetadata(run_format.FORMAT_VERSION, version("streamtrack"), time.time(), origin, defaults)
        )
        return {}

    def _write_run_file(self, metadata: RunMetadata) -> None:
        run_format.write_json(self.path / run_format.RUN_FILE, metadata.to_stored(), durable=True)

    @contextlib.contextmanager
    def _connection(self, file: Path) -> Iterator[sqlite3.Connection]:
        with self._lock, run_format.explained(file):
            self.require_in_place(file)
            db = self._connections.pop(file, None)
            if db is None:
                if len(self._connections) >= OPEN_FILES:
                    self._connections.pop(next(iter(self._connections))).close()
                db = self._connect(file)
            self._connections[file] = db
            yield db
            self.require_in_place(file)

    def _connect(self, file: Path) -> sqlite3.Connection:
        with contextlib.ExitStack() as cleanup:
            db = sqlite3.connect(file, timeout=600, isolation_level=None, check_same_thread=False)
            cleanup.callback(db.close)
            if not run_format.has_schema(db, file):
                db.executescript(run_format.SCHEMA)
            self._identities[file] = file.stat()
            db.execute(f"PRAGMA journal_mode = {'DELETE' if self._is_remote else 'WAL'}")
            db.execute("PRAGMA synchronous = FULL")  # what was reported as committed survives a power cut
            db.execute("PRAGMA fullfsync = ON")  # on macOS, only this empties the drive's own cache
            cleanup.pop_all()
        return db
