"""Start-up, and a very long run: its time and memory, and then resuming it, `status` and the live view."""

import io
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import zarr
from rich.console import Console

from benchmarks.common import as_folder, forth_and_back, print_table
from benchmarks.sources import as_zarr, simulated
from benchmarks.speed import command_line
from streamtrack.cli.progress.live_view import LiveView
from streamtrack.pipeline.fingerprint import COARSE_S
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.session import Session
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene

FRAMES = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
SPAN = FRAMES // 20
SIDE = 96
REPEATS = 3
FRAMES_LEFT = 10
"""The long run is stopped so many frames before its end, so that there is something to resume."""


def long_store(path: Path) -> Path:
    """Labels of a few cells. A short movie runs to and fro, so that tracks keep starting and ending."""
    scene = Scene(seed=5, shape=(SIDE, SIDE), cells=5, capacity=6, cycle_min=400)
    planes = [shot.labels.astype("<u2").tobytes() for shot in itertools.islice(pictures(scene), 126)]
    layout = {"shape": (FRAMES, SIDE, SIDE), "chunks": (1, SIDE, SIDE), "dtype": "<u2", "compressors": None}
    zarr.create_array(path, zarr_format=2, **layout)
    for t, plane in enumerate(forth_and_back(planes, FRAMES)):
        (path / f"{t}.0.0").write_bytes(plane)  # zarr itself would take minutes
    time.sleep(COARSE_S)
    return path


def long_run(store: Path, run: Path) -> tuple[list[tuple[str, ...]], float]:
    """Track all but the last frames. Returns the rows of the table, and the seconds that drawing the live view takes.

    The times in a row are means over the twentieth of the run that ends at its frame.
    """
    marks = {}
    process = psutil.Process()

    def mark(update):
        frame = update.frame + 1 + FRAMES_LEFT
        if frame % (SPAN // 10) == 0:
            marks[frame] = time.perf_counter(), time.process_time(), process.memory_info().rss
        if frame == FRAMES:
            session.stop()

    with Session(Job(None, run, store)) as session:
        session.run(mark)
    rows = []
    for frame in (SPAN, FRAMES // 2, FRAMES):
        first = max(frame - SPAN, SPAN // 2)
        wall_ms, cpu_ms = 1000 * np.subtract(marks[frame], marks[first])[:2] / (frame - first)
        resident_mb = marks[frame][2] / 2**20
        rows.append((f"{frame:,}", f"{wall_ms:.2f}", f"{cpu_ms:.2f}", f"{resident_mb:.0f}"))
    began = time.process_time()
    for _ in range(20):
        Console(file=io.StringIO(), width=120, height=40).print(LiveView(session.progress, "run"))
    return rows, (time.process_time() - began) / 20


def afterwards(store: Path, run: Path, view_s: float):
    """Time the commands that follow the long run, and yield a row for each."""
    same = "track", "--labels", store, "-o", run
    yield f"Resuming, the last {FRAMES_LEFT} frames included", f"{command_line(*same)[0]:.2f}"
    yield "The same command on the finished run", f"{command_line(*same)[0]:.2f}"
    yield "`status`", f"{command_line('status', run)[0]:.2f}"
    yield "Drawing the live view once", f"{view_s:.3f}"


def first_result_s(source: Path, run: Path) -> float:
    """From launch until the first frame is stored."""
    program = "import os, sys, streamtrack; streamtrack.track(*sys.argv[1:], on_update=lambda _: os._exit(0))"
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", program, source, run], check=True)
    return time.perf_counter() - began


def start_up(folder: Path):
    """Time the start of the command and of `track`, and yield a row for each way."""

    def median(measure):
        return f"{statistics.median(map(measure, range(REPEATS))):.2f}"

    yield "`--help`", median(lambda _: command_line("--help")[0])
    images = simulated(1024, 2)[0]
    for name, source in (("TIFFs", as_folder(folder / "t", images, "tif")), ("zarr", as_zarr(folder / "z", images))):
        yield f"First result of `track()`, {name}", median(lambda k: first_result_s(source, folder / f"{name}{k}"))  # noqa: B023
        whole = "track", source, "--frames", "1", "-o", "run"
        yield f"`streamtrack track --frames 1`, {name}, to its exit", median(lambda _: command_line(*whole)[0])  # noqa: B023


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print_table("Start-up, with frames of 1024 x 1024", ["What", "Seconds"], start_up(folder))
        store = long_store(folder / "long.zarr")
        header = ["At frame", "ms a frame", "CPU ms a frame", "Resident MB"]
        rows, view_s = long_run(store, folder / "run")
        print_table(f"{FRAMES:,} frames of labels", header, rows)
        print_table(f"After {FRAMES:,} frames", ["What", "Seconds"], afterwards(store, folder / "run", view_s))
