"""Reads ground truth in the layout of the CTMC data set, which is MOTChallenge's with a lineage.

seqinfo.ini           the length and size; under [streamtrack], the additions' format, `partial` and `unfinished`
img1/000001.jpg ...   the frames
gt/gt.txt             frame, id, left, top, width, height
TRA/man_track.txt     id, first frame, last frame, parent
gt/shapes.csv         an addition: the boxes that stand for an ellipse or a click

Frames and pixels count from 1. An ellipse is stored as its box and one more number, the correlation of x and y over its
pixels. So gt.txt alone says where cells are, and a change to it cannot contradict shapes.csv.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from streamtrack.columns import Array, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.footage import Footage
from streamtrack.runs.corrections.journal import Journal
from streamtrack.sources.axes import Choice
from streamtrack.sources.folder import listing, seqinfo
from streamtrack.sources.folder.seqinfo import SeqInfo, is_sequence
from streamtrack.sources.folder.sequence_listing import SequenceListing
from streamtrack.sources.folder.source import FolderSource
from streamtrack.sources.tables.spreadsheet import Sheet
from streamtrack.truth.cells import KINDS, Cells
from streamtrack.truth.completeness import unfinished_frames
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.keyframes import JOURNAL, Drawn
from streamtrack.truth.lineage import read_tracks, shift_frames
from streamtrack.truth.mot import read_mot, refuse_first

FORMAT = 1
"""The version of streamtrack's additions to the layout."""
BOXES = "gt/gt.txt"
LINEAGE = "TRA/man_track.txt"
SHAPES = "gt/shapes.csv"
SHAPE_COLUMNS = ("frame", "id", "kind", "correlation")


def read_ctmc(folder: Path) -> GroundTruth:
    """Read the sequence in this folder, which may also be one that the annotation tool made."""
    if not is_sequence(folder):
        raise StreamtrackError(f"There is no {seqinfo.NAME} in {folder}. Give a sequence's folder, such as 3T3-run01.")
    info = SeqInfo.of(folder)
    additions = info.sections.get("streamtrack", {})
    stored_format = additions.get("format", str(FORMAT))
    if stored_format != str(FORMAT):
        raise StreamtrackError(
            f"{folder} is in format {stored_format}, and this version reads format {FORMAT}. Update streamtrack."
        )
    return replace(
        _read_cells_and_tracks(folder, info.length, is_ours=bool(additions)),
        name=folder.resolve().name,
        length=info.length,
        shape=info.shape,
        frame_rate=info.frame_rate,
        picture=_picture_reader(folder, info),
        partial=additions.get("partial", "").lower() == "true",
        unfinished=_unfinished_frames(additions.get("unfinished", ""), folder, info.length),
    )


def _read_cells_and_tracks(folder: Path, length: int, is_ours: bool) -> GroundTruth:
    boxes_file = folder / BOXES
    lineage_file = folder / LINEAGE
    if not boxes_file.is_file():
        if not lineage_file.is_file():
            raise StreamtrackError(f"{folder} has no {BOXES}. Give a sequence that is annotated.")
        tracks = shift_frames(read_tracks(lineage_file), -1)
        return GroundTruth(folder.name, length, None, Cells.none(), tracks, lineage_only=True)

    truth = read_mot(boxes_file, lineage_file, length)
    # The annotation tool's two files are one edit apart if it was stopped between them, and that is no fault.
    if lineage_file.is_file() and not is_ours:
        has_cells = len(truth.cells) > 0
        has_lineage = len(read_tracks(lineage_file)) > 0
        if has_cells != has_lineage:
            raise StreamtrackError(f"Of {BOXES} and {LINEAGE} in {folder}, one is empty. Copy it again.")
    if (folder / SHAPES).is_file():
        return replace(truth, cells=_with_shapes(truth.cells, folder / SHAPES))
    return truth


def _with_shapes(cells: Cells, file: Path) -> Cells:
    """Turn the boxes that shapes.csv lists into ellipses and clicks."""
    sheet = Sheet(file, lambda names: set(SHAPE_COLUMNS) <= set(names), f"the columns {', '.join(SHAPE_COLUMNS)}")
    listed_kind = pd.Index(KINDS).get_indexer(pd.Index(sheet.text("kind")))
    correlation = sheet.numbers("correlation")
    is_valid = (listed_kind >= 0) & (np.abs(correlation) < 1)
    refuse_first(sheet, ~is_valid, f"needs a kind ({', '.join(KINDS)}) and a correlation between -1 and 1.")

    listed_cells = pd.MultiIndex.from_arrays([sheet.numbers("frame") - 1, sheet.numbers("id")])
    rows = pd.MultiIndex.from_arrays([cells.frame, cells.track_id]).get_indexer(listed_cells)
    has_box = rows >= 0
    rows = rows[has_box]

    kind = cells.kind.copy()
    kind[rows] = listed_kind[has_box]
    covariance = cells.covariance_px2.copy()
    covariance_yx = correlation[has_box] * np.sqrt(covariance[rows, 0, 0] * covariance[rows, 1, 1])
    covariance[rows, 0, 1] = covariance_yx
    covariance[rows, 1, 0] = covariance_yx
    return replace(cells, covariance_px2=covariance, kind=kind)


def _unfinished_frames(spans: str, folder: Path, length: int) -> Ints:
    """Return the frames in spans such as "1-2 5-9", and those that the annotation tool's edits leave unfinished."""
    is_listed = np.zeros(length, bool)
    for span in spans.split():
        ends = re.fullmatch(r"([1-9]\d{0,8})-(\d{1,9})", span)
        if not ends:
            raise StreamtrackError(f"{folder / seqinfo.NAME} gives {span[:40]!r} as unfinished. Give frames as 5-9.")
        is_listed[int(ends[1]) - 1 : int(ends[2])] = True
    # The journal is asked too, since an earlier version may have listed too few frames.
    edited_tracks = Journal(folder / JOURNAL, Drawn).read().tracks
    tracks = {track_id: track for track_id, track in edited_tracks.items() if track}
    return np.union1d(np.flatnonzero(is_listed), unfinished_frames(tracks))


def _picture_reader(folder: Path, info: SeqInfo) -> Callable[[int], Array | None] | None:
    """Return a function that reads a frame as `track` does, so that a model learns from what it will be shown."""
    if not (info.images.is_dir() and listing.files_in(info.images, "*", listing.SUFFIXES)):
        return None
    footage = Footage(lambda: FolderSource(SequenceListing(info.images, "*", None, []), "", Choice(), None))

    def picture(frame: int) -> Array | None:
        image = footage.image(frame)
        if image is not None and info.shape and image.shape != info.shape:
            raise StreamtrackError(
                f"Frame {frame + 1} of {folder} has shape {image.shape}, but {seqinfo.NAME} says {info.shape}. "
                "Give the images that were annotated."
            )
        return image

    return picture
