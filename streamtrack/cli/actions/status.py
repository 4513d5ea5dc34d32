"""`streamtrack status`: shows the progress of a run from its folder, as the live view, plain lines or JSON."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.live import Live

from streamtrack.cli.phrases import count, describe_quality, duration
from streamtrack.cli.progress.display import can_show_live_view
from streamtrack.cli.progress.live_view import LiveView
from streamtrack.cli.progress.phrases import describe_device, describe_state, position_prefix
from streamtrack.cli.terminal import print_line
from streamtrack.pipeline.heartbeat import read_progress
from streamtrack.pipeline.progress import PositionProgress, Progress
from streamtrack.runs.reader import Run, open_run

WATCH_EVERY_S = 2.0
MOST_WARNINGS = 20


def run_status(path: Path, watch: bool, as_json: bool) -> None:
    """Show the progress once or, with `watch`, again and again until the run is finished or stopped."""
    snapshots = _snapshots(open_run(path), watch)
    console = Console(highlight=False)
    if as_json:
        for progress in snapshots:
            print_line(json.dumps(_run_as_json(progress)))
    elif can_show_live_view(console):
        with Live(console=console, auto_refresh=False, vertical_overflow="visible") as live:
            for progress in snapshots:
                live.update(LiveView(progress, str(path), from_outside=True, full_height=not watch), refresh=True)
    else:
        for progress in snapshots:
            for line in _plain_lines(progress, path):
                print_line(line)


def _snapshots(run: Run, watch: bool) -> Iterator[Progress]:
    while True:
        progress = read_progress(run)
        yield progress
        if not watch or progress.finished or progress.stopped:
            return
        time.sleep(WATCH_EVERY_S)


def _run_state(progress: Progress) -> str:
    if progress.finished:
        return "finished"
    return "stopped" if progress.stopped else "tracking"


def _plain_lines(progress: Progress, path: Path) -> Iterator[str]:
    heading = f"{path}: {_run_state(progress)}"
    if progress.device:
        heading += f" on {describe_device(progress)}"
    if progress.waiting_for:
        heading += f", waiting for {progress.waiting_for}"
    yield heading
    for position in progress.positions:
        yield _position_line(position)
        if position.quality:
            yield f"  {describe_quality(position.quality)}"
    for name, message in progress.warnings[-MOST_WARNINGS:]:
        yield f"warning: {position_prefix(name, progress)}{message}"


def _position_line(position: PositionProgress) -> str:
    phrases = [
        count(position.frames_done, "frame"),
        f"{position.frames_committed:,} committed",
        count(position.cells, "cell"),
        count(position.divisions, "division"),
    ]
    if position.lag_s:
        phrases.append(f"lag {duration(position.lag_s)}")
    if state := describe_state(position):
        phrases.append(state)
    if position.model_name:
        phrases.append(f"model {position.model_name}")
    return f"position {position.name}: {', '.join(phrases)}"


def _run_as_json(progress: Progress) -> dict[str, Any]:
    return {
        "state": _run_state(progress),
        "device": progress.device or None,
        "workers": progress.workers,
        "positions": [_position_as_json(position) for position in progress.positions],
        "warnings": [{"position": name, "message": message} for name, message in progress.warnings],
    }


def _position_as_json(position: PositionProgress) -> dict[str, Any]:
    quality = vars(position.quality) if position.quality else {"grade": None, "reason": None}
    return {
        "name": position.name,
        "frames": position.frames_done,
        "committed": position.frames_committed,
        "waiting": position.frames_waiting,
        "cells": position.cells,
        "divisions": position.divisions,
        "lag_s": position.lag_s or None,
        "waiting_for": position.waiting_for,
        "troubles": position.troubles,
        "finished": position.finished,
        "model": position.model_name,
        **quality,
    }
