"""How many wrong cell cycles a simulated reviewer removes with 50 answers, on every kind of simulated cell.

    python -m benchmarks.review_answers [FOLDER [SEED]]

The reviewer takes the first item of the queue, and picks the offered answer that agrees best with the true lineage in
the frames around it. If none is better than the result as it stands, the item is accepted.
FOLDER keeps the movies and their runs for the next time.
"""

import itertools
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import zarr
from scipy.spatial import KDTree

from benchmarks.common import print_table
from streamtrack import Settings, StreamtrackError, open_run, track
from streamtrack.ellipses import mahalanobis_squared
from streamtrack.evaluation.comparison import Comparison
from streamtrack.evaluation.matching import Matches
from streamtrack.review.fixes import apply, fixes_for
from streamtrack.runs.corrections.editor import Corrections, Trial
from streamtrack.runs.corrections.review_queue import Doubts
from streamtrack.simulation.kinds import KINDS
from streamtrack.simulation.movie import Truth, observations

DIVISIONS = 200
ANSWERS = 50
MOST_CELLS = 30_000
MOST_FRAMES = 300
MOST_DRAWS = 12
"""Populations are drawn until one has enough divisions within so many frames, and so many cells over all frames."""
SEEN_FRAMES = 8
"""To each side of an item."""


@dataclass
class Referee:
    """Compares rows with the true cells. A row stands for a true cell if each is the other's nearest."""

    truth: Truth
    reach_px: float

    def true_rows(self, rows):
        """For each row, the index of its true cell, or -1."""
        frame_spacing = 1e6
        found = np.column_stack([rows.frame * frame_spacing, rows.centre_px])
        first, stop = self.truth.frame.searchsorted([rows.frame.min(), rows.frame.max() + 1])
        true = np.column_stack([self.truth.frame[first:stop] * frame_spacing, self.truth.centre_px[first:stop]])
        distance, nearest = KDTree(true).query(found)
        is_mutual = KDTree(found).query(true[nearest])[1] == np.arange(len(found))
        return np.where(is_mutual & (distance < self.reach_px), first + nearest, -1)

    def agreement(self, rows) -> int:
        """The right links among these rows less the wrong ones. A birth is only right as a birth.

        As a person would, it looks past the rows that are estimated, or that may hold a second true cell.
        """
        index = self.true_rows(rows)
        is_clear = ~rows.estimated & ~self.may_hide_a_cell(rows, index)
        rows = rows[is_clear]
        index = index[is_clear]
        true_ids = np.where(index < 0, -1, self.truth.track_id[index]).tolist()
        true_parents = np.where(index < 0, -1, self.truth.parent_id[index]).tolist()
        columns = rows.track_id.tolist(), rows.parent_id.tolist(), true_ids, true_parents
        last_true_id = {}
        total = 0
        for name, parent, true_id, true_parent in zip(*columns, strict=True):
            if name in last_true_id:
                total += 1 if true_id > 0 and last_true_id[name] == true_id else -1
            elif parent in last_true_id:
                total += 1 if true_parent > 0 and last_true_id[parent] == true_parent else -1
            last_true_id[name] = true_id
        return total

    def may_hide_a_cell(self, rows, index):
        """For each row, whether its ellipse holds the centre of a true cell that no row stands for."""
        in_frames = np.flatnonzero(np.isin(self.truth.frame, rows.frame))
        unseen = self.truth[np.setdiff1d(in_frames, index)]
        row, cell = np.nonzero(rows.frame[:, None] == unseen.frame)
        depth = mahalanobis_squared(rows.centre_px[row] - unseen.centre_px[cell], rows.covariance_px2[row])
        return np.isin(np.arange(len(rows)), row[depth < rows.centre_px.shape[1] + 2])

    def cycles(self, position) -> tuple[int, int]:
        """The number of true whole cycles, and of those that `evaluate`'s test finds wrong."""
        truth = self.truth
        rows = position.rows(0, truth.frame.max() + 1)
        index = self.true_rows(rows)
        matched = rows[index >= 0]
        frames = range(truth.frame.max() + 1)
        matches = Matches(
            [truth.track_id[truth.frame == t].tolist() for t in frames],
            [rows.track_id[rows.frame == t].tolist() for t in frames],
            [truth.track_id[index[index >= 0]][matched.frame == t].tolist() for t in frames],
            [matched.track_id[matched.frame == t].tolist() for t in frames],
        )
        true_table = table_of(truth)
        mothers = {mother for mother, count in Counter(true_table[:, 3].tolist()).items() if mother and count > 1}
        count = sum(name in mothers and parent in mothers for name, _, _, parent in true_table.tolist())
        share = Comparison(true_table, table_of(rows), matches).division_scores()["whole_cycles"]
        return count, round(count * (1 - (share or 0)))


def table_of(cells):
    """Id, first frame, last frame and parent of each track."""
    ids, first, count = np.unique(cells.track_id, return_index=True, return_counts=True)
    return np.column_stack([ids, cells.frame[first], cells.frame[first] + count - 1, cells.parent_id[first]])


def length_for_divisions(population) -> int | None:
    """How many frames it takes to see enough divisions, or None if the movie would be too large."""
    mothers = set()
    cells = 0
    for frame, seen in enumerate(itertools.islice(observations(population), MOST_FRAMES)):
        mothers.update(seen.truth.parent_id.tolist())
        cells += len(seen.truth)
        if len(mothers - {0}) >= DIVISIONS:
            return frame + 1
        if cells > MOST_CELLS:
            break
    return None


def make_movie(kind: str, seed: int, folder: Path) -> None:
    """Write the masks that a fallible detector finds, and the truth. Nothing is written if no draw divides enough."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    for _ in range(MOST_DRAWS):
        population = KINDS[kind](rng)
        if length := length_for_divisions(population):
            break
    else:
        return
    movie = list(itertools.islice(observations(population, masks=True), length))
    shape = movie[0].detections.shape
    axes = ["t", *"zyx"[-len(shape) :]]
    labels = zarr.create_array(
        folder / "labels.zarr", shape=(length, *shape), chunks=(1, *shape), dtype="u2", dimension_names=axes
    )
    for frame, seen in enumerate(movie):
        labels[frame] = seen.detections.masks.paint(np.arange(1, len(seen.detections) + 1, dtype="u2"), shape)
    np.savez(folder / "truth.npz", **vars(Truth.concat([seen.truth for seen in movie])))


def answer(position, referee: Referee, item) -> bool:
    """Give the best answer to one item. Returns whether that was a correction."""
    start = max(0, item.frame - SEEN_FRAMES)
    stop = item.frame + SEEN_FRAMES
    stored = position.original.rows(start, stop)
    best_agreement = referee.agreement(position.rows(start, stop))
    accept = {"do": "accept", "track": item.track_id, "frame": item.frame}
    best = accept
    trial = Trial(position)
    for fix in fixes_for(position, position.records(), item.kind, item.track_id, item.frame):
        try:
            apply(trial, fix.edit)
        except StreamtrackError:
            continue
        agreement = referee.agreement(trial.outcome.rows(stored, start, stop))
        if agreement > best_agreement:
            best_agreement = agreement
            best = fix.edit
    apply(Corrections(position), best)
    return best is not accept


def review(folder: Path, settings: Settings) -> list[object]:
    """Track a movie unless that has been done, and review it afresh."""
    if not (folder / "run").exists():
        track(None, folder / "run", labels=folder / "labels.zarr", settings=settings)
    (folder / "run" / "corrections-0.sqlite").unlink(missing_ok=True)
    position = open_run(folder / "run").position()
    referee = Referee(Truth(**np.load(folder / "truth.npz")), position.scale_px(0))
    cycles, wrong_before = referee.cycles(position)
    doubts = Doubts(position)
    corrections = sum(answer(position, referee, item) for _ in range(ANSWERS) for item in doubts.first(1))
    wrong_after = referee.cycles(position)[1]
    removed = f"{1 - wrong_after / wrong_before:.0%}" if wrong_before else "-"
    return [cycles, wrong_before, wrong_after, removed, corrections]


def rows(root: Path, seed: int):
    for kind in KINDS:
        folder = root / f"{kind}-{seed}"
        if not folder.exists():
            folder.mkdir(parents=True)
            make_movie(kind, seed, folder)
        settings = Settings(division="budding") if kind == "yeast" else Settings()
        yield kind, *(review(folder, settings) if (folder / "truth.npz").exists() else ["too few divisions", *"----"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Cells", "Whole cycles", "Wrong before", "Wrong after", "Removed", "Answers that corrected"]
        root = Path(sys.argv[1] if sys.argv[1:] else scratch)
        print_table(f"{ANSWERS} answers", header, rows(root, int(sys.argv[2]) if sys.argv[2:] else 0))
