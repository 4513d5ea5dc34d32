"""What only the running tracker knows, kept in a small file for `streamtrack status`."""

import contextlib
import json
import os
import platform
import threading
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from streamtrack.pipeline.alongside import alongside
from streamtrack.pipeline.progress import RECENT_DIVISIONS, RECENT_WARNINGS, PositionProgress, Progress
from streamtrack.runs.format import write_json
from streamtrack.runs.quality import quality_of
from streamtrack.runs.reader import Run
from streamtrack.runs.writer import HEARTBEAT
from streamtrack.updates import Division

BEAT_S, QUIET_BEATS, DEAD_S = 1.0, 15, 120
THIS_COMPUTER = zlib.crc32(platform.node().encode())


@contextlib.contextmanager
def beating(progress: Progress, run: Path) -> Iterator[None]:
    done, file = threading.Event(), run / HEARTBEAT

    def beat() -> None:
        last, quiet = None, 0
        while not done.is_set():
            now, quiet = _pulse(progress), quiet + 1
            if now != last or quiet >= QUIET_BEATS:
                with contextlib.suppress(OSError):
                    write_json(file, now | {"at_s": time.time(), "computer": THIS_COMPUTER, "process": os.getpid()})
                    last, quiet = now, 0
            done.wait(BEAT_S)

    try:
        with alongside(beat, done, "heartbeat"):
            yield
    finally:
        with contextlib.suppress(OSError):
            file.unlink()


def look_in_on(run: Run) -> Progress:
    """A run's progress as another process can see it."""
    pulse: dict[str, Any] = {}
    with contextlib.suppress(OSError, ValueError):
        pulse = json.loads((run.path / HEARTBEAT).read_bytes())
    here = pulse.get("computer") == THIS_COMPUTER
    alive = time.time() - pulse.get("at_s", 0) < DEAD_S and (not here or psutil.pid_exists(pulse["process"]))
    pulse = pulse if alive else {}
    progress = Progress(pulse.get("device", ""), stage_s=pulse.get("stage_s", {}), workers=pulse.get("workers", 0))
    progress.search.waiting_for = pulse.get("waiting_for", "")
    stored = run.positions()
    positions = {name: PositionProgress.recalled(position) for name, position in stored.items()}
    for name, facts in pulse.get("positions", {}).items():
        own = positions.setdefault(name, PositionProgress(name))
        own.watch.available, own.watch.planned, own.watch.waiting_for, own.lag_s, troubles = facts
        own.troubles = tuple(troubles)
    if not alive:
        for name, position in stored.items():
            positions[name].quality = quality_of(position)
    progress.add(*positions.values())
    progress.finished = not alive and run.finished()
    progress.stopped = not alive and not progress.finished

    def latest(kind: str, count: int) -> list[Any]:
        events = (
            e for own in stored.values() for e in reversed(own.log(kind, limit=count, newest_first=True).values())
        )
        return sorted(events, key=lambda event: event.at_frame)[-count:]

    progress.warnings = tuple((event.position, event.message) for event in latest("warning", RECENT_WARNINGS))
    divisions = {
        (e.position, e.event_id): (
            e.position,
            Division(e.event_id, e.status, e.frame, e.mother_id, e.daughter_ids, (e.y_px, e.x_px), e.confidence),
        )
        for e in latest("division", RECENT_DIVISIONS)
    }
    progress.divisions = tuple(reversed(divisions.values()))
    return progress


def _pulse(progress: Progress) -> dict[str, Any]:
    positions = {
        own.name: (own.watch.available, own.watch.planned, own.watch.waiting_for, own.lag_s, own.troubles)
        for own in progress.positions
        if not own.finished
    }
    whole = {"device": progress.device, "stage_s": progress.stage_s, "waiting_for": progress.search.waiting_for}
    return whole | {"workers": progress.workers, "positions": positions}
