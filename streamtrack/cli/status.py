"""What `status` prints."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.live import Live

from streamtrack.cli.live_view import LiveView
from streamtrack.cli.position_table import describe_state
from streamtrack.cli.watching import can_draw, say
from streamtrack.cli.wording import about, count, describe_device, describe_quality, duration
from streamtrack.pipeline.heartbeat import look_in_on
from streamtrack.pipeline.progress import Progress
from streamtrack.runs.reader import Run, open_run

WATCH_S = 2.0


def run_status(path: Path, watch: bool, as_json: bool) -> None:
    looks, console = _looks(open_run(path), watch), Console(highlight=False)
    if can_draw(console) and not as_json:
        with Live(console=console, auto_refresh=False, vertical_overflow="visible") as live:
            for progress in looks:
                live.update(LiveView(progress, str(path), outside=True, whole=not watch), refresh=True)
    else:
        for progress in looks:
            for line in [json.dumps(_facts(progress))] if as_json else _lines(progress, path):
                say(line)


def _looks(run: Run, watch: bool) -> Iterator[Progress]:
    yield (progress := look_in_on(run))
    while watch and _state(progress) == "tracking":
        time.sleep(WATCH_S)
        yield (progress := look_in_on(run))


def _state(progress: Progress) -> str:
    return "finished" if progress.finished else "stopped" if progress.stopped else "tracking"


def _lines(progress: Progress, path: Path) -> list[str]:
    waiting = progress.search.waiting_for and f", waiting for {progress.search.waiting_for}"
    lines = [f"{path}: {_state(progress)}{progress.device and f' on {describe_device(progress)}'}{waiting}"]
    for own in progress.positions:
        counts = count(own.frames_done, "frame"), f"{own.frames_committed:,} committed", count(own.cells, "cell")
        rest = count(own.statuses["confirmed"], "division"), own.lag_s and f"lag {duration(own.lag_s)}"
        lines.append(
            f"position {own.name}: {', '.join(str(part) for part in (*counts, *rest, describe_state(own)) if part)}"
        )
        if own.model_name:
            lines[-1] += f", model {own.model_name}"
        if own.quality:
            lines.append(f"  {describe_quality(own.quality)}")
    return lines + [f"warning: {about(position, progress)}{message}" for position, message in progress.warnings[-20:]]


def _facts(progress: Progress) -> dict[str, Any]:
    positions = [
        {"name": own.name, "frames": own.frames_done, "committed": own.frames_committed, "waiting": own.frames_waiting}
        | {"cells": own.cells, "divisions": own.statuses["confirmed"], "lag_s": own.lag_s or None}
        | {"waiting_for": own.watch.waiting_for, "troubles": own.troubles, "finished": own.finished}
        | {"model": own.model_name, **(vars(own.quality) if own.quality else {"grade": None, "reason": None})}
        for own in progress.positions
    ]
    warnings = [{"position": position, "message": message} for position, message in progress.warnings]
    whole = {"state": _state(progress), "device": progress.device or None, "workers": progress.workers}
    return whole | {"positions": positions, "warnings": warnings}
