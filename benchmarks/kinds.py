"""Every kind of cell: true detections are linked again, beside the peers. python -m benchmarks.kinds FOLDER

FOLDER holds the open sets that docs/accuracy.md names. Add --no-peers to leave the peers out.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.common import folder_from, print_table
from streamtrack import Detections
from streamtrack.linking.learned.scorer import Scorer
from streamtrack.linking.weights import shipped_weights
from streamtrack.simulation.rods import Rods
from streamtrack.simulation.scene import FLAWLESS
from streamtrack.simulation.score import Claims, Tally
from streamtrack.sources.folder.numbering import files_by_number
from streamtrack.sources.movies.tiff import read_tiff, tiff_files
from streamtrack.training.links.known_movie import KnownMovie
from streamtrack.training.links.score import link_movie, score_movie, true_claims
from streamtrack.training.links.simulated import simulate
from streamtrack.truth.lineage import read_tracks

REACHES = (0.75, 1.5, 3)
"""Search radii, in diameters. Each peer gets the one that scores best on each movie."""
PEERS = ("ByoTrack", "laptrack", "laptrack, overlap")
POINT_DIAMETER_PX = 20


def with_lineage(frames: list[Detections], track_ids: list[np.ndarray], lineage: Path) -> KnownMovie:
    """A movie whose detections have these true track ids, and whose mothers the file `lineage` gives."""
    members = [np.column_stack([np.arange(len(ids)), ids]) for ids in track_ids]
    return KnownMovie(frames, members, dict(read_tracks(lineage)[:, [0, 3]].tolist()))


def from_labels(folder: Path, every: int = 1, lineage: Path | None = None) -> KnownMovie:
    """Read a folder of label images. The labels are the true ids, which the linker does not look at."""
    files = list(files_by_number(tiff_files(folder)).values())
    frames = [Detections.from_labels(read_tiff(file)) for file in files[::every]]
    return with_lineage(frames, [found.label for found in frames], (lineage or folder) / "man_track.txt")


def from_silver(sequence: Path, every: int = 1) -> KnownMovie:
    """Read a challenge sequence's silver masks. Only one frame in `every` is taken."""
    return from_labels(Path(f"{sequence}_ST/SEG"), every, Path(f"{sequence}_GT/TRA"))


def from_points(folder: Path, every: int = 1) -> KnownMovie:
    """Read a folder with points.csv and man_track.txt. Only one frame in `every` is taken."""
    points = pd.read_csv(folder / "points.csv").drop_duplicates(["frame", "track"])
    points = points[(points.frame - points.frame.min()) % every == 0]
    frames = []
    track_ids = []
    for _, rows in points.groupby("frame"):
        centre_px = rows[[axis for axis in "zyx" if axis in rows]].to_numpy(float)
        if "diameter" in rows:
            ndim = centre_px.shape[1]
            variance = rows.diameter.to_numpy(float) ** 2 / (4 * (ndim + 2))
            frames.append(Detections.from_ellipses(centre_px, variance[:, None, None] * np.eye(ndim)))
        else:
            frames.append(Detections.from_points(centre_px, POINT_DIAMETER_PX))
        track_ids.append(rows.track.to_numpy())
    return with_lineage(frames, track_ids, folder / "man_track.txt")


def sets(open_data: Path):
    """Each row's name and its movies."""
    challenge = folder_from("STREAMTRACK_DATA", "the folder of the challenge's data sets")
    worms = sorted(file.parent for file in open_data.glob("worm-embryos/*/points.csv"))
    yield "E. coli colony", [from_labels(open_data / "ecoli-colony")]
    yield "Epidermis", [from_labels(challenge / "epidermis")]
    yield "Worm embryos, mean of 6", [from_points(worm) for worm in worms]
    yield "The same, every third frame", [from_points(worm, 3) for worm in worms]
    yield "PSC-01", [from_silver(challenge / "PhC-C2DL-PSC/01")]
    yield "HeLa-01, every third frame", [from_silver(challenge / "Fluo-N2DL-HeLa/01", 3)]
    yield "cell-migration, every second frame", [from_labels(open_data / "cell-migration/labels", 2)]
    yield "c2c12, every fifth frame", [from_points(open_data / "c2c12", 5)]
    rods = Rods(seed=900_001, channels=8, cycle_frames=8, field=30)
    yield "Simulated mother machine, 8 frames a cycle", [simulate(rods, FLAWLESS, frames=40, masks=True)]


def ours(movie: KnownMovie) -> list[float]:
    """Link F1, division F1, CPU ms a frame, and the shares that were altered and never proposed."""
    score = score_movie(movie)
    began = time.process_time()
    link_movie(movie, Scorer(shipped_weights()))
    ms = (time.process_time() - began) * 1000 / len(movie.frames)
    return [score.links.f1, score.divisions.f1, ms, score.altered_share, score.unproposed_share]


def theirs(peer: str, movie: KnownMovie) -> list[float]:
    """Link F1, division F1 and CPU ms a frame."""
    true = true_claims(movie)
    results = []
    reaches = REACHES[:1] if "overlap" in peer else REACHES
    for pairs, seconds in peers.link_with_each(peer, movie.frames, reaches):
        claimed = Claims.of(pairs.tolist())
        tallies = Tally.of(claimed.links, true.links), Tally.of(claimed.divisions, true.divisions)
        results.append([tallies[0].f1, tallies[1].f1, seconds * 1000 / len(movie.frames)])
    return max(results, key=lambda result: result[0] + result[1])


def row(name: str, movies: list[KnownMovie], with_peers: bool) -> list[str]:
    """The row of the table for one set: the mean scores of streamtrack and of each peer."""

    def cell(link_f1: float, division_f1: float, ms: float) -> str:
        return f"{link_f1:.4f} / {division_f1:.2f} / {ms:.3g}"

    *scores, altered, unproposed = np.mean([ours(movie) for movie in movies], axis=0)
    cells = [name, cell(*scores)]
    for peer in PEERS if with_peers else ():
        can_run = "overlap" not in peer or movies[0].frames[0].masks is not None
        cells.append(cell(*np.mean([theirs(peer, movie) for movie in movies], axis=0)) if can_run else "-")
    return [*cells, f"{altered:.2%}", f"{unproposed:.2%}"]


if __name__ == "__main__":
    with_peers = "--no-peers" not in sys.argv
    header = ["Cells", "streamtrack", *(PEERS if with_peers else ()), "Altered", "Never proposed"]
    rows = (row(name, movies, with_peers) for name, movies in sets(Path(sys.argv[1])))
    print_table("Link F1 / division F1 / CPU ms a frame", header, rows)
