"""Exports and the report of a run of ten million rows: python -m benchmarks.results FOLDER

The run is kept in FOLDER, and made if it is missing. It has 1,000 cells a frame and two channels.
"""

import itertools
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import print_table
from benchmarks.speed import command_line
from streamtrack import Frame, Settings, open_run, track
from streamtrack.measures import Measures
from streamtrack.simulation.movie import observations
from streamtrack.simulation.scene import Flaws, Scene
from streamtrack.sources.axes import Layout
from streamtrack.sources.protocol import Description, FoundPosition, ReadFrame

SCENE = Scene(seed=7, shape=(1500, 1500), cells=1000, capacity=1000, spacing_diameters=1.3, drift_px=0)


class Simulated:
    """Detections with made-up intensities, so that no pixel has to be drawn."""

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def positions(self):
        yield FoundPosition("0", self)

    def read(self, start, past):
        rng = np.random.default_rng(0)
        yield Description(Layout(SCENE.shape, "uint16", "tcyx", channels={0: "H2B", 1: "GFP"}))
        for t, seen in zip(itertools.count(), observations(SCENE, Flaws())):
            found = seen.detections
            pixels = found.area_px[:, None].repeat(2, 1).astype(np.int32)
            level = rng.uniform(200, 900, (len(found), 2))
            sums = {"total": np.rint(pixels * level), "pixels": pixels, "ring_pixels": pixels, "background": level // 9}
            measures = replace(Measures.none(len(found), 2), **sums, ring_total=np.rint(pixels * level / 3))
            yield ReadFrame(Frame(t, detections=replace(found, measures=measures)))
            self.rows -= len(found)
            if self.rows <= 0:
                return


def simulated_run(folder: Path, rows: int) -> Path:
    """The folder of a run with about so many rows. It is made if it is missing."""
    run = (folder / str(rows)).resolve()
    if not run.exists():
        track(Simulated(rows), run, settings=Settings(pixel_size_um=0.65, interval_min=15))
    return run


if __name__ == "__main__":
    run = simulated_run(Path(sys.argv[1]), 10_000_000)
    formats = ("csv", "parquet", "geff")
    commands = [*(("export", run, "--format", name) for name in formats), ("report", run)]
    costs = ("{:.1f} s, {:.0f} MB".format(*command_line(*command, "-o", "out")) for command in commands)
    header = ["Tracks", *formats, "report"]
    print_table("Launch to exit, and peak memory", header, [[f"{len(open_run(run).tracks()):,}", *costs]])
