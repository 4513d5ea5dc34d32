"""The Cell Tracking Challenge's result format: a label image per frame, and res_track.txt."""

from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import tifffile

from streamtrack.errors import StreamtrackError
from streamtrack.runs.reader import Run

MAX_LABEL = 65_535


@dataclass
class _Stretch:
    """A line of res_track.txt. A label must be in every frame of its span."""

    label: int
    first: int
    last: int
    parent: int


def write(run: Run, path: Path, margin_px: int) -> None:
    """Labels are track ids. A track that returns from the margin goes on under a new label, as its own child."""
    facts = run.facts()
    ids = [int(piece.rows.track_id.max(initial=0)) for piece in run.slices()]
    spare, digits = max(ids, default=0), max(3, len(str(len(ids) - 1)))
    stretches: list[_Stretch] = []
    current: dict[int, _Stretch] = {}
    path.mkdir()
    for piece, _ in zip(run.slices(margin_px, masks=True), ids, strict=False):  # a live run may have grown since
        tracks = piece.rows.track_id.tolist()
        for track, parent in zip(tracks, piece.rows.parent_id.tolist(), strict=True):
            if track not in current or current[track].last < piece.frame - 1:
                before = current.get(track) or current.get(parent)
                label = (spare := spare + 1) if track in current else track
                current[track] = _Stretch(label, piece.frame, piece.frame, before.label if before else 0)
                stretches.append(current[track])
            current[track].last = piece.frame
        if spare > MAX_LABEL:
            raise StreamtrackError(f"The challenge's format holds ids up to {MAX_LABEL:,}; this run has more. Use csv.")
        image = piece.paint(np.array([current[track].label for track in tracks], np.uint16), tuple(facts["shape"]))
        file = path / f"mask{piece.frame:0{digits}d}.tif"
        tifffile.imwrite(file, image, photometric="minisblack", compression="zlib", compressionargs={"level": 1})
    lines = (" ".join(map(str, line)) + "\n" for line in sorted(map(astuple, stretches)))
    (path / "res_track.txt").write_text("".join(lines), newline="\n")
