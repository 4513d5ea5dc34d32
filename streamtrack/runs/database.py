"""Asks a position's SQLite file one short query at a time.

No connection outlasts its query, so a slow reader cannot hold up the tracker. Committed rows and stored detections
never change, which keeps the many queries of one call consistent with each other.
"""

import contextlib
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamtrack.columns import State
from streamtrack.errors import StreamtrackError
from streamtrack.runs.format import explained, has_schema, unpack
from streamtrack.runs.network_share import uses_log

LOCK_TIMEOUT_S = 60


@dataclass(frozen=True)
class Database:
    """A position's file, for reading. Without a file, every query gives no rows."""

    file: Path | None
    is_remote: bool
    """The file lies on a network share."""

    def query(self, sql: str, *values: Any) -> list[Any]:
        """All the rows of a query, as tuples."""
        if self.file is None:
            return []
        if self.is_remote and uses_log(self.file):
            raise StreamtrackError(
                f"{self.file.parent} is in use on the computer that shares it, and cannot be read safely from here. "
                "Read it there, wait until the tracker stops, or track straight to the share."
            )
        # Opened for writing where allowed, because after a kill the first reader has to recover the file.
        with explained(self.file), contextlib.closing(sqlite3.connect(self.file, timeout=LOCK_TIMEOUT_S)) as db:
            db.execute("PRAGMA query_only = ON")
            if not has_schema(db, self.file):
                return []
            return db.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        """The first value of a query's first row, or None if it gives no row."""
        rows = self.query(sql, *values)
        return rows[0][0] if rows else None

    def has_table(self, name: str) -> bool:
        """Whether the file has this table. Some are only made once they have a row."""
        return self.value("SELECT 1 FROM sqlite_master WHERE name = ?", name) is not None

    def arrays(self, blob: bytes) -> State:
        """The arrays in a blob that was read from this file. A damaged one gives an error that names the file."""
        with explained(self.file):
            return unpack(blob)
