"""Links points with another tracker, in that tracker's own environment: peer_process.py PEER IN.npz OUT.npz REPEATS

IN holds the frame, centre and area of every detection, in frame order. For each search distance in it, OUT gets the
linked pairs of detections, and the CPU seconds of linking alone, from detections in the peer's own form to its tracks.
Every peer may reach a given number of diameters, bridge missed frames and split tracks.
"""

import itertools
import logging
import sys
import time
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Movie:
    """The detections to link. Each is known by its place in the first three arrays."""

    frame: np.ndarray
    centre_px: np.ndarray
    area_px: np.ndarray
    shape: tuple[int, ...]
    reach_px: float
    """The longest step that a link may make."""
    labels: np.ndarray | None
    """The masks, with each frame's detections numbered from 1. Only linking by overlap gets them."""


@dataclass(frozen=True)
class Lineage:
    """What a peer made of a movie."""

    tracks: dict[int, list[int]]
    """The detections of each track, in order."""
    parents_and_children: list[tuple[int, int]]
    cpu_seconds: float


def byotrack(movie):
    """Link with ByoTrack's online Kalman linker, with the settings of its Cell Linking Benchmark entry."""
    import torch
    from byotrack import PointDetections
    from byotrack.implementation.linker.frame_by_frame.kalman_linker import KalmanLinker, KalmanLinkerParameters
    from scipy.spatial import KDTree

    torch.set_num_threads(1)
    ndim = len(movie.shape)
    frame_starts = movie.frame.searchsorted(np.arange(movie.frame[-1] + 2))
    radii_px = torch.from_numpy(radius_of(movie.area_px, ndim).astype("f4")).repeat(ndim, 1).T
    frames = []
    spacings_px = []
    for start, stop in itertools.pairwise(frame_starts):
        centres_px = movie.centre_px[start:stop]
        frames.append(PointDetections(torch.from_numpy(centres_px), radius=radii_px[start:stop], shape=movie.shape))
        if len(centres_px) > 1:
            neighbour_distances_px, _ = KDTree(centres_px).query(centres_px, [2])
            spacings_px.append(np.median(neighbour_distances_px))
    mean_radius_px = float(radius_of(movie.area_px.mean(), ndim))
    parameters = KalmanLinkerParameters(
        association_threshold=float(max(movie.reach_px, np.mean(spacings_px))),
        association_method="sparse_opt_smooth",
        cost="euclidean",
        detection_std=mean_radius_px / 2,
        process_std=3 * mean_radius_px,
        kalman_order=0,
        n_gap=2,
        n_valid=1,
        split_factor=1.0,
        track_building="detection",
    )

    def link(frames_to_link):
        linker = KalmanLinker(parameters)
        for detections in frames_to_link:
            linker.update(None, detections)
        return linker.collect()

    link(frames[:3])  # so that numba compiles before the timing
    peer_tracks, seconds = timed(lambda: link(frames))
    tracks = {}
    for track in peer_tracks:
        indices = enumerate(track.detection_ids.tolist(), track.start)
        tracks[track.identifier] = [frame_starts[frame] + index for frame, index in indices if index >= 0]
    families = [(track.parent_id, track.identifier) for track in peer_tracks if track.parent_id >= 0]
    return Lineage(tracks, families, seconds)


BTRACK_MOTION_MODEL = {
    "measurements": 3,
    "states": 6,
    "accuracy": 7.5,
    "prob_not_assign": 0.1,
    "max_lost": 5,
    "A": np.eye(6) + np.eye(6, k=3),
    "H": np.eye(3, 6),
    "G": 15 * np.array([[0.5, 0.5, 0.5, 1, 1, 1]]),
    "R": 5 * np.eye(3),
    "P": np.diag([15.0, 15.0, 15.0, 150.0, 150.0, 150.0]),
}
BTRACK_HYPOTHESIS_MODEL = {
    "hypotheses": ["P_FP", "P_init", "P_term", "P_link", "P_branch", "P_dead"],
    "relax": True,
    "lambda_time": 5,
    "lambda_dist": 3,
    "lambda_link": 10,
    "lambda_branch": 50,
    "eta": 1e-10,
    "theta_dist": 20,
    "theta_time": 5,
    "dist_thresh": 40,
    "time_thresh": 2,
    "apop_thresh": 5,
    "segmentation_miss_rate": 0.1,
    "apoptosis_rate": 0.001,
}


def btrack(movie):
    """Link with btrack's standard cell configuration, and the approximate update that it advises for many cells."""
    import btrack as bt

    logging.disable(logging.WARNING)
    y, x = movie.centre_px[:, :2].T
    objects = bt.io.objects_from_dict({"t": movie.frame, "x": x, "y": y, "z": np.zeros(len(x))})
    cells_per_frame = len(movie.frame) / (movie.frame[-1] + 1)
    with bt.BayesianTracker(verbose=False) as tracker:
        tracker.configure(
            {"motion_model": dict(BTRACK_MOTION_MODEL), "hypothesis_model": dict(BTRACK_HYPOTHESIS_MODEL)}
        )
        tracker.max_search_radius = movie.reach_px
        tracker.volume = ((0, movie.shape[1]), (0, movie.shape[0]))
        if cells_per_frame >= 500:
            tracker.update_method = bt.constants.BayesianUpdates.APPROXIMATE

        def link():
            tracker.append(objects)
            tracker.track()
            tracker.optimise(options={"msg_lev": "GLP_MSG_OFF"})

        _, seconds = timed(link)
        peer_tracks = tracker.tracks
        tracks = {}
        for track, numbers in zip(peer_tracks, tracker.refs, strict=True):
            tracks[track.ID] = [number for number in numbers if number >= 0]
    families = [(track.parent, track.ID) for track in peer_tracks if track.parent not in (0, None, track.ID)]
    return Lineage(tracks, families, seconds)


def laptrack(movie):
    """Link with laptrack, by the distance between centres."""
    import pandas as pd
    from laptrack import LapTrack

    cutoff = movie.reach_px**2
    tracker = LapTrack(gap_closing_max_frame_count=3, cutoff=cutoff, splitting_cutoff=cutoff, gap_closing_cutoff=cutoff)
    axes = list("zyx"[-len(movie.shape) :])
    points = pd.DataFrame(movie.centre_px, columns=axes).assign(frame=movie.frame, number=range(len(movie.frame)))
    (linked, splits, _), seconds = timed(lambda: tracker.predict_dataframe(points, axes, only_coordinate_cols=False))
    return laptrack_lineage(linked, splits, seconds)


def laptrack_overlap(movie):
    """Link with laptrack, where a link costs the share of a mask that the other one does not cover."""
    from laptrack import OverLapTrack

    costs = dict.fromkeys(("metric_coefs", "gap_closing_metric_coefs", "splitting_metric_coefs"), (1, 0, 0, 0, -1))
    cutoffs = dict.fromkeys(("cutoff", "splitting_cutoff", "gap_closing_cutoff"), 0.9)
    tracker = OverLapTrack(gap_closing_max_frame_count=2, **costs, **cutoffs)
    (linked, splits, _), seconds = timed(lambda: tracker.predict_overlap_dataframe(movie.labels))
    linked["number"] = [movie.frame.searchsorted(frame) + label - 1 for frame, label in linked.index]
    return laptrack_lineage(linked, splits, seconds)


def laptrack_lineage(linked, splits, seconds):
    """Read laptrack's tables of linked points and of splits."""
    tracks = {track: sorted(numbers) for track, numbers in linked.groupby("track_id")["number"]}
    families = [(split.parent_track_id, split.child_track_id) for split in splits.itertuples()]
    return Lineage(tracks, families, seconds)


PEERS = {"ByoTrack": byotrack, "btrack": btrack, "laptrack": laptrack, "laptrack, overlap": laptrack_overlap}


def radius_of(area, ndim):
    """The radius of a disc with this area, or of a ball with this volume."""
    return np.sqrt(area / np.pi) if ndim == 2 else np.cbrt(area * 0.75 / np.pi)


def timed(work):
    """Call a function, and return its result and the CPU seconds that it took."""
    began_s = time.process_time()
    result = work()
    return result, time.process_time() - began_s


def read_movies(file):
    """Yield the detections that peers.py has saved, once with each search distance."""
    arrays = np.load(file)
    shape = tuple(arrays["shape"].tolist())
    diameter_px = 2 * radius_of(np.median(arrays["area"]), len(shape))
    for reach in arrays["reaches"].tolist():
        yield Movie(arrays["frame"], arrays["centre"], arrays["area"], shape, reach * diameter_px, arrays.get("labels"))


def links_of(lineage, movie):
    """The pairs of detections that a lineage joins, within tracks and across divisions. Each goes forward in time."""
    pairs = []
    for detections in lineage.tracks.values():
        pairs += itertools.pairwise(detections)
    for parent, child in lineage.parents_and_children:
        if lineage.tracks[parent] and lineage.tracks[child]:
            pairs.append((lineage.tracks[parent][-1], lineage.tracks[child][0]))
    return np.array([(earlier, later) for earlier, later in pairs if movie.frame[earlier] < movie.frame[later]])


def main(peer, input_file, output_file, repeats):
    """Link each movie several times, and save the links and the time of the quickest."""
    links = []
    seconds = []
    for movie in read_movies(input_file):
        lineages = (PEERS[peer](movie) for _ in range(int(repeats)))
        quickest = min(lineages, key=lambda lineage: lineage.cpu_seconds)
        links.append(links_of(quickest, movie))
        seconds.append(quickest.cpu_seconds)
    np.savez(output_file, *links, seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
