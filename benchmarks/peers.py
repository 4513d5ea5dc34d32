"""Runs another tracker on our detections, and turns its links into rows that can be scored like ours.

Detections are numbered through the whole movie, frame after frame. A link is a pair of such numbers.
"""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import as_slices, folder_from
from streamtrack import Detections
from streamtrack.runs.slices import FrameSlice
from streamtrack.updates import Rows

PEERS = ("ByoTrack", "laptrack")
PEER_PROGRAM = Path(__file__).with_name("peer_process.py")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
NO_DETECTION = -1
USUAL_REACH_DIAMETERS = 1.5


class _Row(NamedTuple):
    """One cell in one frame of a peer's result."""

    frame: int
    track_id: int
    centre_px: np.ndarray
    shape_from: int
    """The number of the detection whose ellipse it has."""
    detection: int
    """Its place among the detections of its frame, or NO_DETECTION in a gap."""


def link(peer: str, frames: Sequence[Detections], repeats: int = 1) -> tuple[np.ndarray, float]:
    """Link the detections with a peer. Returns its links, and the CPU seconds of the quickest of the repeats."""
    return link_with_each(peer, frames, [USUAL_REACH_DIAMETERS], repeats)[0]


def link_with_each(
    peer: str, frames: Sequence[Detections], reaches_diameters: Sequence[float], repeats: int = 1
) -> list[tuple[np.ndarray, float]]:
    """Link once for each search distance. One launch serves them all, since a peer may take long to start."""
    python = folder_from("STREAMTRACK_PEER_PYTHON", "a Python that has btrack, byotrack and laptrack")
    centres_px = np.concatenate([detections.centre_px for detections in frames])
    arrays = {
        "frame": _frame_numbers(frames),
        "centre": centres_px,
        "area": np.concatenate([detections.area_px for detections in frames]),
        "shape": frames[0].shape or np.ceil(centres_px.max(axis=0)).astype(int) + 1,
        "reaches": reaches_diameters,
    }
    if "overlap" in peer:
        arrays["labels"] = [_label_image(detections) for detections in frames]
    with tempfile.TemporaryDirectory() as scratch:
        input_file = Path(scratch, "in.npz")
        output_file = Path(scratch, "out.npz")
        np.savez(input_file, **arrays)
        command = [python, "-P", "-W", "ignore", PEER_PROGRAM, peer, input_file, output_file, str(repeats)]
        subprocess.run(command, check=True, env=os.environ | ONE_THREAD)
        with np.load(output_file) as output:
            return [(output[f"arr_{number}"], float(seconds)) for number, seconds in enumerate(output["seconds"])]


def as_result(frames: Sequence[Detections], pairs: np.ndarray, tidy: bool) -> list[FrameSlice]:
    """Turn a peer's links into tracks. Gaps get estimated rows, as ours do.

    If `tidy` is set, detections without any link are dropped too, which helps the peer's score.
    """
    frame_of = _frame_numbers(frames)
    centres_px = np.concatenate([detections.centre_px for detections in frames])
    predecessor_of = {later: earlier for earlier, later in pairs.tolist()}
    successor_counts = np.bincount(pairs[:, 0], minlength=len(frame_of))
    track_of: dict[int, int] = {}
    parent_of: dict[int, int] = {}
    rows = []
    for number, frame in enumerate(frame_of.tolist()):
        earlier = predecessor_of.get(number)
        is_unlinked = earlier is None and successor_counts[number] == 0
        if tidy and is_unlinked and 0 < frame < frame_of[-1]:
            continue
        if earlier is not None and successor_counts[earlier] == 1:
            track_id = track_of[earlier]
            for gap_frame in range(frame_of[earlier] + 1, frame):
                share = (gap_frame - frame_of[earlier]) / (frame - frame_of[earlier])
                centre_px = centres_px[earlier] + share * (centres_px[number] - centres_px[earlier])
                rows.append(_Row(gap_frame, track_id, centre_px, earlier, NO_DETECTION))
        else:
            track_id = len(parent_of) + 1
            parent_of[track_id] = 0 if earlier is None else track_of[earlier]
        track_of[number] = track_id
        rows.append(_Row(frame, track_id, centres_px[number], number, number - frame_of.searchsorted(frame)))

    table = _as_table(rows, parent_of, frames)
    return [replace(frame_slice, rows=table[table.frame == frame_slice.frame]) for frame_slice in as_slices(frames)]


def _as_table(rows: list[_Row], parent_of: dict[int, int], frames: Sequence[Detections]) -> Rows:
    covariances_px2 = np.concatenate([detections.covariance_px2 for detections in frames])
    return Rows(
        np.array([row.frame for row in rows]),
        np.array([row.track_id for row in rows]),
        np.array([parent_of[row.track_id] for row in rows]),
        np.array([row.centre_px for row in rows]),
        covariances_px2[[row.shape_from for row in rows]],
        np.array([(row.detection, NO_DETECTION) for row in rows]),
        np.array([row.detection == NO_DETECTION for row in rows]),
        np.ones(len(rows)),
    )


def _frame_numbers(frames: Sequence[Detections]) -> np.ndarray:
    """The frame of each detection."""
    return np.arange(len(frames)).repeat([len(detections) for detections in frames])


def _label_image(detections: Detections) -> np.ndarray:
    labels = np.arange(1, len(detections) + 1, dtype=np.uint16)
    return detections.masks.paint(labels, detections.shape)
