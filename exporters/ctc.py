"""The Cell Tracking Challenge's result format: a label image per frame, and res_track.txt."""

import itertools
from pathlib import Path

import numpy as np
import tifffile

from streamtrack.errors import StreamtrackError
from streamtrack.runs.export import each_position
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run
from streamtrack.runs.stretches import Stretches

MAX_LABEL = 65_535


def write(run: Run, path: Path, margin_px: int) -> None:
    for position, folder in each_position(run, path):
        _write(position, folder, margin_px)


def _write(run: Position, path: Path, margin_px: int) -> None:
    pieces = run.slices(margin_px, masks=True)
    # Taking the first fixes how far a live run is read, so no later id can exceed the highest one asked for now.
    first, frames = list(itertools.islice(pieces, 1)), run.metadata().frame_count
    stretches, digits = Stretches(run.highest_id()), max(3, len(str(frames - 1)))
    path.mkdir()
    for piece in itertools.chain(first, pieces):
        labels = stretches.label(piece.frame, piece.rows)
        if stretches.highest > MAX_LABEL:
            raise StreamtrackError(f"The challenge's format holds ids up to {MAX_LABEL:,}; this run has more. Use csv.")
        file, image = path / f"mask{piece.frame:0{digits}d}.tif", piece.paint(labels.astype(np.uint16))
        tifffile.imwrite(file, image, photometric="minisblack", compression="zlib", compressionargs={"level": 1})
    np.savetxt(path / "res_track.txt", stretches.table(), "%d")
