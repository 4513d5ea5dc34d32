"""Reunites a run that was moved while frames were being pushed with the frames that were kept in its old place."""

import contextlib
import json
import shutil
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.runs.format import is_run, read_run_file, write_json

BACKLOG = ".backlog"
LAST_PLACE = ".last-place.json"
"""In a run: where it was when frames were last pushed to it."""
OWNER = ".backlog-owner.json"
"""In the place that a run has left: when that run began, which tells it from any other."""


def leave_for(run: Path, began_s: float) -> None:
    """Mark the frames that are kept in the place of a run that has gone."""
    with contextlib.suppress(OSError):
        run.mkdir(parents=True, exist_ok=True)
        write_json(run / OWNER, began_s, durable=True)


def refuse_others_frames(run: Path) -> None:
    """Frames that wait here for a run that has moved must not get into a new one."""
    if not is_run(run) and (run / OWNER).exists() and any((run / BACKLOG).glob("*.frame")):
        raise StreamtrackError(
            f"{run} holds pushed frames of a run that was moved away. Resume that run in its new place, which "
            "fetches them, or choose another folder."
        )


def fetch_left_frames(run: Path) -> None:
    """Move into a run the frames that wait in its last place, and note where it is now."""
    last_place = _read(run / LAST_PLACE)
    if isinstance(last_place, str) and _read(Path(last_place, OWNER)) == read_run_file(run)["began_s"]:
        if Path(last_place) != run.resolve():
            (run / BACKLOG).mkdir(exist_ok=True)
            for file in Path(last_place, BACKLOG).glob("*.frame"):
                shutil.move(file, run / BACKLOG / file.name)
        Path(last_place, OWNER).unlink()
        with contextlib.suppress(OSError):  # it may hold other things by now
            Path(last_place, BACKLOG).rmdir()
            Path(last_place).rmdir()
    write_json(run / LAST_PLACE, str(run.resolve()))


def _read(file: Path) -> object:
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None
