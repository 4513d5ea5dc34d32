"""Our versions of Kirsten and Jung's tables 2, 4 and 5: each sequence tracked by a model trained on the other.

    python -m benchmarks.paper MODELS [MINUTES]

Models are kept in the folder MODELS, and those that are missing are trained, on one thread.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.common import GOWT1, HELA, U373, as_slices, cells, print_table
from streamtrack import Settings
from streamtrack.detection.loading import load_model
from streamtrack.evaluation.tuning import relink
from streamtrack.linking.weights import weights_of

PRECISIONS = {"GOWT1": (0.8993, 0.8644), "U373": (0.7673, 0.6867), "HeLa": (0.7930, 0.7899)}
"""The detector's precision on the sequences 01 and 02, from the paper's table 1."""


def trained_on(movie, folder: Path, minutes: str) -> Path:
    """The model that was trained on this movie. It is trained now if `folder` lacks it."""
    model = folder / f"{movie}.onnx"
    if not model.exists():
        command = [sys.executable, "-m", "streamtrack", "train", movie.images, "-o", model, "--minutes", minutes]
        subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return model


def measure(movie, model: Path, precision: float) -> dict[str, dict]:
    """Track a movie with each method, and return the scores and costs of each."""
    paper = {"frames_per_hour": movie.frames_per_hour, "precision": precision}
    published = Settings(method="paper", masks="ellipse", max_gap_frames=2, paper=paper)
    variants = {
        "learned": Settings(),
        "paper": published,
        "bise": published.changed({"method": "bise"}),
        "watershed": published.changed({"masks": "watershed"}),
    }
    weights = weights_of(load_model(model).file.link_weights)
    results = {}
    frames = []
    for name, settings in variants.items():
        if name != "bise":  # it links the same detections as "paper" before it
            frames = movie.detect(model, settings)
        began = time.process_time()
        slices, updates = relink(as_slices(frames), settings, weights)
        cost = {"seconds": time.process_time() - began, "hypotheses": np.mean([u.hypotheses for u in updates])}
        results[name] = movie.score_linked(slices, shapes=name in ("learned", "paper")) | cost
    return results


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    minutes = sys.argv[2] if len(sys.argv) > 2 else "6"
    folder.mkdir(parents=True, exist_ok=True)
    found = {
        movie: measure(movie, trained_on(other, folder, minutes), PRECISIONS[movie.name][k])
        for pair in (HELA, GOWT1, U373)
        for k, (movie, other) in enumerate((pair, pair[::-1]))
    }
    ours = ("TRA", "DET", "SEG", "division_F1", "whole_cycles")
    print_table(
        "Trained on the other sequence (the paper's table 2)",
        ["Movie", *ours, "paper: TRA", "paper: SEG", "EBB SEG", "with watershed: TRA"],
        (
            [m, *cells(r["learned"], *ours), *cells(r["paper"], "TRA", "SEG", "EBB_SEG"), *cells(r["watershed"], "TRA")]
            for m, r in found.items()
        ),
    )
    standard = ("IDF1", "IDP", "IDR", "MOTA", "R50", "P50", "AP50")
    print_table(
        "Identity and detection (the paper's table 4)",
        ["Movie", *standard],
        ([m, *cells(r["learned"], *standard)] for m, r in found.items()),
    )
    print_table(
        "Linking methods (the paper's table 5): TRA / division F1 / hypotheses in a window / CPU seconds",
        ["Movie", "bise", "paper", "learned"],
        (
            [m]
            + [
                " / ".join([*cells(r[k], "TRA", "division_F1"), f"{r[k]['hypotheses']:.0f}", f"{r[k]['seconds']:.2f}"])
                for k in ("bise", "paper", "learned")
            ]
            for m, r in found.items()
        ),
    )
