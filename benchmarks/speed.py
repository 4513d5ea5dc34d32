"""Images from start to end, and a whole frame beside a StarDist-sized network. Run it on an idle Linux machine."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.common import GOWT1, HELA, as_folder, print_table
from benchmarks.stardist_sized import stardist_sized
from streamtrack import track
from streamtrack.detection.engine import Engine
from streamtrack.detection.sessions import CPU, open_session
from streamtrack.simulation.demos import rendered_pictures
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene

REPEATS = 3
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
"""A small program that runs the command. A process inherits the peak memory of the one that starts it."""
SCENE = Scene(seed=7, shape=(1024, 1024), cells=500, capacity=500, spacing_diameters=1.3)
FRAMES = 60


def command_line(*arguments) -> tuple[float, float]:
    """Seconds from launch to exit, and the peak resident megabytes."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "streamtrack", *arguments]
        seconds, kilobytes = subprocess.check_output(command, cwd=scratch).split()
    return float(seconds), int(kilobytes) / 1024


def first_result_seconds(*arguments) -> float:
    """From launch until the log shows a tracked frame."""
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        command = [sys.executable, "-u", "-m", "streamtrack", *arguments]
        with subprocess.Popen(command, cwd=scratch, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            next(line for line in process.stdout if b" committed, " in line)
            seconds = time.perf_counter() - began
            process.kill()
    return seconds


def whole_runs():
    """Yield a row for tracking HeLa-02 from its images, and one for tracking it from its masks."""
    movie = HELA[1]
    images = movie.images.resolve()
    labels = movie.truth.silver[0].parent
    frames = len(movie.truth.markers)
    for name, given in (("images", [images]), ("--labels", ["--labels", labels])):
        arguments = "track", *given, "-o", "run", "--device", "cpu"
        runs = [(*command_line(*arguments), first_result_seconds(*arguments)) for _ in range(REPEATS)]
        seconds, peak, first = map(statistics.median, zip(*runs, strict=True))
        yield f"{movie}, {name}", f"{seconds:.1f}", f"{frames / seconds:.1f}", f"{first:.1f}", f"{peak:.0f}"


def frame_costs(images: Path, threads: int) -> np.ndarray:
    """For each frame after the first, in ms: wall time, CPU time, and the calling thread's CPU time in the network."""
    marks = []
    network_s = 0.0
    network = Engine.network

    def timed(*given):
        nonlocal network_s
        began = time.thread_time()
        maps = network(*given)
        network_s += time.thread_time() - began
        return maps

    def mark(_):
        marks.append((time.perf_counter(), time.process_time(), network_s))

    with tempfile.TemporaryDirectory() as scratch, mock.patch.object(Engine, "network", timed):
        track(images, Path(scratch, "run"), mark, device="cpu", threads=threads)
    return 1000 * np.subtract(marks[-1], marks[0]) / (len(marks) - 2)  # the last update only commits the window


def cpu_shares():
    """Yield the row that divides a frame's CPU time between the network and the rest."""
    _, whole, network = min((frame_costs(HELA[1].images, 1) for _ in range(REPEATS)), key=lambda costs: costs[1])
    yield HELA[1], f"{whole:.1f}", f"{network:.1f}", f"{whole - network:.1f}"


def forward_pass_ms(threads: int) -> float:
    """The least time that a network of StarDist's size takes for one frame."""
    session = open_session(stardist_sized(SCENE.shape[0]), [(CPU, {})], threads)
    times = []
    image = np.random.default_rng(0).random((1, 1, *SCENE.shape), np.float32)
    for _ in range(2 * REPEATS):
        began = time.perf_counter()
        session.run(None, {"image": image})
        times.append(time.perf_counter() - began)
    return 1000 * min(times)


def in_phase_contrast(scene: Scene):
    """Yield the pictures of a scene as animal cells in phase contrast."""
    return rendered_pictures(scene, "animal", "phase", microscope=9)


def saved(movie, folder: Path) -> Path:
    """Save the first pictures of a simulated movie in a new folder."""
    images = (shot.image for shot in itertools.islice(movie, FRAMES))
    return as_folder(folder, images, "tif")


def whole_frames():
    """Both are held to the same cores, and each is given its best time."""
    cores = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        movies = {
            f"{GOWT1[1]}, a few large nuclei": GOWT1[1].images,
            "simulated, 500 nuclei of 22 px": saved(pictures(SCENE), Path(folder, "nuclei")),
            "simulated, 500 cells of 22 px in phase contrast": saved(in_phase_contrast(SCENE), Path(folder, "cells")),
        }
        for threads in sorted({1, min(2, len(cores))}):
            os.sched_setaffinity(0, cores[:threads])
            theirs = forward_pass_ms(threads)
            for name, images in movies.items():
                ours = min(frame_costs(images, threads)[0] for _ in range(REPEATS))
                yield name, threads, f"{ours:.1f}", f"{theirs:.0f}", f"{theirs / ours:.1f}"
    os.sched_setaffinity(0, cores)


if __name__ == "__main__":
    header = ["Input", "Seconds", "Frames a second", "First result, s", "Peak MB"]
    print_table("`streamtrack track`, launch to exit", header, whole_runs())
    print_table("CPU ms a frame, on one thread", ["Movie", "In all", "In the network", "Outside it"], cpu_shares())
    header = ["Movie", "Threads", "streamtrack, reading to commit", "StarDist-sized forward pass", "Ratio"]
    print_table("ms for a frame of 1024 x 1024", header, whole_frames())
