"""Reads tracked boxes in MOTChallenge's text format. Its frames and pixels count from 1."""

from pathlib import Path

import numpy as np
import pandas as pd

from streamtrack.columns import Bools, Ints
from streamtrack.ellipses import half_extents
from streamtrack.errors import StreamtrackError
from streamtrack.linking.motion import median
from streamtrack.linking.neighbours import MOST_ON_A_SPOT, piled
from streamtrack.sources.folder.seqinfo import MAX_SIDE_PX
from streamtrack.sources.tables.columns import MOT, Table
from streamtrack.sources.tables.spreadsheet import Sheet
from streamtrack.truth.cells import BOX, Cells
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.lineage import FIRST, ID, LAST, PARENT, parent_by_track, read_tracks, tracks_of
from streamtrack.units import Calibration

MAX_BYTES = 2**29
MAX_ID = 10**9


def read_mot(boxes_file: Path, lineage_file: Path, length: int | None = None) -> GroundTruth:
    """Read a file of boxes, in a movie of `length` frames if that is known.

    The lineage file may be absent. Only the parents are taken from it, since the boxes tell when each track lives.
    """
    cells = _read_boxes(boxes_file, length)
    parents = parent_by_track(read_tracks(lineage_file)) if lineage_file.is_file() else None
    tracks = tracks_of(cells, parents or {})
    _require_parents_end_first(tracks, boxes_file, lineage_file)
    unlisted_tracks = 0 if parents is None else len(set(tracks[:, ID].tolist()) - parents.keys())
    frame_count = int(cells.frame.max(initial=-1)) + 1
    return GroundTruth(boxes_file.stem, frame_count, None, cells, tracks, unlisted_tracks=unlisted_tracks)


def refuse_first(sheet: Sheet, is_faulty: Bools, complaint: str) -> None:
    """Raise an error that names the first faulty line of a table, if there is one."""
    if is_faulty.any():
        sheet.refuse(int(is_faulty.argmax()), complaint)


def _require_parents_end_first(tracks: Ints, boxes_file: Path, lineage_file: Path) -> None:
    children = tracks[tracks[:, PARENT] > 0]
    parents = tracks[tracks[:, ID].searchsorted(children[:, PARENT])]
    too_early = children[children[:, FIRST] <= parents[:, LAST]]
    if len(too_early):
        child, _, _, parent = too_early[0]
        raise StreamtrackError(
            f"{lineage_file} makes {parent} the parent of {child}, but in {boxes_file.name} it has not ended when "
            f"{child} begins. Correct either."
        )


def _read_boxes(file: Path, length: int | None) -> Cells:
    size_bytes = file.stat().st_size
    if size_bytes > MAX_BYTES:
        raise StreamtrackError(f"{file} is over {MAX_BYTES >> 20} MB, which is ten million boxes. Score it in parts.")
    if size_bytes < 1000 and not file.read_bytes().strip():
        return Cells.none()

    table = Table(file, Calibration(), MOT[:6])
    sheet = table.sheet
    if sheet.has_header and not ("label" in table and "left" in table and "frame" in table):
        raise StreamtrackError(f"{file} must have MOTChallenge's columns: frame, id, left, top, width, height.")
    frames = table.frames(length)
    ids = table.numbers("label")
    is_bad_id = (ids % 1 != 0) | (ids < 1) | (ids >= MAX_ID)
    refuse_first(sheet, is_bad_id, "has an id that is no whole number from 1. Give tracks, not detections.")
    is_repeat = pd.DataFrame({"frame": frames, "id": ids}).duplicated().to_numpy()
    refuse_first(sheet, is_repeat, "gives a track a second box in one frame. Keep one.")
    for column in ("left", "top", "width", "height"):
        if column in table:
            is_too_large = np.abs(table.numbers(column)) > MAX_SIDE_PX
            refuse_first(sheet, is_too_large, f"has a {column} of over {MAX_SIDE_PX:,} pixels. Correct it.")

    covariance_px2 = table.covariances(2, 1)
    assert covariance_px2 is not None
    centre_px = table.centres()[:, -2:]
    typical_width_px = median(2 * half_extents(covariance_px2).min(axis=1))
    piled_row = piled(np.column_stack([frames, centre_px / typical_width_px]))
    if piled_row is not None:
        sheet.refuse(piled_row, f"is one of over {MOST_ON_A_SPOT:,} boxes on one spot. Give each cell once.")
    return Cells(frames, ids.astype(np.int64), centre_px, covariance_px2, np.full(len(ids), BOX)).in_order()
