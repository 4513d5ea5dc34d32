"""Links points with another tracker, in that tracker's own environment: peer_process.py PEER IN.npz OUT.npz

In: frame, centre and area of every detection, in frame order. Out: the linked pairs of detections, and the CPU
seconds of linking alone. Both peers may reach 1.5 diameters, bridge two missed frames and split tracks.
"""

import itertools
import sys
import time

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
    radii = torch.from_numpy(np.sqrt(area / np.pi).astype("f4")).repeat(2, 1).T
    frames = [PointDetections(torch.from_numpy(centre[span]), radius=radii[span], shape=shape) for span in spans]
    gaps = [np.median(KDTree(c).query(c, [2])[0]) for c in map(centre.__getitem__, spans) if len(c) > 1]
    radius = float(np.sqrt(area.mean() / np.pi))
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


def laptrack(frame, centre, area, shape, reach):
    import pandas as pd
    from laptrack import LapTrack

    limits = dict.fromkeys(("cutoff", "splitting_cutoff", "gap_closing_cutoff"), reach**2)
    tracker = LapTrack(gap_closing_max_frame_count=3, **limits)
    points = pd.DataFrame({"frame": frame, "y": centre[:, 0], "x": centre[:, 1], "number": range(len(frame))})
    (linked, splits, _), seconds = timed(
        lambda: tracker.predict_dataframe(points, ["y", "x"], only_coordinate_cols=False)
    )
    members = {track: sorted(own) for track, own in linked.groupby("track_id")["number"]}
    return members, [(split.parent_track_id, split.child_track_id) for split in splits.itertuples()], seconds


def timed(work):
    began = time.process_time()
    return work(), time.process_time() - began


if __name__ == "__main__":
    given = np.load(sys.argv[2])
    frame, area = given["frame"], given["area"]
    reach = 1.5 * np.sqrt(4 / np.pi * np.median(area))
    link = {"ByoTrack": byotrack, "laptrack": laptrack}[sys.argv[1]]
    members, families, seconds = link(frame, given["centre"], area, tuple(given["shape"].tolist()), reach)
    pairs = [pair for own in members.values() for pair in itertools.pairwise(own)]
    pairs += [
        (members[mother][-1], members[child][0]) for mother, child in families if members[mother] and members[child]
    ]
    np.savez(sys.argv[3], pairs=np.array([p for p in pairs if frame[p[0]] < frame[p[1]]]), seconds=seconds)
