"""The layout of a run on disk. docs/run-format.md describes it; a change here needs a new version."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from streamtrack.columns import State
from streamtrack.errors import StreamtrackError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"strk")
POSITION_FILES = "position-*.sqlite"

SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE frames (
    frame INTEGER PRIMARY KEY, time_s REAL, checksum INTEGER NOT NULL, device TEXT NOT NULL,
    cells INTEGER NOT NULL, diameter_px REAL, drift_y_px REAL, drift_x_px REAL, fallback TEXT NOT NULL
);
CREATE TABLE detections (frame INTEGER PRIMARY KEY, arrays BLOB NOT NULL, masks BLOB);
CREATE TABLE lineage (frame INTEGER PRIMARY KEY, arrays BLOB NOT NULL);
CREATE TABLE tracks (
    track_id INTEGER PRIMARY KEY, parent_id INTEGER NOT NULL, first_frame INTEGER NOT NULL,
    start_reason TEXT NOT NULL, last_frame INTEGER, end_reason TEXT
);
CREATE TABLE events (
    sequence INTEGER PRIMARY KEY, event_id INTEGER NOT NULL, kind TEXT NOT NULL, status TEXT NOT NULL,
    at_frame INTEGER NOT NULL, json TEXT NOT NULL, UNIQUE (kind, event_id, status)
);
CREATE TABLE warnings (at_frame INTEGER NOT NULL, message TEXT NOT NULL UNIQUE);
CREATE TABLE latest (name TEXT PRIMARY KEY, arrays BLOB NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def position_file(run: Path, number: int = 0) -> Path:
    """Named by number, because a position's own name may be anything."""
    return run / POSITION_FILES.replace("*", str(number))


def pack(arrays: State) -> bytes:
    # safetensors writes a strided array's buffer as it lies.
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def unpack(blob: bytes) -> State:
    return safetensors.numpy.load(blob)


def has_schema(connection: sqlite3.Connection, file: Path) -> bool:
    """False for a file whose creation was cut short. Raises for any other that is not ours to read."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise StreamtrackError(f"{file} is not a streamtrack run. Choose another folder.")
    if version > FORMAT_VERSION:
        raise StreamtrackError(
            f"{file} is in run format {version}, and this streamtrack reads up to {FORMAT_VERSION}. "
            "Upgrade streamtrack."
        )
    return bool(tables)


@contextlib.contextmanager
def explained(file: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, safetensors.SafetensorError) as error:
        raise StreamtrackError(
            f"Cannot use {file}: {error}. Check that the file is intact, and that its disk is there and has room."
        ) from error
