"""Two open data sets without images: python -m benchmarks.points FOLDER

FOLDER holds c2c12/ (points.csv and man_track.txt) and cell-migration/labels/ (in the challenge's layout).
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import as_slices, print_table
from streamtrack import Detections, Settings
from streamtrack.evaluation.tuning import relink
from streamtrack.simulation.movie import Truth
from streamtrack.simulation.score import score
from streamtrack.truth.ctc import read_ctc
from streamtrack.updates import Rows


def c2c12(folder: Path, every: int, diameter_px: float):
    """The detections and the truth of the c2c12 set. Only one frame in `every` is taken."""
    points = pd.read_csv(folder / "points.csv").query(f"(frame - 1) % {every} == 0").sort_values("frame")
    parents = dict(np.loadtxt(folder / "man_track.txt", int)[:, [0, 3]].tolist())
    parent = points.track.map(parents).fillna(0).astype(int)
    frame = (points.frame.to_numpy() - 1) // every
    parent = parent.where(parent.isin(points.track), 0)
    truth = Truth(frame, points.track.to_numpy(), parent.to_numpy(), points[["y", "x"]].to_numpy())
    return [Detections.from_points(truth.centre_px[frame == t], diameter_px) for t in range(frame.max() + 1)], truth


def cell_migration(folder: Path):
    """The detections and the truth of the cell-migration set."""
    annotations = read_ctc(folder)
    frames = [Detections.from_labels(markers.pixels()) for markers in annotations.markers]
    parents = annotations.mothers()
    truths = []
    for frame, cells in enumerate(frames):
        parent_id = np.array([parents.get(label, 0) for label in cells.label.tolist()])
        truths.append(Truth(np.full(len(cells), frame), cells.label, parent_id, cells.centre_px))
    return frames, Truth.concat(truths)


def row(name, frames, truth):
    """Link the detections, and return their scores as a row of the table."""
    rows = Rows.concat([piece.rows for piece in relink(as_slices(frames), Settings())[0]])
    result = score(rows, truth, 1)
    return name, f"{result.links.f1:.4f}", f"{result.divisions.f1:.3f}", result.divisions.true


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    cases = {
        f"c2c12, {name}, diameter given as {diameter} px": c2c12(folder / "c2c12", every, diameter)
        for name, every in (("every frame", 1), ("every fifth", 5))
        for diameter in (20, 40)
    }
    cases["cell-migration"] = cell_migration(folder / "cell-migration" / "labels")
    header = ["Input", "Link F1", "Division F1, exact frame", "True divisions"]
    print_table("Points and markers", header, (row(name, *case) for name, case in cases.items()))
