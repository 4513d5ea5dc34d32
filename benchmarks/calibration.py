"""Is a confidence of 0.9 right nine times in ten? python -m benchmarks.calibration PLOT.png

On simulated movies that the weights were not fitted on (the plot), and on HeLa (the table only).
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import HELA, as_slices, print_table
from streamtrack import Settings
from streamtrack.detection.loading import load_network
from streamtrack.evaluation.tuning import relink
from streamtrack.training.links.known_movie import KnownMovie, members_by_overlap
from streamtrack.training.links.simulated import detected_nuclei, random_movie

EDGES = np.array([0, 0.5, 0.6, 0.7, 0.8, 0.87, 0.93, 0.98, 1])
UNSEEN_SEEDS = range(100_000, 100_100)


def decisions(movie: KnownMovie):
    """(kind, confidence, right) for each committed link and division that was in doubt, between annotated cells."""
    latest, sisters = {}, {}
    for piece, members in zip(relink(as_slices(movie.frames), Settings())[0], movie.members, strict=True):
        rows = piece.rows[~piece.rows.estimated]
        for track, parent, own, confidence in zip(
            rows.track_id, rows.parent_id, rows.detections[:, 0], rows.confidence, strict=True
        ):
            true = set(members[members[:, 0] == own, 1].tolist())
            if track in latest and confidence < 1 and (true or latest[track]):
                yield "links", confidence, bool(true & latest[track])
            elif track not in latest and parent in latest and latest[parent]:
                born = bool({movie.parents.get(k) for k in true} & latest[parent])
                if parent in sisters:
                    yield "divisions", confidence, born and sisters[parent][0] and not true & sisters[parent][1]
                sisters[parent] = born, true
            latest[track] = true


def reliability(movies):
    """For each kind and bin: the mean confidence, the share that was right, and the count."""
    kinds, confidence, right = map(np.array, zip(*(one for movie in movies for one in decisions(movie)), strict=True))
    bins = np.minimum(np.digitize(confidence, EDGES), len(EDGES) - 1) - 1
    groups = {kind: [(kinds == kind) & (bins == k) for k in range(len(EDGES) - 1)] for kind in ("links", "divisions")}
    return {
        kind: [(confidence[g].mean(), right[g].mean(), g.sum()) if g.any() else None for g in own]
        for kind, own in groups.items()
    }


def real_movie(movie) -> KnownMovie:
    frames = movie.masks(degraded=True)
    members = [members_by_overlap(found, movie.truth.markers[t].pixels()) for t, found in enumerate(frames)]
    return KnownMovie(frames, members, movie.truth.mothers())


if __name__ == "__main__":
    model = load_network("nuclei")
    simulated = reliability(detected_nuclei(s, model) if s % 8 == 3 else random_movie(s) for s in UNSEEN_SEEDS)
    columns = [*simulated.values(), *reliability(map(real_movie, HELA)).values()]
    print_table(
        "Share right (number of decisions)",
        ["Confidence", "Simulated links", "Simulated divisions", "Degraded HeLa links", "Degraded HeLa divisions"],
        (
            [f"{EDGES[k]:.2f} to {EDGES[k + 1]:.2f}", *(f"{b[1]:.2f} ({b[2]:,})" if b else "-" for b in row)]
            for k, row in enumerate(zip(*columns, strict=True))
        ),
    )
    figure = Figure(figsize=(4.2, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for kind, points in simulated.items():
        axes.plot(*zip(*(point[:2] for point in points if point), strict=True), "o-", label=kind)
    axes.set(
        xlabel="confidence", ylabel="share right", xlim=(0.2, 1.01), ylim=(0.2, 1.01), title="Unseen simulated movies"
    )
    axes.legend(frameon=False)
    figure.savefig(sys.argv[1], dpi=110, metadata={"Software": None})
