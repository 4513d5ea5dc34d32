"""Links points with another tracker, in that tracker's own environment: peer_process.py PEER IN.npz OUT.npz REPEATS

In: frame, centre and area of every detection, in frame order. Out: the linked pairs of detections, and the CPU
seconds of linking alone, from detections in the peer's own form to its tracks.
Every peer may reach a given number of diameters, bridge missed frames and split tracks.
"""

import itertools
import logging
import sys
import time
from functools import partial

import numpy as np


def byotrack(frame, centre, area, shape, reach):
    """Its online Kalman linker, with the settings of its Cell Linking Benchmark entry."""
    import torch
    from byotrack import PointDetections
    from byotrack.implementation.linker.frame_by_frame.kalman_linker import KalmanLinker, KalmanLinkerParameters
    from scipy.spatial import KDTree

    torch.set_num_threads(1)
    offsets = frame.searchsorted(np.arange(frame[-1] + 2))
    spans = [slice(a, b) for a, b in itertools.pairwise(offsets)]
    radii = torch.from_numpy(radii_of(area, len(shape)).astype("f4")).repeat(len(shape), 1).T
    frames = [PointDetections(torch.from_numpy(centre[span]), radius=radii[span], shape=shape) for span in spans]
    gaps = [np.median(KDTree(c).query(c, [2])[0]) for c in map(centre.__getitem__, spans) if len(c) > 1]
    radius = float(radii_of(area.mean(), len(shape)))
    parameters = KalmanLinkerParameters(
        association_threshold=float(max(reach, np.mean(gaps))),
        association_method="sparse_opt_smooth",
        cost="euclidean",
        detection_std=radius / 2,
        process_std=3 * radius,
        kalman_order=0,
        n_gap=2,
        n_valid=1,
        split_factor=1.0,
        track_building="detection",
    )

    def run(some):
        linker = KalmanLinker(parameters)
        for detections in some:
            linker.update(None, detections)
        return linker.collect()

    run(frames[:3])  # numba compiles
    tracks, seconds = timed(lambda: run(frames))
    members = {
        track.identifier: [offsets[track.start + k] + i for k, i in enumerate(track.detection_ids.tolist()) if i >= 0]
        for track in tracks
    }
    return members, [(track.parent_id, track.identifier) for track in tracks if track.parent_id >= 0], seconds


def btrack(frame, centre, area, shape, reach):
    """With the values of its standard cell configuration, and the approximate update that it advises for many cells."""
    import btrack as bt

    logging.disable(logging.WARNING)
    push = np.array([[0.5, 0.5, 0.5, 1, 1, 1]]) * 15
    motion = {"measurements": 3, "states": 6, "accuracy": 7.5, "prob_not_assign": 0.1, "max_lost": 5}
    motion |= {"A": np.eye(6) + np.eye(6, k=3), "H": np.eye(3, 6), "G": push, "R": 5 * np.eye(3)}
    motion |= {"P": np.diag([15.0] * 3 + [150.0] * 3)}
    hypotheses = {"hypotheses": ["P_FP", "P_init", "P_term", "P_link", "P_branch", "P_dead"], "relax": True}
    hypotheses |= {"lambda_time": 5, "lambda_dist": 3, "lambda_link": 10, "lambda_branch": 50, "eta": 1e-10}
    hypotheses |= {"theta_dist": 20, "theta_time": 5, "dist_thresh": 40, "time_thresh": 2, "apop_thresh": 5}
    hypotheses |= {"segmentation_miss_rate": 0.1, "apoptosis_rate": 0.001}
    objects = bt.io.objects_from_dict({"t": frame, "x": centre[:, 1], "y": centre[:, 0], "z": np.zeros(len(frame))})
    with bt.BayesianTracker(verbose=False) as tracker:
        tracker.configure({"motion_model": motion, "hypothesis_model": hypotheses})
        tracker.max_search_radius, tracker.volume = reach, ((0, shape[1]), (0, shape[0]))
        if len(frame) >= 500 * (frame[-1] + 1):
            tracker.update_method = bt.constants.BayesianUpdates.APPROXIMATE
        quiet = {"msg_lev": "GLP_MSG_OFF"}
        _, seconds = timed(lambda: (tracker.append(objects), tracker.track(), tracker.optimise(options=quiet)))
        refs, tracks = tracker.refs, tracker.tracks
    members = {track.ID: [k for k in own if k >= 0] for track, own in zip(tracks, refs, strict=True)}
    return members, [(track.parent, track.ID) for track in tracks if track.parent not in (0, None, track.ID)], seconds


def laptrack(frame, centre, area, shape, reach):
    import pandas as pd
    from laptrack import LapTrack

    limits = dict.fromkeys(("cutoff", "splitting_cutoff", "gap_closing_cutoff"), reach**2)
    tracker = LapTrack(gap_closing_max_frame_count=3, **limits)
    axes = list("zyx"[-len(shape) :])
    points = pd.DataFrame(centre, columns=axes).assign(frame=frame, number=range(len(frame)))
    (linked, splits, _), seconds = timed(lambda: tracker.predict_dataframe(points, axes, only_coordinate_cols=False))
    return *laptrack_lineage(linked, splits), seconds


def laptrack_overlap(frame, centre, area, shape, reach, labels):
    """Its cost is the share of a mask that is not covered. `labels` number each frame's detections from 1."""
    from laptrack import OverLapTrack

    costs = dict.fromkeys(("metric_coefs", "gap_closing_metric_coefs", "splitting_metric_coefs"), (1, 0, 0, 0, -1))
    limits = dict.fromkeys(("cutoff", "splitting_cutoff", "gap_closing_cutoff"), 0.9)
    tracker = OverLapTrack(gap_closing_max_frame_count=2, **costs, **limits)
    (linked, splits, _), seconds = timed(lambda: tracker.predict_overlap_dataframe(labels))
    linked["number"] = [frame.searchsorted(t) + label - 1 for t, label in linked.index]
    return *laptrack_lineage(linked, splits), seconds


def laptrack_lineage(linked, splits):
    members = {track: sorted(numbers) for track, numbers in linked.groupby("track_id")["number"]}
    return members, [(split.parent_track_id, split.child_track_id) for split in splits.itertuples()]


def radii_of(area, ndim):
    return np.sqrt(area / np.pi) if ndim == 2 else np.cbrt(area * 0.75 / np.pi)


def timed(work):
    began = time.process_time()
    return work(), time.process_time() - began


if __name__ == "__main__":
    given = np.load(sys.argv[2])
    frame, area = given["frame"], given["area"]
    reach = float(given["reach"]) * 2 * radii_of(np.median(area), len(given["shape"]))
    link = {
        "ByoTrack": byotrack,
        "btrack": btrack,
        "laptrack": laptrack,
        "laptrack, overlap": partial(laptrack_overlap, labels=given.get("labels")),
    }[sys.argv[1]]
    arguments = frame, given["centre"], area, tuple(given["shape"].tolist()), reach
    members, families, seconds = min((link(*arguments) for _ in range(int(sys.argv[4]))), key=lambda run: run[2])
    pairs = [pair for own in members.values() for pair in itertools.pairwise(own)]
    pairs += [
        (members[mother][-1], members[child][0]) for mother, child in families if members[mother] and members[child]
    ]
    np.savez(sys.argv[3], pairs=np.array([p for p in pairs if frame[p[0]] < frame[p[1]]]), seconds=seconds)
