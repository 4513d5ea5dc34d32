"""What only the running tracker knows, kept in a small file for `streamtrack status`."""

import contextlib
import json
import os
import platform
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
from natsort import natsorted

from streamtrack.events import Event
from streamtrack.pipeline.progress import (
    RECENT_DIVISIONS,
    RECENT_WARNINGS,
    PositionProgress,
    Progress,
    latest_divisions,
)
from streamtrack.pipeline.threads import alongside
from streamtrack.runs.event_log import division_of
from streamtrack.runs.format import write_json
from streamtrack.runs.position import Position
from streamtrack.runs.quality import quality_of
from streamtrack.runs.reader import Run
from streamtrack.runs.writer import HEARTBEAT

BEAT_S = 1.0
LONGEST_QUIET_S = 15.0
"""While nothing changes, the file is written only this often."""
DEAD_S = 120.0
THIS_COMPUTER = zlib.crc32(platform.node().encode())
RUN_FIELDS = ("device", "stage_s", "waiting_for", "workers")
POSITION_FIELDS = ("frames_available", "frames_planned", "waiting_for", "lag_s", "troubles")
"""The fields of `Progress` and `PositionProgress` that the file holds."""


@contextlib.contextmanager
def beating(progress: Callable[[], Progress], run: Path) -> Iterator[None]:
    """Keep the run's heartbeat file current for as long as the block lasts, and then remove it."""
    done = threading.Event()
    file = run / HEARTBEAT

    def beat() -> None:
        written = None
        written_s = 0.0
        while not done.is_set():
            content = _content(progress())
            if content != written or time.monotonic() - written_s >= LONGEST_QUIET_S:
                with contextlib.suppress(OSError):
                    write_json(file, content | {"at_s": time.time(), "computer": THIS_COMPUTER, "process": os.getpid()})
                    written = content
                    written_s = time.monotonic()
            done.wait(BEAT_S)

    try:
        with alongside(beat, done, "heartbeat"):
            yield
    finally:
        with contextlib.suppress(OSError):
            file.unlink()


def read_progress(run: Run) -> Progress:
    """A run's progress as another process can see it."""
    heartbeat = _read_if_alive(run.path / HEARTBEAT)
    stored = run.positions()
    positions = {name: PositionProgress.of_stored(position) for name, position in stored.items()}
    divisions = (
        (event.position, division_of(event)) for event in _latest(stored.values(), "division", RECENT_DIVISIONS)
    )
    warnings = ((event.position, event.message or "") for event in _latest(stored.values(), "warning", RECENT_WARNINGS))
    progress = Progress("", divisions=latest_divisions(divisions), warnings=tuple(warnings))
    if heartbeat:
        progress = replace(progress, **{name: heartbeat[name] for name in RUN_FIELDS})
        for name, values in heartbeat["positions"].items():
            position = positions.get(name, PositionProgress(name))
            position = replace(position, **dict(zip(POSITION_FIELDS, values, strict=True)))
            positions[name] = replace(position, troubles=tuple(position.troubles))
    else:
        progress = replace(progress, finished=run.finished(), stopped=not run.finished())
        positions = {name: replace(position, quality=quality_of(stored[name])) for name, position in positions.items()}
    return replace(progress, positions=tuple(positions[name] for name in natsorted(positions)))


def _content(progress: Progress) -> dict[str, Any]:
    positions = {
        position.name: [getattr(position, name) for name in POSITION_FIELDS]
        for position in progress.positions
        if not position.finished
    }
    return {name: getattr(progress, name) for name in RUN_FIELDS} | {"positions": positions}


def _read_if_alive(file: Path) -> dict[str, Any] | None:
    """The file's content, unless the tracker that wrote it has gone."""
    try:
        heartbeat: dict[str, Any] = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None
    if time.time() - heartbeat.get("at_s", 0) >= DEAD_S:
        return None
    if heartbeat["computer"] == THIS_COMPUTER and not psutil.pid_exists(heartbeat["process"]):
        return None
    return heartbeat


def _latest(positions: Iterable[Position], kind: str, count: int) -> list[Event]:
    """The last events of one kind in all positions, oldest first."""
    events: list[Event] = []
    for position in positions:
        events += reversed(position.log(kind, limit=count, newest_first=True).values())
    return sorted(events, key=lambda event: event.at_frame)[-count:]
