"""How many wrong cell cycles a simulated reviewer removes with 50 answers, on every kind of simulated cell.

    python -m benchmarks.review_answers [FOLDER [SEED ...]]

FOLDER keeps the movies and their runs for the next time. The queue was tuned on the seeds 0 to 4.
"""

import itertools
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zarr

from benchmarks.common import print_table
from benchmarks.review_faults import Comparison
from benchmarks.simulated_reviewer import answer
from streamtrack import Settings, open_run, track
from streamtrack.runs.corrections.review_queue import ReviewQueue
from streamtrack.simulation.kinds import KINDS
from streamtrack.simulation.movie import Observation, Population, Truth, observations
from streamtrack.simulation.scene import Flaws

DIVISIONS = 200
ANSWERS = 50
SEEDS = (10, 11)
MOST_CELLS = 30_000
MOST_FRAMES = 300
MOST_DRAWS = 12
"""Populations are drawn until one has enough divisions within so many frames, and so many cells over all frames."""
MOST_MERGED_SHARE = 0.02
"""The share of cells that may lie in one outline with another. With the built-in detector on HeLa-02 it is 1.6%."""
WITHOUT_CYCLES = {"channel flow"}
"""These cells pass through the field in a small part of a cycle."""
HEADER = ("Cells", "Seed", "Grade", "Whole cycles", "Mistakes", "Wrong before", "Wrong after", "Removed", "Corrections")


class Outcome(NamedTuple):
    """What the answers did to one movie."""

    grade: str
    cycles: int
    faults: int
    """The missed divisions and broken tracks that spoil cycles. An answer seldom mends more than one."""
    wrong_before: int
    wrong_after: int
    answers: Counter
    """How often each edit was the answer."""


def make_movie(kind: str, seed: int, folder: Path) -> None:
    """Write the masks that a fallible detector finds, and the truth. Nothing is written if no draw divides enough."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    for _ in range(MOST_DRAWS):
        population = KINDS[kind](rng)
        sketch = frames_with_divisions(population)
        if sketch:
            break
    else:
        return
    length = len(sketch)
    movie = list(itertools.islice(observations(population, realistic_flaws(sketch), masks=True), length))
    shape = movie[0].detections.shape
    axes = ["t", *"zyx"[-len(shape) :]]
    labels = zarr.create_array(
        folder / "labels.zarr", shape=(length, *shape), chunks=(1, *shape), dtype="u2", dimension_names=axes
    )
    for frame, seen in enumerate(movie):
        labels[frame] = seen.detections.masks.paint(np.arange(1, len(seen.detections) + 1, dtype="u2"), shape)
    np.savez(folder / "truth.npz", **vars(Truth.concat([seen.truth for seen in movie])))


def frames_with_divisions(population: Population) -> list[Observation]:
    """The frames that it takes to see enough divisions, without masks. It is empty if the movie would be too large."""
    frames = []
    mothers = set()
    cell_count = 0
    for seen in itertools.islice(observations(population), MOST_FRAMES):
        frames.append(seen)
        mothers.update(seen.truth.parent_id.tolist())
        cell_count += len(seen.truth)
        if len(mothers - {0}) >= DIVISIONS:
            return frames
        if cell_count > MOST_CELLS:
            break
    return []


def realistic_flaws(frames: list[Observation]) -> Flaws:
    """The simulator's usual flaws, with fewer merges if these frames, which were made with them, have too many.

    The simulator merges a share of the pairs that touch, and in a tissue each cell touches six others.
    """
    merged_count = 0
    for seen in frames:
        cells_in_outline = np.bincount(seen.members[:, 0])
        merged_count += cells_in_outline[cells_in_outline > 1].sum()
    merged_share = merged_count / sum(len(seen.truth) for seen in frames)
    return Flaws(merged=Flaws().merged * MOST_MERGED_SHARE / max(merged_share, MOST_MERGED_SHARE))


def review(folder: Path, settings: Settings) -> Outcome:
    """Track a movie unless that has been done, and review it afresh."""
    if not (folder / "run").exists():
        track(None, folder / "run", labels=folder / "labels.zarr", settings=settings)
    (folder / "run" / "corrections-0.sqlite").unlink(missing_ok=True)
    run = open_run(folder / "run")
    position = run.position()
    truth = Truth(**np.load(folder / "truth.npz"))
    before = Comparison(position, truth)
    faults = set().union(*before.faults().values())
    queue = ReviewQueue(position)
    answers = Counter()
    for _ in range(ANSWERS):
        for question in queue.first(1):
            answers[answer(position, truth, question)] += 1
    wrong_before = len(before.wrong_cycles())
    wrong_after = len(Comparison(position, truth).wrong_cycles())
    return Outcome(run.quality().grade[0], len(before.cycles()), len(faults), wrong_before, wrong_after, answers)


def table_rows(root: Path, seeds: list[int]) -> Iterator[list[object]]:
    """One row for each kind and seed."""
    for kind, seed in itertools.product(KINDS, seeds):
        if kind in WITHOUT_CYCLES:
            continue
        folder = root / f"{kind}-{seed}"
        if not folder.exists():
            folder.mkdir(parents=True)
            make_movie(kind, seed, folder)
        if not (folder / "truth.npz").exists():
            yield [kind, seed, "too few divisions", *"------"]
            continue
        outcome = review(folder, Settings(division="budding") if kind == "yeast" else Settings())
        removed = f"{1 - outcome.wrong_after / outcome.wrong_before:.0%}" if outcome.wrong_before else "-"
        corrections = outcome.answers.total() - outcome.answers["accept"]
        yield [kind, seed, *outcome[:5], removed, corrections]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        print_table(f"{ANSWERS} answers", HEADER, table_rows(folder, [*map(int, sys.argv[2:])] or list(SEEDS)))
