"""How much of the real lineage errors lies in the first items of the review queue."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import HELA, print_table
from streamtrack import track
from streamtrack.evaluation.evaluate import evaluate

LINEAGE_ERRORS = ("missed link", "wrong link", "missed division", "false division")
LENGTHS = (25, 50, 100, 200)


def coverage(movie, run) -> list[object]:
    """An error lies in an item if it is within one frame and one cell diameter of it."""
    position = run.position()
    mistakes = evaluate(position.slices(masks=True), movie.truth, movie.margin_px, score_outlines=False).mistakes
    errors = np.array([(m.frame, m.y_px, m.x_px) for m in mistakes if m.kind in LINEAGE_ERRORS])
    items = run.corrections().queue(max(LENGTHS))[["frame", "y_px", "x_px"]].to_numpy()
    apart = np.abs(items[:, None] - errors)
    holds = (apart[..., 0] <= 1) & (np.hypot(apart[..., 1], apart[..., 2]) <= run.frames()["diameter_px"].median())
    shares = (f"{holds[:length].any(axis=0).mean():.0%}" for length in LENGTHS)
    return [len(errors), *shares, f"{holds[:50].any(axis=1).mean():.0%}"]


def rows():
    """Yield a row for each HeLa sequence, tracked from its images and from its silver masks."""
    for movie in HELA:
        for name, labels in (("images", None), ("silver masks", movie.truth.silver[0].parent)):
            with tempfile.TemporaryDirectory() as folder:
                yield f"{movie}, {name}", *coverage(movie, track(movie.images, Path(folder, "run"), labels=labels))


if __name__ == "__main__":
    header = ["Input", "Lineage errors", *(f"In the first {n}" for n in LENGTHS), "Of the first 50, on an error"]
    print_table("The review queue", header, rows())
