"""Exports and the report of a run of ten million rows: python -m benchmarks.results FOLDER

The run is kept in FOLDER, and made if it is missing. It has 1,000 cells a frame and two channels.
"""

import itertools
import sys
from dataclasses import dataclass, replace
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
SETTINGS = Settings(pixel_size_um=0.65, interval_min=15)
WELLS = [f"{row}{column:02d}" for row in "ABCDEFGH" for column in range(1, 13)]
WELL_SCENE = replace(SCENE, shape=(480, 480), cells=60, capacity=100)
WELL_ROWS = 4000


@dataclass
class Simulated:
    """A source of detections with made-up intensities, so that no pixel has to be drawn."""

    scene: Scene
    rows: int

    def read(self, start, past):
        rng = np.random.default_rng(0)
        yield Description(Layout(self.scene.shape, "uint16", "tcyx", channels={0: "H2B", 1: "GFP"}))
        for t, seen in zip(itertools.count(), observations(self.scene, Flaws())):
            found = seen.detections
            pixels = found.area_px[:, None].repeat(2, 1).astype(np.int32)
            level = rng.uniform(200, 900, (len(found), 2))
            sums = {"total": np.rint(pixels * level), "pixels": pixels, "ring_pixels": pixels, "background": level // 9}
            measures = replace(Measures.none(len(found), 2), **sums, ring_total=np.rint(pixels * level / 3))
            yield ReadFrame(Frame(t, detections=replace(found, measures=measures)))
            self.rows -= len(found)
            if self.rows <= 0:
                return


@dataclass
class Fields:
    """An acquisition of such sources, by the names of their positions."""

    sources: dict[str, Simulated]

    def positions(self):
        for name, source in self.sources.items():
            yield FoundPosition(name, source)


def simulated_run(folder: Path, rows: int) -> Path:
    """The folder of a run with about so many rows. It is made if it is missing."""
    run = (folder / str(rows)).resolve()
    if not run.exists():
        track(Fields({"0": Simulated(SCENE, rows)}), run, settings=SETTINGS)
    return run


def simulated_plate(folder: Path) -> tuple[Path, Path]:
    """The folder of a run of 96 wells, and the file of their conditions. They are made if they are missing."""
    run = (folder / "plate").resolve()
    if not run.exists():
        sources = {well: Simulated(replace(WELL_SCENE, seed=seed), WELL_ROWS) for seed, well in enumerate(WELLS)}
        track(Fields(sources), run, settings=SETTINGS)
    conditions = run.with_suffix(".csv")
    conditions.write_text("well,drug\n" + "".join(f"{well},drug {well[1:]}\n" for well in WELLS))
    return run, conditions


if __name__ == "__main__":
    run = simulated_run(Path(sys.argv[1]), 10_000_000)
    formats = ("csv", "parquet", "geff", "summary")
    commands = [("export", run, "--format", name, "-o", "out") for name in formats]
    commands.append(("report", run, "-o", "out.html"))
    costs = ("{:.1f} s, {:.0f} MB".format(*command_line(*command)) for command in commands)
    header = ["Tracks", *formats, "report"]
    print_table("Launch to exit, and peak memory", header, [[f"{len(open_run(run).tracks()):,}", *costs]])
