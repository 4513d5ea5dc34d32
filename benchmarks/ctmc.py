"""CTMC's training half, tracked from its true boxes: python -m benchmarks.ctmc [--jobs N] [CONDITION...]"""

import argparse
import functools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.common import as_slices, folder_from, print_table
from streamtrack import Detections, Settings
from streamtrack.ellipses import half_extents
from streamtrack.evaluation.evaluate import evaluate
from streamtrack.evaluation.ranking import summarise
from streamtrack.evaluation.tuning import relink
from streamtrack.truth.ctmc import BOXES, read_ctmc
from streamtrack.truth.ground_truth import GroundTruth

CONDITIONS = {
    "true": (0, 0, 0),
    "jittered": (0.05, 0, 0),
    "dropped": (0, 0.05, 0),
    "false": (0, 0, 0.03),
    "all-three": (0.05, 0.05, 0.03),
}
"""For each condition, the arguments `jitter`, `dropped` and `false` of `boxes`."""
DEVELOPMENT = ("run01", "run03")
"""Only the sequences with these endings are looked at while the linker is worked on."""


def boxes(truth: GroundTruth, jitter: float, dropped: float, false: float) -> list[Detections]:
    """The true boxes of each frame, with these flaws, without their ids and in random order.

    Every edge of a box moves by a normal `jitter` of its side. A false box is a true one put anywhere, for one frame.
    """
    rng = np.random.default_rng(0)
    frames = []
    for t in range(truth.length):
        cells = truth.cells.in_frame(t)
        size = 2 * half_extents(cells.covariance_px2)
        near, far = jitter * size * rng.standard_normal((2, *size.shape))
        kept = rng.random(len(cells)) >= dropped
        copied = size[rng.random(len(cells)) < false]
        anywhere = copied / 2 + rng.random(copied.shape) * (truth.shape - copied)
        centre = np.vstack([(cells.centre_px + (near + far) / 2)[kept], anywhere])
        size = np.vstack([(size + far - near)[kept], copied])
        order = rng.permutation(len(centre))
        covariance = size[order, :, None] ** 2 * np.eye(2) / 16
        frames.append(Detections.from_ellipses(centre[order], covariance, shape=truth.shape))
    return frames


def score(folder: Path, conditions: list[str]) -> dict[str, dict]:
    """Link one sequence under each condition, and return the scores of each."""
    truth = read_ctmc(folder)
    tracked = ((name, relink(as_slices(boxes(truth, *CONDITIONS[name])), Settings())[0]) for name in conditions)
    return {name: evaluate(slices, truth).scores for name, slices in tracked}


def figures(scores: dict) -> list[str]:
    """Format scores as the cells of a table row."""
    shown = ("-" if scores[name] is None else f"{scores[name]:.4f}" for name in ("IDF1", "MOTA", "TRA"))
    f1 = "-" if scores["division_F1"] is None else f"{scores['division_F1']:.3f}"
    return [*shown, f1, scores["true_divisions"], scores["found_divisions"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", default=list(CONDITIONS), help=", ".join(CONDITIONS))
    parser.add_argument("--jobs", type=int, help="How many processes. By default one for each core.")
    parser.add_argument("--development", action="store_true", help="Only the sequences for development.")
    options = parser.parse_args()
    root = folder_from("STREAMTRACK_DATA", "the folder that holds CTMC-v1") / "CTMC-v1"
    folders = [folder for folder in sorted(root.iterdir()) if (folder / BOXES).is_file()]
    folders = [folder for folder in folders if folder.name.endswith(DEVELOPMENT) or not options.development]
    with ProcessPoolExecutor(options.jobs) as pool:
        done = pool.map(functools.partial(score, conditions=options.conditions), folders)
        scores = {folder.name: by_condition for folder, by_condition in zip(folders, done, strict=True)}

    development = [name for name in scores if name.endswith(DEVELOPMENT)]
    parts = {"all": list(scores), "development": development, "the rest": sorted(scores.keys() - development)}
    header = ["IDF1", "MOTA", "TRA", "Division F1", "True divisions", "Found"]
    rows = (
        [condition, f"{part} ({len(names)})", *figures(summarise({n: scores[n][condition] for n in names}).overall)]
        for condition in options.conditions
        for part, names in parts.items()
        if names
    )
    print_table("CTMC, as the mean over cell lines", ["Boxes", "Sequences", *header], rows)
    first = options.conditions[0]
    lines = summarise({name: by_condition[first] for name, by_condition in scores.items()}).lines
    rows = ([line, *figures(line_scores)] for line, line_scores in lines.items())
    print_table(f"By cell line: {first}", ["Line", *header], rows)


if __name__ == "__main__":
    main()
