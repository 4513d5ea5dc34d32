"""Reads a position's grade from a run."""

import numpy as np

from streamtrack.runs.grading.grader import TOO_FEW_FRAMES, Grader, Quality
from streamtrack.runs.metadata import RunMetadata
from streamtrack.runs.position import Position


def quality_of(position: Position) -> Quality:
    """The grade of the tracker's own result, whatever has been corrected since.

    Version 0.2.0 and earlier stored none, so their runs are graded now, without their pictures.
    """
    metadata = position.metadata()
    if metadata.quality:
        return metadata.quality
    grader = regraded(position)
    return grader.judge() if grader.is_ready() or metadata.finished else TOO_FEW_FRAMES


def regraded(position: Position) -> Grader:
    """A grader that has taken in all that the position holds."""
    if position.file is None:
        return Grader(has_own_cells=False)
    grader = Grader(has_own_cells=RunMetadata.read(position.file.parent).has_own_cells)
    for frame_slice in Position.slices(position, start=position.first_frame()):  # without corrections
        if not frame_slice.missing:
            grader.see(frame_slice.detections)
        if frame_slice.committed:
            used = np.unique(frame_slice.rows.detections[frame_slice.rows.detections >= 0])
            grader.commit(frame_slice.rows, len(frame_slice.detections) - len(used))
    return grader
