"""Many positions: threads against processes and a Dask cluster, and from the costs, what a screen needs."""

import math
import tempfile
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import distributed
import numpy as np

from benchmarks.common import print_table
from benchmarks.sources import as_zarr, simulated
from streamtrack.api import open_session
from streamtrack.pipeline import executors
from streamtrack.pipeline.cores import usable_cores
from streamtrack.pipeline.job import Job

CORES = usable_cores()
POSITIONS = 2 * CORES
SITES = 4
INTERVAL_S = 600
HOURS = 48
HEADROOM = 2
STARTING_FRAMES = 20
"""The command tracks the first frames itself while its processes start, so their CPU time is not counted."""


def plate(path: Path, movie: np.ndarray, positions: int = POSITIONS) -> Path:
    """Write a zarr store whose positions are shifted copies of one movie."""
    for k in range(positions):
        as_zarr(path / f"site{k}", np.roll(movie, 256 * k, axis=2))
    return path


def counters(session) -> np.ndarray:
    """The frames that are stored so far, and the CPU seconds of this process and of its writing thread."""
    writing_clock = time.pthread_getcpuclockid(threading.main_thread().ident)
    return np.array([session.progress.total("frames_now"), time.process_time(), time.clock_gettime(writing_clock)])


def counters_after_start(session, has_ended: threading.Event) -> np.ndarray:
    """Wait until the first frames are stored, and read the counters."""
    while session.progress.total("frames_now") < STARTING_FRAMES and not has_ended.wait(0.1):
        pass
    return counters(session)


def open_plate(source: Path, kind: str, run: str, scheduler=None, **options):
    """Open a session that tracks a store of images or of labels."""
    job = Job.of(source, run, **options) if kind == "images" else Job.of(None, run, labels=source, **options)
    return open_session(job, scheduler=scheduler)


def warm_up(source: Path, kind: str, scheduler=None, **options) -> None:
    """Track a few frames, so that all which is needed has been imported."""
    with tempfile.TemporaryDirectory() as run, open_plate(source, kind, run, scheduler, **options) as session:
        session.run()


def tracked(source: Path, kind: str, scheduler=None, spread: bool = False, **options) -> dict[str, float]:
    """Track a plate, and return the mean costs of a frame. The CPU times leave out the `STARTING_FRAMES`."""
    executors.WORTH_S = -1 if spread else math.inf
    executors.REVIEW_S = 0.05
    executors.LEAST_THREADS = 2
    has_ended = threading.Event()
    with tempfile.TemporaryDirectory() as run, ThreadPoolExecutor(1) as watcher:
        with open_plate(source, kind, run, scheduler, **options) as session:
            at_start = watcher.submit(counters_after_start, session, has_ended)
            began_s = time.perf_counter()
            try:
                session.run()
            finally:
                has_ended.set()
            wall_s = time.perf_counter() - began_s
            later_frames, cpu_s, writing_s = counters(session) - at_start.result()
        stored_bytes = sum(file.stat().st_size for file in Path(run).iterdir())
    progress = session.progress
    frames = progress.total("frames_now")
    return {
        "wall": wall_s / frames,
        "bytes": stored_bytes / frames,
        "cpu": cpu_s / later_frames,
        "writing": writing_s / later_frames,
        "cells": progress.positions[0].cells,
        "link": progress.stage_s["link"],
    }


def ways(source: Path, kind: str, client) -> dict[str, dict[str, float]]:
    """The costs of tracking a plate in each way."""
    return {
        "1 thread": tracked(source, kind, threads=1),
        f"{CORES} threads of one process": tracked(source, kind),
        f"{CORES} processes": tracked(source, kind, spread=True),
        f"Dask, {CORES} workers": tracked(source, kind, client),
    }


def ceilings(name: str, costs: dict[str, dict[str, float]], linking_s: float):
    """Compute the most frames a second that many cores could reach.

    Threads take turns to link and to write. Processes are held up only by the one that writes for them.
    """
    alone, _, processes, _ = costs.values()
    for cores in (16, 64):
        threads = min(cores / alone["cpu"], 1 / (linking_s + processes["cpu"]))
        yield name, cores, f"{threads:.0f}", f"{min(cores / alone['cpu'], 1 / processes['cpu']):.0f}"


def screens(costs: dict[str, float], writer_costs: dict[str, float], memory_bytes: int):
    """Yield a row for each size of plate, from the costs of a frame in one thread and in the writing process."""
    for wells in (96, 384):
        positions = wells * SITES
        frames = positions * HOURS * 3600 // INTERVAL_S
        cores = HEADROOM * positions * costs["cpu"] / INTERVAL_S
        yield (
            wells,
            f"{positions:,}",
            f"{frames:,}",
            math.ceil(cores),
            f"{positions * costs['cpu']:.0f}",
            f"{frames * costs['cpu'] / 3600:.1f}",
            f"{frames * writer_costs['cpu'] / 3600:.1f}",
            f"{positions * memory_bytes / 1e9:.1f}",
            f"{frames * costs['bytes'] / 1e9:.0f}",
        )


def held_bytes(folder: Path, movie: np.ndarray, count: int = 6) -> int:
    """What a growing position holds in memory between its frames."""
    sizes = []
    job = Job(plate(folder / "live.zarr", movie, count), folder / "live", follow=True, frames=len(movie), threads=1)
    with open_session(job) as session:
        tracemalloc.start()
        session.run(lambda _: sizes.append(tracemalloc.get_traced_memory()[0]))
        tracemalloc.stop()
    return max(sizes) // count


if __name__ == "__main__":
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    images, labels = simulated(1024, 150)
    with (
        tempfile.TemporaryDirectory() as scratch,
        distributed.LocalCluster(n_workers=CORES, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        folder = Path(scratch)
        sources = {"images": plate(folder / "i.zarr", images[:50]), "labels": plate(folder / "l.zarr", labels)}
        warm_up(sources["labels"], "labels", client, frames=2)  # the workers' imports
        warm_up(sources["images"], "images", frames=1, positions=["site0"])  # and this process's
        costs = {kind: ways(source, kind, client) for kind, source in sources.items()}
        memory_bytes = held_bytes(folder, images[:8])

    title = f"{POSITIONS} positions of 1024 x 1024 with {costs['labels']['1 thread']['cells']} cells, on {CORES} cores"
    rows = (
        (kind, way, f"{1 / cost['wall']:.1f}", f"{1000 * cost['cpu']:.1f}", f"{1000 * cost['writing']:.1f}")
        for kind, every in costs.items()
        for way, cost in every.items()
    )
    print_table(title, ["Input", "Way", "Frames a second", "CPU ms a frame in the command", "Of that, writing"], rows)
    rows = (row for kind, cost in costs.items() for row in ceilings(kind, cost, cost["1 thread"]["link"]))
    print_table("Computed ceilings, frames a second", ["Input", "Cores", "Threads", "Processes"], rows)
    header = ["Wells", "Positions", "Frames", "Cores to keep up", "Core-seconds a round", "Core-hours in all"]
    header += ["Hours of the writing process", "Memory of growing positions, GB", "Run, GB"]
    alone, _, processes, _ = costs["images"].values()
    title = f"A screen of {SITES} such sites a well, every {INTERVAL_S // 60} minutes for {HOURS} hours"
    print_table(title, header, screens(alone, processes, memory_bytes))
