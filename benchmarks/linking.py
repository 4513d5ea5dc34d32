"""Linking time, ILP included: beside ByoTrack and btrack, at very large sizes, and in crowds.

Everything runs on one thread, and times are CPU times. btrack needs a recent libstdc++: where the system's is
too old, name another in LD_PRELOAD.
"""

import itertools
import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.common import GOWT1, HELA, print_table
from streamtrack import Linker, Settings
from streamtrack.simulation.movie import observations
from streamtrack.simulation.scene import Flaws, Scene

PEERS = ("ByoTrack", "btrack")
REPEATS = 3
FRAMES = 20
FLICKER = Flaws(missed=0.2, false=0.15, merged=0.3, split=0.05, jitter_diameters=0.06)


def simulated(cells: int, frames: int = FRAMES, side_px: int = 45, flaws: Flaws | None = None, **scene) -> list:
    """The detections of a simulated movie, in which each cell has a square of `side_px` to itself."""
    shape = (round(side_px * cells**0.5),) * 2
    scene = {"spacing_diameters": 1.3} | scene
    seen = observations(Scene(seed=7, shape=shape, cells=cells, capacity=cells, **scene), flaws)
    return [one.detections for one in itertools.islice(seen, frames)]


def timed(frames, settings: Settings | None = None, repeats: int = REPEATS) -> tuple[np.ndarray, int]:
    """Milliseconds a frame in the quickest run, and how many steps fell back. The last frame pays for finishing."""
    times = np.zeros((repeats, len(frames) + 1))
    for row in times:
        linker = Linker(settings)
        fallbacks = 0
        for k, found in enumerate([*frames, None]):
            began = time.process_time()
            update = linker.finish() if found is None else linker.step(found)
            row[k] = 1000 * (time.process_time() - began)
            fallbacks += bool(update.fallback)
    best = times[times.sum(axis=1).argmin()]
    return np.append(best[:-2], best[-2:].sum()), fallbacks


def cells_in(frames) -> int:
    """The mean number of cells in a frame."""
    return sum(map(len, frames)) // len(frames)


def beside_peers():
    """Yield a row for each input, with the times of streamtrack and of the peers."""
    inputs = {"HeLa-02, our detections": HELA[1].detect(), "HeLa-02, silver masks": HELA[1].masks()}
    sizes = {30: 200, 1000: FRAMES, 3000: FRAMES, 10_000: FRAMES}
    inputs |= {f"simulated, {cells:,} cells": simulated(cells, frames) for cells, frames in sizes.items()}
    for name, frames in inputs.items():
        ours = timed(frames)[0].mean()
        theirs = []
        for peer in PEERS:
            seconds = peers.link(peer, frames, REPEATS if cells_in(frames) < 2000 else 1)[1]
            theirs.append(1000 * seconds / len(frames))
        yield name, cells_in(frames), f"{ours:.2f}", *(f"{ms:.2f}" for ms in theirs), f"{min(theirs) / ours:.1f}"


def by_size():
    """Yield a row for each number of cells, up to 100,000."""
    inputs = {"GOWT1-02, our detections": GOWT1[1].detect(), "simulated": simulated(30, 200)}.items()
    for name, frames in itertools.chain(inputs, (("simulated", simulated(n)) for n in (1000, 10_000, 100_000))):
        cells = cells_in(frames)
        times, fallbacks = timed(frames, repeats=REPEATS if cells < 50_000 else 1)
        yield name, f"{cells:,}", f"{times.mean():.2f}", f"{1000 * times.mean() / cells:.2f}", fallbacks


def crowds():
    """Yield a row for each case that is hard for the solver."""
    crowd = simulated(2000, 30, side_px=25, flaws=FLICKER, spacing_diameters=0.9, step_diameters=0.2)
    huge = Settings(max_step_diameters=1000)
    cases = {
        "crowded and flickering": (crowd, None),
        "the same, search radius 1,000 diameters": (crowd, huge),
        "usual field, search radius 1,000 diameters": (simulated(2000, 30), huge),
    }
    for name, (frames, settings) in cases.items():
        times, fallbacks = timed(frames, settings, repeats=2)
        usual = np.median(times)
        worst = times.max()
        yield name, cells_in(frames), f"{usual:.1f}", f"{worst:.1f}", f"{worst / usual:.1f}", fallbacks


if __name__ == "__main__":
    with threadpool_limits(1):
        header = ["Input", "Cells a frame", "streamtrack", *PEERS, "Faster peer / streamtrack"]
        print_table("Linking, CPU ms a frame", header, beside_peers())
        header = ["Input", "Cells a frame", "CPU ms a frame", "Microseconds a cell", "Fallbacks"]
        print_table("Linking by size", header, by_size())
        header = ["Input", "Cells a frame", "Median ms", "Worst ms", "Worst / median", "Fallbacks in 30 frames"]
        print_table("Linking in crowds", header, crowds())
