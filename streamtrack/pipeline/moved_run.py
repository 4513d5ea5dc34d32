"""Reunites a run that was moved while frames were being pushed with the frames that were kept in its old place."""

import contextlib
import json
import shutil
import time
from pathlib import Path
from typing import Any

from streamtrack.errors import StreamtrackError
from streamtrack.runs.format import is_run, position_files, write_json
from streamtrack.runs.metadata import RunMetadata

BACKLOG = ".backlog"
LAST_PLACE = ".last-place.json"
"""In a run: where it was when frames were last pushed to it."""
LEFT_NOTE = ".backlog-owner.json"
"""In the place that a run has left: when it began, which tells it from any other, and how many frames it had."""
DELETING_S = 3.0


def mark_old_place(run: Path, began_s: float, frames_stored: dict[str, int]) -> None:
    """Leave a note where a run has gone from, with how many frames of each position had been stored there.

    The old folder may be in the middle of being deleted, so that is waited for first.
    """
    until_s = time.monotonic() + DELETING_S
    with contextlib.suppress(OSError):
        while run.exists() and not (is_run(run) and position_files(run)) and time.monotonic() < until_s:
            time.sleep(0.05)
        run.mkdir(parents=True, exist_ok=True)
        write_json(run / LEFT_NOTE, {"began_s": began_s, "frames_stored": frames_stored}, durable=True)


def refuse_frames_of_another_run(run: Path) -> None:
    """Raise if frames wait here for a run that has moved, since they must not get into a new one."""
    if not is_run(run) and (run / LEFT_NOTE).exists() and any((run / BACKLOG).glob("*.frame")):
        raise StreamtrackError(
            f"{run} holds pushed frames of a run that was moved away. Resume that run in its new place, which "
            "fetches them, or choose another folder."
        )


def fetch_left_frames(run: Path) -> dict[str, int]:
    """Move into a run the frames that wait in its last place, and note where it is now.

    Returns how many frames of each position had been stored in that place. The run has fewer if it is an early copy.
    """
    frames_stored: dict[str, int] = {}
    last_place = _read(run / LAST_PLACE)
    if isinstance(last_place, str):
        note = _read(Path(last_place, LEFT_NOTE))
        if isinstance(note, dict) and note.get("began_s") == RunMetadata.read(run).began_s:
            frames_stored = note["frames_stored"]
            _move_frames(Path(last_place), run)
    write_json(run / LAST_PLACE, str(run.resolve()))
    return frames_stored


def _move_frames(old_place: Path, run: Path) -> None:
    if old_place != run.resolve():
        (run / BACKLOG).mkdir(exist_ok=True)
        for file in (old_place / BACKLOG).glob("*.frame"):
            shutil.move(file, run / BACKLOG / file.name)
    (old_place / LEFT_NOTE).unlink()
    for folder in (old_place / BACKLOG, old_place):
        with contextlib.suppress(OSError):  # it may hold other things by now
            folder.rmdir()


def _read(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None
