"""The layout of a run on disk. docs/run-format.md describes it; a change here needs a new version."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from streamtrack.atomic import replace_file
from streamtrack.columns import State
from streamtrack.errors import StreamtrackError, option


class Kind(NamedTuple):
    """A kind of SQLite file, such as a run's or its corrections'."""

    name: str
    application_id: int
    version: int


FORMAT_VERSION = 1
RUN = Kind("run", int.from_bytes(b"strk"), FORMAT_VERSION)
RUN_FILE = "run.json"
POSITION_FILES = "position-*.sqlite"

# With pages of twice the usual size, a frame's blobs take a fifth less CPU time to write.
SCHEMA = f"""
PRAGMA page_size = 8192;
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE frames (
    frame INTEGER PRIMARY KEY, time_s REAL, stage_x_um REAL, stage_y_um REAL, stage_z_um REAL,
    device TEXT NOT NULL, cells INTEGER NOT NULL, diameter_px REAL, drift_z_px REAL, drift_y_px REAL,
    drift_x_px REAL, sharpness REAL, lag_s REAL, fallback TEXT NOT NULL, checksum INTEGER NOT NULL
);
CREATE TABLE detections (frame INTEGER PRIMARY KEY, arrays BLOB NOT NULL, measures BLOB);
CREATE TABLE pixels (frame INTEGER PRIMARY KEY, preview BLOB, masks BLOB);
CREATE TABLE lineage (frame INTEGER PRIMARY KEY, arrays BLOB NOT NULL);
CREATE TABLE tracks (
    track_id INTEGER PRIMARY KEY, parent_id INTEGER NOT NULL, first_frame INTEGER NOT NULL,
    start_reason TEXT NOT NULL, last_frame INTEGER, end_reason TEXT
);
CREATE TABLE events (
    sequence INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, frame INTEGER NOT NULL,
    at_frame INTEGER NOT NULL, status TEXT, event_id INTEGER, mother_id INTEGER, daughter_1 INTEGER,
    daughter_2 INTEGER, track_id INTEGER, parent_id INTEGER, reason TEXT, message TEXT, confidence REAL,
    x_px REAL, y_px REAL, z_px REAL
);
CREATE INDEX events_by_kind ON events (kind, status);
CREATE TABLE latest (name TEXT PRIMARY KEY, arrays BLOB NOT NULL);
PRAGMA application_id = {RUN.application_id};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def position_file(run: Path, number: int = 0) -> Path:
    """The file of a run's position. It is named by number, because a position's own name may be anything."""
    return run / POSITION_FILES.replace("*", str(number))


def position_files(run: Path) -> dict[int, Path]:
    """The files of a run's positions by number, in that order."""
    files = {}
    for file in run.glob(POSITION_FILES):
        number = file.stem.rpartition("-")[2]
        if number.isdecimal():
            files[int(number)] = file
    return dict(sorted(files.items()))


def is_run(path: Path) -> bool:
    """Whether a folder holds a run."""
    return (path / RUN_FILE).is_file()


def read_run_file(run: Path) -> dict[str, Any]:
    """The JSON of a run's own file. `RunMetadata.read` gives it as typed values."""
    try:
        stored = dict(json.loads((run / RUN_FILE).read_bytes()))
        _check_version(run, stored["format"])
        return stored
    except (FileNotFoundError, NotADirectoryError):
        remedy = f"Give the folder that followed {option('-o')} when tracking."
        raise StreamtrackError(f"There is no run at {run}. {remedy}") from None
    except (json.JSONDecodeError, UnicodeError, TypeError, KeyError):
        raise StreamtrackError(f"{run} is not a streamtrack run, or its {RUN_FILE} is damaged.") from None


def write_json(file: Path, value: Any, durable: bool = False) -> None:
    """Write a value as JSON, atomically. With `durable`, it is flushed to the disk."""
    replace_file(file, json.dumps(value, indent=1).encode(), durable)


def pack(arrays: State) -> bytes:
    """Named arrays as one blob."""
    # safetensors writes a strided array's buffer as it lies.
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def unpack(blob: bytes) -> State:
    """The named arrays of a blob that `pack` made."""
    return safetensors.numpy.load(blob)


def has_schema(connection: sqlite3.Connection, file: Path, kind: Kind = RUN) -> bool:
    """Whether a file has its tables, or its creation was cut short. Raises if it is not ours to read."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != kind.application_id:
        raise StreamtrackError(f"{file} is not a streamtrack {kind.name} file. Move it away, or choose another folder.")
    _check_version(file, version, kind)
    return bool(tables)


def _check_version(path: Path, version: int, kind: Kind = RUN) -> None:
    if version > kind.version:
        raise StreamtrackError(
            f"{path} is in {kind.name} format {version}, and this streamtrack reads up to {kind.version}. "
            "Upgrade streamtrack."
        )


@contextlib.contextmanager
def explained(file: Path | None) -> Iterator[None]:
    """Turn an error of SQLite or safetensors within the block into one that names the file."""
    try:
        yield
    except (sqlite3.Error, safetensors.SafetensorError) as error:
        raise StreamtrackError(
            f"Cannot use {file}: {error}. Check that the file is intact, and that its disk is there and has room."
        ) from error
