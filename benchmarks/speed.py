"""Time and memory: HeLa-02 from start to end, and linking beside ByoTrack. Run it on an idle Linux machine."""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks import peers
from benchmarks.common import HELA, print_table
from streamtrack import Linker
from streamtrack.simulation.movie import observations
from streamtrack.simulation.scene import Scene

REPEATS = 3
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
"""A process inherits the peak memory of the one that starts it, so a small one has to."""


def command_line(*arguments) -> tuple[float, float]:
    """Seconds from launch to exit, and the peak resident megabytes."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "streamtrack", *arguments]
        seconds, kilobytes = subprocess.check_output(command, cwd=scratch).split()
    return float(seconds), int(kilobytes) / 1024


def whole_runs():
    movie = HELA[1]
    images, labels, frames = movie.images.resolve(), movie.truth.silver[0].parent, len(movie.truth.markers)
    for name, arguments in (("images", [images]), ("--labels", ["--labels", labels])):
        runs = [command_line("track", *arguments, "-o", "run") for _ in range(REPEATS)]
        seconds = statistics.median(run[0] for run in runs)
        yield f"{movie}, {name}", f"{seconds:.1f}", f"{frames / seconds:.1f}", f"{max(run[1] for run in runs):.0f}"


def linking_seconds(frames) -> float:
    began, linker = time.process_time(), Linker()
    for found in frames:
        linker.step(found)
    linker.finish()
    return time.process_time() - began


def linking():
    inputs = {"HeLa-02, our detections": HELA[1].detect(), "HeLa-02, silver masks": HELA[1].masks()}
    for cells in (30, 1000, 10_000):
        scene = Scene(seed=7, shape=(round(45 * cells**0.5),) * 2, cells=cells, capacity=cells, spacing_diameters=1.3)
        inputs[f"simulated, {cells:,} cells"] = [seen.detections for seen in itertools.islice(observations(scene), 20)]
    for name, frames in inputs.items():
        repeats = REPEATS if len(frames[0]) < 5000 else 1
        times = [(linking_seconds(frames), peers.link("ByoTrack", frames)[1]) for _ in range(repeats)]
        ours, theirs = (1000 * min(column) / len(frames) for column in zip(*times, strict=True))
        yield name, sum(map(len, frames)) // len(frames), f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}"


if __name__ == "__main__":
    print_table("`streamtrack track`, launch to exit", ["Input", "Seconds", "Frames a second", "Peak MB"], whole_runs())
    print_table("Linking, CPU ms a frame", ["Input", "Cells a frame", "streamtrack", "ByoTrack", "Ratio"], linking())
