"""The event log: how events are stored, and how they get their physical units as they are read."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamtrack.events import Event
from streamtrack.runs.grading.grader import Quality
from streamtrack.units import Calibration
from streamtrack.updates import Boundaries, Division, Update

COLUMNS = (
    *("id", "kind", "frame", "at_frame", "status", "event_id", "mother_id", "daughter_1", "daughter_2"),
    *("track_id", "parent_id", "reason", "message", "confidence", "x_px", "y_px", "z_px"),
)
INSERT = f"INSERT OR IGNORE INTO events ({', '.join(COLUMNS)}) VALUES ({', '.join('?' * len(COLUMNS))})"
EventRow = tuple[Any, ...]
"""The values of `COLUMNS`."""
ACQUISITION = "acquisition"
"""The reason of a warning that reports a fault at the microscope."""
DETECTOR = "detector"
"""The reason of a warning that the user's own detector has failed on its frame."""
STRAY_START = "stray frames"
"""The reason of a warning that all frames before its own were left out, since they had another size."""


class RunWarning(NamedTuple):
    """A warning that is to be logged."""

    reason: str
    """What it is about, such as "focus"."""
    message: str


@dataclass(frozen=True)
class Fault:
    """Something that went wrong at the microscope while one frame was taken."""

    frame: int
    what: str

    @property
    def message(self) -> str:
        """The text of its warning. It names the frame, so the same fault in a later frame is logged too."""
        return f"Frame {self.frame}: {self.what}"


def insert(db: sqlite3.Connection, rows: Sequence[EventRow]) -> int:
    """Log those of the events whose ids are new. Returns how many they are."""
    return db.executemany(INSERT, rows).rowcount if rows else 0


def event_rows(update: Update) -> list[EventRow]:
    """The events of an update: its divisions, and the tracks that start and end."""
    return [
        *(_division_row(division, update.frame) for division in update.events),
        *_boundary_rows("track_start", update.started, update.frame),
        *_boundary_rows("track_end", update.ended, update.frame),
    ]


def warning_row(warning: RunWarning, frame: int, at_frame: int) -> EventRow:
    """The event of a warning. Its id follows from its words."""
    message = warning.message.encode(errors="backslashreplace").decode()  # a file's name need not be Unicode
    digest = hashlib.sha256(message.encode()).hexdigest()[:12]
    return _row(
        f"warning/{warning.reason}/{digest}", "warning", frame, at_frame, reason=warning.reason, message=message
    )


def quality_row(quality: Quality, frame: int) -> EventRow:
    """The event of a position's first grade, or of a change of it."""
    return _row(
        f"quality/{frame}/{quality.grade}", "quality", frame, frame, reason=quality.grade, message=quality.reason
    )


def select(of_a_kind: bool, newest_first: bool) -> str:
    """The query whose rows `event` takes. Its values are the number to start after, any kind, and a limit.

    An event in a missing frame gets the stage of the last frame before it.
    """
    columns = ", ".join(f"e.{name}" for name in COLUMNS)
    condition = "sequence > ? AND kind = ?" if of_a_kind else "sequence > ?"
    order = "DESC" if newest_first else "ASC"
    return (
        f"SELECT sequence, iif(f.frame = e.frame, time_s, NULL), stage_x_um, stage_y_um, stage_z_um, {columns} "
        "FROM events e LEFT JOIN frames f ON f.frame = (SELECT max(frame) FROM frames WHERE frame <= e.frame) "
        f"WHERE {condition} ORDER BY sequence {order} LIMIT ?"
    )


def event(row: Sequence[Any], position: str, calibration: Calibration, shape: Sequence[int] | None) -> Event:
    """The event in a row of the query that `select` gives, with its time and its places in micrometres."""
    _, time_s, stage_x_um, stage_y_um, stage_z_um = row[:5]
    values = dict(zip(COLUMNS, row[5:], strict=True))
    values["id"] = f"{position}/{values['id']}"
    daughter_ids = values.pop("daughter_1"), values.pop("daughter_2")
    if daughter_ids[0]:
        values["daughter_ids"] = daughter_ids
    for axis in "xyz":
        step_um = calibration.step_um(axis)
        if step_um and values[f"{axis}_px"] is not None:
            values[f"{axis}_um"] = values[f"{axis}_px"] * step_um
    if "x_um" in values and stage_x_um is not None and shape:
        height, width = shape[-2:]
        right_um = (values["x_px"] - (width - 1) / 2) * calibration.pixel_size_um
        down_um = (values["y_px"] - (height - 1) / 2) * calibration.pixel_size_um
        xx, xy, yx, yy = calibration.stage_axes
        values["stage_x_um"] = stage_x_um + xx * right_um + xy * down_um
        values["stage_y_um"] = stage_y_um + yx * right_um + yy * down_um
        values["stage_z_um"] = stage_z_um
    return Event(position=position, time_s=calibration.time_s(values["frame"], time_s), **values)


def division_of(logged: Event) -> Division:
    """The division that a logged event announces."""
    assert logged.event_id and logged.status and logged.mother_id and logged.daughter_ids
    assert logged.confidence is not None
    centre_px = tuple(value for value in (logged.z_px, logged.y_px, logged.x_px) if value is not None)
    return Division(
        logged.event_id,
        logged.status,
        logged.frame,
        logged.mother_id,
        logged.daughter_ids,
        centre_px,
        logged.confidence,
    )


def faults_by_frame(warnings: Iterable[Event]) -> dict[int, str]:
    """The acquisition faults among these warnings, with those of one frame joined into one text."""
    messages = defaultdict[int, list[str]](list)
    for warning in warnings:
        if warning.reason == ACQUISITION and warning.message:
            messages[warning.frame].append(warning.message)
    return {frame: " ".join(texts) for frame, texts in messages.items()}


def _division_row(division: Division, at_frame: int) -> EventRow:
    return _row(
        f"division/{division.event_id}/{division.status}",
        "division",
        division.frame,
        at_frame,
        status=division.status,
        event_id=division.event_id,
        mother_id=division.mother_id,
        daughter_1=division.daughter_ids[0],
        daughter_2=division.daughter_ids[1],
        confidence=division.confidence,
        **_place(division.centre_px),
    )


def _boundary_rows(kind: str, tracks: Boundaries, at_frame: int) -> list[EventRow]:
    columns = tracks.frame, tracks.track_id, tracks.parent_id, tracks.reason, tracks.centre_px, tracks.confidence
    rows = []
    for frame, track, parent, reason, centre_px, confidence in zip(*(array.tolist() for array in columns), strict=True):
        # A track whose run ended can end once more, if the run goes on after all. So the id holds more than the track.
        name = f"{kind}/{track}/{frame}/{reason.replace(' ', '_')}"
        values = {"track_id": track, "parent_id": parent, "reason": reason, "confidence": confidence}
        rows.append(_row(name, kind, frame, at_frame, **values, **_place(centre_px)))
    return rows


def _place(centre_px: Sequence[float]) -> dict[str, float]:
    return dict(zip(("x_px", "y_px", "z_px"), reversed(centre_px), strict=False))


def _row(name: str, kind: str, frame: int, at_frame: int, **values: Any) -> EventRow:
    return (name, kind, frame, at_frame, *map(values.get, COLUMNS[4:]))
