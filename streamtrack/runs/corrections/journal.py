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
SCHEMA = (
    "CREATE TABLE facts (json TEXT NOT NULL)",
    "CREATE TABLE edits (number INTEGER PRIMARY KEY, at_s REAL NOT NULL, said TEXT NOT NULL, undoes INTEGER, "
    "tracks TEXT NOT NULL)",
    f"PRAGMA application_id = {EDITS.application_id}",
    f"PRAGMA user_version = {EDITS.version}",
)
T = TypeVar("T")


class Outdated(StreamtrackError):
    """The edit was meant for tracks that someone has changed since."""


@dataclass(frozen=True)
class Edit(Generic[T]):
    number: int
    """Counts from 1."""
    at_s: float
    said: str
    undoes: int | None
    tracks: Mapping[int, T | None]
    """None for a track that is gone."""


@dataclass(frozen=True, eq=False)
class Edition(Generic[T]):
    """The journal as it stood at one moment."""

    facts: Mapping[str, Any] = field(default_factory=dict)
    entries: tuple[Edit[T], ...] = ()

    @property
    def revision(self) -> int:
        return len(self.entries)

    @cached_property
    def standing(self) -> list[Edit[T]]:
        undone = {entry.undoes for entry in self.entries}
        return [entry for entry in self.entries if entry.undoes is None and entry.number not in undone]

    @cached_property
    def undone(self) -> list[Edit[T]]:
        """Those that can be made again, the next one last. A redo is stored as a copy; any other edit ends them all."""
        undone: list[Edit[T]] = []
        for entry in self.entries:
            if entry.undoes:
                undone.append(self.entries[entry.undoes - 1])
            else:
                again = undone and (undone[-1].said, undone[-1].tracks) == (entry.said, entry.tracks)
                undone = undone[:-1] if again else []
        return undone

    @cached_property
    def tracks(self) -> dict[int, T | None]:
        return {name: track for entry in self.standing for name, track in entry.tracks.items()}

    def unused_id(self, least: int, below: int = 2**31) -> int:
        """Not even an edit that was undone has had it."""
        return 1 + max((k for entry in self.entries for k in entry.tracks if least <= k < below), default=least - 1)

    def touched_since(self, revision: int) -> set[int]:
        later = self.entries[max(0, revision) :]
        return {k for entry in later for k in self.entries[(entry.undoes or entry.number) - 1].tracks}


class Journal(Generic[T]):
    """Any number of threads and processes may use one file. Each edit is on the disk before it is reported."""

    def __init__(self, file: Path, track: type[T]) -> None:
        self.file, self._track, self._known, self._lock = file, track, Edition[T](), threading.RLock()

    @cached_property
    def _codec(self) -> pydantic.TypeAdapter[dict[int, T | None]]:
        """Slow to build, and most positions have no edits to read with it."""
        track = self._track
        return pydantic.TypeAdapter(dict[int, track | None])  # type: ignore[valid-type]

    def read(self) -> Edition[T]:
        """The same object for as long as nothing is added."""
        if not self.file.exists():
            self._known = Edition() if self._known.facts else self._known
            return self._known
        with self._transaction("DEFERRED") as db:
            return self._caught_up(db)

    def begin(self, facts: Mapping[str, Any]) -> Edition[T]:
        """Makes the file with these facts, unless it is there."""
        with self._transaction("IMMEDIATE") as db:
            if not has_schema(db, self.file, EDITS):
                for statement in SCHEMA:
                    db.execute(statement)
                db.execute("INSERT INTO facts VALUES (?)", (json.dumps(facts),))
        return self.read()

    def append(self, work: Callable[[Edition[T]], tuple[str, Mapping[int, T | None]]], seen: int | None) -> Edit[T]:
        """`work` turns the present state into a description and the changed tracks, while no one else can write.

        It is refused if any of those tracks has changed since the revision `seen`.
        """
        with self._transaction("IMMEDIATE") as db:
            edition = self._caught_up(db)
            said, tracks = work(edition)
            if seen is not None and (stale := edition.touched_since(seen) & tracks.keys()):
                raise Outdated(f"Track {min(stale)} has just been changed elsewhere. Look again, then repeat the edit.")
            return self._insert(db, Edit(edition.revision + 1, time.time(), said, None, tracks))

    def undo(self, number: int | None = None) -> Edit[T]:
        """Takes back the last edit that stands, which must be `number` if that is given."""
        if not self.read().standing:
            raise StreamtrackError("There is no edit to undo.")
        with self._transaction("IMMEDIATE") as db:
            edition = self._caught_up(db)
            if not edition.standing or number not in (None, edition.standing[-1].number):
                raise Outdated("That is no longer the last edit: another was made or undone elsewhere. Look again.")
            last = edition.standing[-1]
            return self._insert(db, Edit(edition.revision + 1, time.time(), f"Undid: {last.said}", last.number, {}))

    def redo(self, number: int | None = None) -> Edit[T]:
        """Makes the last undone edit again, which must be `number` if that is given."""

        def work(edition: Edition[T]) -> tuple[str, Mapping[int, T | None]]:
            if not edition.undone or number not in (None, edition.undone[-1].number):
                raise Outdated("That can no longer be redone: another edit was made elsewhere. Look again.")
            return edition.undone[-1].said, edition.undone[-1].tracks

        if not self.read().undone:
            raise StreamtrackError("There is no edit to redo.")
        return self.append(work, None)

    def _insert(self, db: sqlite3.Connection, edit: Edit[T]) -> Edit[T]:
        text = self._codec.dump_json(dict(edit.tracks)).decode()
        self._codec.validate_json(text)  # what cannot be read again must not be stored
        db.execute("INSERT INTO edits VALUES (?,?,?,?,?)", (edit.number, edit.at_s, edit.said, edit.undoes, text))
        return edit

    def _caught_up(self, db: sqlite3.Connection) -> Edition[T]:
        known = self._known
        if not has_schema(db, self.file, EDITS):
            return known
        last = db.execute("SELECT at_s FROM edits WHERE number = ?", (known.revision,)).fetchone()
        if known.entries and last != (known.entries[-1].at_s,):  # it is another file by now
            known = Edition()
        new = db.execute("SELECT * FROM edits WHERE number > ? ORDER BY number", (known.revision,)).fetchall()
        if new or not known.facts:
            try:
                facts = json.loads(db.execute("SELECT json FROM facts").fetchone()[0])
                entries = [
                    Edit(n, at, said, undoes, self._codec.validate_json(own)) for n, at, said, undoes, own in new
                ]
            except (ValueError, TypeError) as error:
                raise StreamtrackError(f"{self.file} is damaged. Restore it from a copy, or move it away.") from error
            self._known = Edition(facts, (*known.entries, *entries))
        return self._known

    @contextlib.contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        """With SQLite's rollback journal, which is safe on a network share too."""
        with (
            self._lock,
            explained(self.file),
            contextlib.closing(sqlite3.connect(self.file, timeout=60, isolation_level=None)) as db,
            db,
        ):
            db.execute(f"BEGIN {mode}")
            yield db
