"""The Cell Tracking Challenge's result format: a label image per frame, and res_track.txt."""

import itertools
from pathlib import Path

import numpy as np
import tifffile

from streamtrack import StreamtrackError
from streamtrack.exporting import CtcLabels, Position, Run, each_position

MAX_LABEL = 65_535


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write a folder for each position."""
    for position, folder in each_position(run, path):
        _write(position, folder, margin_px)


def _write(position: Position, folder: Path, margin_px: int) -> None:
    slices = position.slices(margin_px, masks=True)
    # Taking the first frame fixes how far a live run is read, so no later id can exceed the highest one asked for now.
    first_slices = list(itertools.islice(slices, 1))
    metadata = position.metadata()
    ctc_labels = CtcLabels(metadata.highest_id)
    digits = max(3, len(str(metadata.newest_frame)))
    folder.mkdir()
    for frame_slice in itertools.chain(first_slices, slices):
        labels = ctc_labels.label(frame_slice.frame, frame_slice.rows)
        if ctc_labels.highest > MAX_LABEL:
            raise StreamtrackError(f"The challenge's format holds ids up to {MAX_LABEL:,}; this run has more. Use csv.")
        file = folder / f"mask{frame_slice.frame:0{digits}d}.tif"
        image = frame_slice.paint(labels.astype(np.uint16))
        tifffile.imwrite(file, image, photometric="minisblack", compression="zlib", compressionargs={"level": 1})
    np.savetxt(folder / "res_track.txt", ctc_labels.table(), "%d")
