"""A log of edits to tracks that is only appended to. Corrections and annotations are each kept in one.

An edit holds the whole new definition of each track that it touches, so reading needs none of the rules that made it.
An undo is an entry too. It names the edit that no longer counts.
"""

import contextlib
import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import pydantic

from streamtrack.errors import StreamtrackError
from streamtrack.runs.format import Kind, explained, has_schema

EDITS = Kind("edit", int.from_bytes(b"stre"), 1)
# Edit format 1 fixes these names: the table `facts` holds the header, and the column `said` an edit's description.
SCHEMA = (
    "CREATE TABLE facts (json TEXT NOT NULL)",
    "CREATE TABLE edits (number INTEGER PRIMARY KEY, at_s REAL NOT NULL, said TEXT NOT NULL, undoes INTEGER, "
    "tracks TEXT NOT NULL)",
    f"PRAGMA application_id = {EDITS.application_id}",
    f"PRAGMA user_version = {EDITS.version}",
)
T = TypeVar("T")
"""The definition of a track, which differs between corrections and annotations."""


class Outdated(StreamtrackError):
    """The edit was meant for tracks that someone has changed since."""


@dataclass(frozen=True)
class Edit(Generic[T]):
    """One entry of a journal."""

    number: int
    """Counts from 1."""
    at_s: float
    description: str
    undoes: int | None
    """The number of the edit that it takes back, if it is an undo."""
    tracks: Mapping[int, T | None]
    """The new definition of each track that it touches. It is None for a track that is gone."""


@dataclass(frozen=True, eq=False)
class History(Generic[T]):
    """The journal as it stood at one moment."""

    header: Mapping[str, Any] = field(default_factory=dict)
    """What the file was begun with. It is empty if there is no file yet."""
    entries: tuple[Edit[T], ...] = ()

    @property
    def revision(self) -> int:
        """The number of entries, which rises with every edit, undo and redo."""
        return len(self.entries)

    @cached_property
    def standing(self) -> list[Edit[T]]:
        """The edits that have not been undone, oldest first."""
        undone_numbers = {entry.undoes for entry in self.entries}
        return [entry for entry in self.entries if entry.undoes is None and entry.number not in undone_numbers]

    @cached_property
    def redoable(self) -> list[Edit[T]]:
        """The undone edits that can be made again, the next one last.

        A redo is stored as a copy of its edit. After any other edit, none can be made again.
        """
        redoable: list[Edit[T]] = []
        for entry in self.entries:
            if entry.undoes:
                redoable.append(self.entries[entry.undoes - 1])
            elif redoable and redoable[-1].description == entry.description and redoable[-1].tracks == entry.tracks:
                redoable.pop()
            else:
                redoable.clear()
        return redoable

    @cached_property
    def tracks(self) -> dict[int, T | None]:
        """The latest standing definition of each track that has been touched."""
        tracks: dict[int, T | None] = {}
        for entry in self.standing:
            tracks.update(entry.tracks)
        return tracks

    def unused_id(self, least: int, below: int = 2**31) -> int:
        """The next track id in this range that no edit has had, not even one that was undone."""
        used = {track_id for entry in self.entries for track_id in entry.tracks}
        return 1 + max((track_id for track_id in used if least <= track_id < below), default=least - 1)

    def touched_since(self, revision: int) -> set[int]:
        """The ids of the tracks that have been changed since a revision, by an edit or by an undo."""
        touched: set[int] = set()
        for entry in self.entries[max(0, revision) :]:
            edit = self.entries[entry.undoes - 1] if entry.undoes else entry
            touched.update(edit.tracks)
        return touched


MakeEdit = Callable[[History[T]], tuple[str, Mapping[int, T | None]]]
"""Takes the present history, and gives an edit's description and the tracks that it changes."""


class Journal(Generic[T]):
    """One file of edits. Any number of threads and processes may use it. Each edit is on the disk once it returns."""

    def __init__(self, file: Path, track_type: type[T]) -> None:
        self.file = file
        self._track_type = track_type
        self._known = History[T]()
        self._lock = threading.RLock()

    @cached_property
    def _codec(self) -> pydantic.TypeAdapter[dict[int, T | None]]:
        """Built when first needed, since that is slow and most positions have no edits."""
        track_type = self._track_type
        return pydantic.TypeAdapter(dict[int, track_type | None])  # type: ignore[valid-type]

    def read(self) -> History[T]:
        """The present history. It is the same object for as long as nothing is added."""
        if not self.file.exists():
            if self._known.header:
                self._known = History()
            return self._known
        with self._transaction("DEFERRED") as db:
            return self._caught_up(db)

    def begin(self, header: Mapping[str, Any]) -> History[T]:
        """Make the file with this header, unless it is there already, and return its history."""
        with self._transaction("IMMEDIATE") as db:
            if not has_schema(db, self.file, EDITS):
                for statement in SCHEMA:
                    db.execute(statement)
                db.execute("INSERT INTO facts VALUES (?)", (json.dumps(header),))
        return self.read()

    def begin_with(self, header: Mapping[str, Any], make_edit: MakeEdit[T], seen_revision: int | None) -> Edit[T]:
        """Make the file with this header, and store its first edit.

        The edit is worked out before the file is made, so one that is refused leaves no file. It is worked out again
        only if someone else has begun the file otherwise in the meantime.
        """
        first_edit = make_edit(History(header))

        def up_to_date_edit(history: History[T]) -> tuple[str, Mapping[int, T | None]]:
            someone_was_first = history.entries or history.header != header
            return make_edit(history) if someone_was_first else first_edit

        self.begin(header)
        return self.append(up_to_date_edit, seen_revision)

    def append(self, make_edit: MakeEdit[T], seen_revision: int | None) -> Edit[T]:
        """Store an edit. `make_edit` is called while no one else can write.

        The edit is refused if any track that it touches has changed since `seen_revision`.
        """
        with self._transaction("IMMEDIATE") as db:
            history = self._caught_up(db)
            description, tracks = make_edit(history)
            stale = set() if seen_revision is None else history.touched_since(seen_revision) & tracks.keys()
            if stale:
                raise Outdated(f"Track {min(stale)} has just been changed elsewhere. Look again, then repeat the edit.")
            return self._insert(db, Edit(history.revision + 1, time.time(), description, None, tracks))

    def undo(self, number: int | None = None) -> Edit[T]:
        """Take back the last edit that stands, which must be `number` if that is given."""
        if not self.read().standing:
            raise StreamtrackError("There is no edit to undo.")
        with self._transaction("IMMEDIATE") as db:
            history = self._caught_up(db)
            if not history.standing or number not in (None, history.standing[-1].number):
                raise Outdated("That is no longer the last edit: another was made or undone elsewhere. Look again.")
            last = history.standing[-1]
            description = f"Undid: {last.description}"
            return self._insert(db, Edit(history.revision + 1, time.time(), description, last.number, {}))

    def redo(self, number: int | None = None) -> Edit[T]:
        """Make the last undone edit again, which must be `number` if that is given."""

        def copy_of_undone(history: History[T]) -> tuple[str, Mapping[int, T | None]]:
            if not history.redoable or number not in (None, history.redoable[-1].number):
                raise Outdated("That can no longer be redone: another edit was made elsewhere. Look again.")
            return history.redoable[-1].description, history.redoable[-1].tracks

        if not self.read().redoable:
            raise StreamtrackError("There is no edit to redo.")
        return self.append(copy_of_undone, None)

    def _insert(self, db: sqlite3.Connection, edit: Edit[T]) -> Edit[T]:
        tracks_json = self._codec.dump_json(dict(edit.tracks)).decode()
        self._codec.validate_json(tracks_json)  # what cannot be read again must not be stored
        row = edit.number, edit.at_s, edit.description, edit.undoes, tracks_json
        db.execute("INSERT INTO edits VALUES (?,?,?,?,?)", row)
        return edit

    def _caught_up(self, db: sqlite3.Connection) -> History[T]:
        """The known history, with any entries that have been added to the file since it was last read."""
        known = self._known
        if not has_schema(db, self.file, EDITS):
            return known
        last_known = db.execute("SELECT at_s FROM edits WHERE number = ?", (known.revision,)).fetchone()
        if known.entries and last_known != (known.entries[-1].at_s,):  # it is another file by now
            known = History()
        new_rows = db.execute("SELECT * FROM edits WHERE number > ? ORDER BY number", (known.revision,)).fetchall()
        if new_rows or not known.header:
            try:
                header = json.loads(db.execute("SELECT json FROM facts").fetchone()[0])
                entries = [
                    Edit(number, at_s, description, undoes, self._codec.validate_json(tracks_json))
                    for number, at_s, description, undoes, tracks_json in new_rows
                ]
            except (ValueError, TypeError) as error:
                raise StreamtrackError(f"{self.file} is damaged. Restore it from a copy, or move it away.") from error
            self._known = History(header, (*known.entries, *entries))
        return self._known

    @contextlib.contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        """One transaction, with SQLite's rollback journal, which is safe on a network share too."""
        with (
            self._lock,
            explained(self.file),
            contextlib.closing(sqlite3.connect(self.file, timeout=60, isolation_level=None)) as db,
            db,
        ):
            db.execute(f"BEGIN {mode}")
            yield db
