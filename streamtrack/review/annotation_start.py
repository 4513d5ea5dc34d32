"""Begins a folder of annotations with the result of a run."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from streamtrack.ellipses import axes_from_covariance
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections.journal import History
from streamtrack.runs.position import Position
from streamtrack.truth.keyframes import Drawn, Key, Tracks

MOST_ROWS = 300_000
"""The most rows of a run that an annotation may begin with. Each edit writes them all anew."""


def tracks_of_run(position: Position, frames: int | None) -> Tracks:
    """The committed rows of a position's first `frames`, or of all, each as the key frame of an ellipse."""
    stop = min(position.metadata().frontier + 1, frames or 2**31)
    counts = np.cumsum([count for frame, count in position.cell_counts() if frame < stop])
    if len(counts) and counts[-1] > MOST_ROWS:
        raise StreamtrackError(
            f"The run has {counts[-1]:,} cells in all, and annotate can begin with {MOST_ROWS:,}. Take its first "
            f"frames with --frames {counts.searchsorted(MOST_ROWS)}, or correct the run itself with streamtrack review."
        )
    rows = position.rows(0, stop)
    shapes = np.column_stack([rows.centre_px[:, -2:], *axes_from_covariance(rows.covariance_px2)]).round(3)
    keys_by_track = defaultdict(list)
    for track_id, frame, shape in zip(rows.track_id.tolist(), rows.frame.tolist(), shapes.tolist(), strict=True):
        keys_by_track[track_id].append(Key(frame, *shape))
    parents = dict(zip(rows.track_id.tolist(), rows.parent_id.tolist(), strict=True))
    return {
        track_id: Drawn("ellipse", tuple(keys), parents[track_id], ended=keys[-1].frame < stop - 1, entered=True)
        for track_id, keys in keys_by_track.items()
    }


def require_same_start(path: Path, history: History[Drawn], position: Position, frames: int | None) -> None:
    """Refuse to go on with a folder that would not hold what the command asks for."""
    if not history.header["from_run"]:
        raise StreamtrackError(
            f"{path} was not begun with a run, so the run's cells cannot be added. Choose a new folder with -o, "
            f"or go on with: streamtrack annotate {path}"
        )
    if not frames:
        return
    frames_taken = 1 + max((track.last for track in history.entries[0].tracks.values() if track), default=-1)
    further_rows = position.rows(frames_taken, min(frames, position.metadata().frontier + 1))
    if frames < frames_taken or len(further_rows):
        raise StreamtrackError(
            f"{path} was begun with the run's first {frames_taken} frames, which --frames {frames} cannot change. "
            "Leave out --frames to go on with it, or choose a new folder with -o."
        )
