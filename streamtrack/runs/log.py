"""The event log: how events are stored, and how they get their physical units as they are read."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from streamtrack.events import Event
from streamtrack.runs.grading.grader import Quality
from streamtrack.units import Calibration
from streamtrack.updates import Update

STORED = (
    *("id", "kind", "frame", "at_frame", "status", "event_id", "mother_id", "daughter_1", "daughter_2"),
    *("track_id", "parent_id", "reason", "message", "confidence", "x_px", "y_px", "z_px"),
)
Warning_ = tuple[str, str]
"""What it is about, and its message."""
ACQUISITION = "acquisition"
"""The reason of a warning that reports a fault at the microscope."""


@dataclass(frozen=True)
class Fault:
    """Something that went wrong at the microscope while one frame was taken."""

    frame: int
    what: str

    @property
    def message(self) -> str:
        """The text of its warning. It names the frame, so the same fault in a later frame is logged too."""
        return f"Frame {self.frame}: {self.what}"


def append(db: sqlite3.Connection, update: Update) -> int:
    """Returns how many events the update holds."""
    entries = [
        {"id": f"division/{one.event_id}/{one.status}", "kind": "division", "frame": one.frame, "status": one.status}
        | {"event_id": one.event_id, "mother_id": one.mother_id, "confidence": one.confidence}
        | dict(zip(("daughter_1", "daughter_2"), one.daughter_ids, strict=True))
        | _place(one.centre_px)
        for one in update.events
    ]
    for kind, tracks in (("track_start", update.started), ("track_end", update.ended)):
        for frame, track, parent, reason, centre, confidence in zip(
            *(c.tolist() for c in vars(tracks).values()), strict=True
        ):
            # A track whose run ended can end once more, if the run goes on after all.
            entries.append(
                {"id": f"{kind}/{track}/{frame}/{reason.replace(' ', '_')}", "kind": kind, "frame": frame}
                | {"track_id": track, "parent_id": parent, "reason": reason, "confidence": confidence}
                | _place(centre)
            )
    return _insert(db, entries, update.frame)


def append_warnings(db: sqlite3.Connection, warnings: Iterable[Warning_], at_frame: int) -> int:
    """The same words are logged once. Returns how many were new."""
    entries = [_warning_entry(reason, text, at_frame) for reason, text in warnings]
    return _insert(db, entries, at_frame)


def append_fault(db: sqlite3.Connection, fault: Fault, at_frame: int) -> int:
    """Log an acquisition fault as a warning about its own frame. Returns 0 if it was logged before."""
    entry = _warning_entry(ACQUISITION, fault.message, fault.frame)
    return _insert(db, [entry], max(at_frame, fault.frame))


def append_quality(db: sqlite3.Connection, quality: Quality, frame: int) -> int:
    """Log a position's first grade, or a change of it. Returns 1, or 0 if it was logged before."""
    entry = {"id": f"quality/{frame}/{quality.grade}", "kind": "quality", "frame": frame}
    return _insert(db, [entry | {"reason": quality.grade, "message": quality.reason}], frame)


def faults_by_frame(warnings: Iterable[Event]) -> dict[int, str]:
    """The acquisition faults among these warnings, with those of one frame joined into one text."""
    messages = defaultdict[int, list[str]](list)
    for warning in warnings:
        if warning.reason == ACQUISITION and warning.message:
            messages[warning.frame].append(warning.message)
    return {frame: " ".join(texts) for frame, texts in messages.items()}


def _warning_entry(reason: str, text: str, frame: int) -> dict[str, Any]:
    message = text.encode(errors="backslashreplace").decode()  # a file's name need not be Unicode
    digest = hashlib.sha256(message.encode()).hexdigest()[:12]
    return {"id": f"warning/{reason}/{digest}", "kind": "warning", "frame": frame, "reason": reason, "message": message}


def select(of_a_kind: bool, newest_first: bool) -> str:
    """Takes the number to start after, the kind if there is one, and a limit. A missing frame has the last stage."""
    return (
        f"SELECT sequence, iif(f.frame = e.frame, time_s, NULL), stage_x_um, stage_y_um, stage_z_um, "
        f"{', '.join(f'e.{name}' for name in STORED)} FROM events e "
        "LEFT JOIN frames f ON f.frame = (SELECT max(frame) FROM frames WHERE frame <= e.frame) "
        f"WHERE sequence > ? {'AND kind = ?' * of_a_kind} ORDER BY sequence {'DESC' * newest_first} LIMIT ?"
    )


def event(row: Sequence[Any], position: str, calibration: Calibration, shape: Sequence[int] | None) -> Event:
    _, time_s, stage_x, stage_y, stage_z = row[:5]
    values = dict(zip(STORED, row[5:], strict=True))
    daughters = values.pop("daughter_1"), values.pop("daughter_2")
    for axis in "xyz":
        if values[f"{axis}_px"] is not None and (step := calibration.step_um(axis)):
            values[f"{axis}_um"] = values[f"{axis}_px"] * step
    if "x_um" in values and stage_x is not None and shape:
        y, x = (
            (values[f"{a}_px"] - (side - 1) / 2) * calibration.pixel_size_um
            for a, side in zip("yx", shape[-2:], strict=True)
        )
        xx, xy, yx, yy = calibration.stage_axes
        values |= {"stage_x_um": stage_x + xx * x + xy * y, "stage_y_um": stage_y + yx * x + yy * y}
        values["stage_z_um"] = stage_z
    values |= {"id": f"{position}/{values['id']}", "daughter_ids": daughters if daughters[0] else None}
    return Event(position=position, time_s=calibration.time_s(values["frame"], time_s), **values)


def _place(centre_px: Sequence[float]) -> dict[str, float]:
    return dict(zip(("x_px", "y_px", "z_px"), reversed(centre_px), strict=False))


def _insert(db: sqlite3.Connection, entries: Sequence[dict[str, Any]], at_frame: int) -> int:
    rows = [tuple(map((entry | {"at_frame": at_frame}).get, STORED)) for entry in entries]
    statement = f"INSERT OR IGNORE INTO events ({', '.join(STORED)}) VALUES ({', '.join('?' * len(STORED))})"
    return db.executemany(statement, rows).rowcount if rows else 0
