"""Is a confidence of 0.9 right nine times in ten? python -m benchmarks.calibration PLOT.png

It is measured on simulated movies of each kind that the weights were not fitted on, and on degraded masks of HeLa.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.common import HELA, Movie, print_table
from streamtrack.linking.learned.scorer import Scorer
from streamtrack.linking.weights import shipped_weights
from streamtrack.simulation.kinds import KINDS
from streamtrack.training.links.known_movie import KnownMovie, members_by_overlap
from streamtrack.training.links.score import link_movie
from streamtrack.training.links.simulated import random_movie

FIRST_UNSEEN_SEED = 100_000
MOVIES_OF_EACH_KIND = 14
BAND = (0.8, 0.97)
"""The table is of the decisions whose confidence lies in here, which is about 0.9 on average."""
BIN_EDGES = [0, 0.5, 0.6, 0.7, 0.8, 0.87, 0.93, 0.98, 1]


class Decision(NamedTuple):
    """A committed link or division."""

    kind: str
    confidence: float
    is_right: bool


def decisions(movie: KnownMovie) -> Iterator[Decision]:
    """Link a movie, and yield each decision that was in doubt and that the ground truth knows about."""
    seen_tracks = {track for members in movie.members for track in members[:, 1].tolist()}
    child_count = Counter(movie.parents.get(track) for track in seen_tracks)
    cells_of_track = {}  # the true cells of each track's latest detection
    first_daughter = {}
    for update in link_movie(movie, Scorer(shipped_weights())):
        rows = update.committed[~update.committed.estimated]
        columns = rows.frame, rows.track_id, rows.parent_id, rows.detections[:, 0], rows.confidence
        for frame, track, parent, detection, confidence in zip(*columns, strict=True):
            members = movie.members[frame]
            cells = set(members[members[:, 0] == detection, 1].tolist())
            mothers = {movie.parents.get(cell) for cell in cells}
            if track in cells_of_track:
                before = cells_of_track[track]
                only_childs_mothers = {mother for mother in mothers if child_count[mother] == 1}
                if confidence < 1 and (cells or before):
                    yield Decision("links", confidence, bool(before & (cells | only_childs_mothers)))
            elif cells_of_track.get(parent):
                is_daughter = bool(mothers & cells_of_track[parent])
                if parent in first_daughter:
                    sister_is_daughter, sister_cells = first_daughter[parent]
                    is_right = is_daughter and sister_is_daughter and not cells & sister_cells
                    yield Decision("divisions", confidence, is_right)
                first_daughter[parent] = is_daughter, cells
            cells_of_track[track] = cells


def degraded(movie: Movie) -> KnownMovie:
    """Pair a real movie's degraded masks with its ground truth."""
    frames = movie.masks(degraded=True)
    members = [members_by_overlap(cells, movie.truth.markers[frame].pixels()) for frame, cells in enumerate(frames)]
    return KnownMovie(frames, members, movie.truth.mothers())


def table_of(movies: Iterator[KnownMovie]) -> pd.DataFrame:
    """Collect the decisions of some movies."""
    return pd.DataFrame([decision for movie in movies for decision in decisions(movie)])


def in_band(table: pd.DataFrame, kind: str) -> str:
    """Give the mean confidence, the share that was right, and the number of decisions."""
    band = table[(table.kind == kind) & table.confidence.between(*BAND)]
    return f"{band.confidence.mean():.2f} / {band.is_right.mean():.2f} ({len(band):,})" if len(band) else "-"


def plot(table: pd.DataFrame, file: str) -> None:
    """Draw the share that was right against the confidence."""
    figure = Figure(figsize=(4.2, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for kind, of_kind in table.groupby("kind"):
        bins = of_kind.groupby(pd.cut(of_kind.confidence, BIN_EDGES), observed=True)
        axes.plot(bins.confidence.mean(), bins.is_right.mean(), "o-", label=kind)
    axes.set(xlabel="confidence", ylabel="share right", xlim=(0.2, 1.01), ylim=(0.2, 1.01))
    axes.set_title("Unseen simulated movies")
    axes.legend(frameon=False)
    figure.savefig(file, dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    tables = {}
    for number, cell_kind in enumerate(KINDS):
        first_seed = FIRST_UNSEEN_SEED + number * MOVIES_OF_EACH_KIND
        seeds = range(first_seed, first_seed + MOVIES_OF_EACH_KIND)
        tables[f"Simulated {cell_kind}"] = table_of(random_movie(seed, cell_kind) for seed in seeds)
    simulated = pd.concat(tables.values(), ignore_index=True)
    tables |= {"All simulated": simulated, "HeLa, degraded masks": table_of(map(degraded, HELA))}
    rows = ([name, in_band(table, "links"), in_band(table, "divisions")] for name, table in tables.items())
    print_table("Mean confidence / share right (decisions)", ["Cells", "Links", "Divisions"], rows)
    plot(simulated, sys.argv[1])
