"""Runs another tracker on our detections, and turns its links into rows that can be scored like ours."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import as_slices, folder_from
from streamtrack import Detections
from streamtrack.runs.slices import FrameSlice
from streamtrack.updates import Rows

PEERS = ("ByoTrack", "laptrack")


def link(
    peer: str, frames: Sequence[Detections], repeats: int = 1, reach_diameters: float = 1.5
) -> tuple[np.ndarray, float]:
    """Pairs of detections, numbered through the movie, and the CPU seconds of the quickest linking."""
    python = folder_from("STREAMTRACK_PEER_PYTHON", "a Python that has btrack, byotrack and laptrack")
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
    with tempfile.TemporaryDirectory() as scratch:
        given, result = Path(scratch, "in.npz"), Path(scratch, "out.npz")
        centre, area = (np.concatenate([getattr(f, name) for f in frames]) for name in ("centre_px", "area_px"))
        arrays = {"frame": _frame_numbers(frames), "centre": centre, "area": area, "reach": reach_diameters}
        arrays["shape"] = frames[0].shape or np.ceil(centre.max(axis=0)).astype(int) + 1
        if "overlap" in peer:
            arrays["labels"] = [f.masks.paint(np.arange(1, len(f) + 1, dtype=np.uint16), f.shape) for f in frames]
        np.savez(given, **arrays)
        command = [python, "-P", "-W", "ignore", Path(__file__).with_name("peer_process.py"), peer, given, result]
        subprocess.run([*command, str(repeats)], check=True, env=os.environ | one_thread)
        with np.load(result) as arrays:
            return arrays["pairs"], float(arrays["seconds"])


def as_result(frames: Sequence[Detections], pairs: np.ndarray, tidy: bool) -> list[FrameSlice]:
    """Gaps get estimated rows, as ours do. If `tidy`, lone detections are dropped too, which is our help."""
    frame, slices = _frame_numbers(frames), as_slices(frames)
    centre, covariance = (
        np.concatenate([getattr(f, name) for f in frames]) for name in ("centre_px", "covariance_px2")
    )
    before, children = dict(pairs[:, ::-1].tolist()), np.bincount(pairs[:, 0], minlength=len(frame))
    track, parent, rows = {}, {}, []
    for node, t in enumerate(frame.tolist()):
        earlier = before.get(node)
        if tidy and earlier is None and not children[node] and 0 < t < frame[-1]:
            continue
        if earlier is not None and children[earlier] == 1:
            track[node] = track[earlier]
            for between in range(frame[earlier] + 1, t):
                share = (between - frame[earlier]) / (t - frame[earlier])
                rows.append(
                    (between, track[node], centre[earlier] + share * (centre[node] - centre[earlier]), earlier, -1)
                )
        else:
            track[node] = len(parent) + 1
            parent[track[node]] = 0 if earlier is None else track[earlier]
        rows.append((t, track[node], centre[node], node, node - frame.searchsorted(t)))
    t, ids, places, like, own = map(np.array, zip(*rows, strict=True))
    detections, parents = np.column_stack([own, np.full(len(own), -1)]), np.array([parent[k] for k in ids])
    table = Rows(t, ids, parents, places, covariance[like], detections, own < 0, np.ones(len(own)))
    return [replace(piece, rows=table[table.frame == piece.frame]) for piece in slices]


def _frame_numbers(frames: Sequence[Detections]) -> np.ndarray:
    return np.arange(len(frames)).repeat([len(found) for found in frames])
