"""The table of tracks, as the Cell Tracking Challenge's man_track.txt holds it.

It is an array with one row for each track, and four columns: its id, first frame, last frame, and parent or 0.
"""

import re
from pathlib import Path

import numpy as np

from streamtrack.columns import Ints
from streamtrack.errors import StreamtrackError
from streamtrack.truth.cells import Cells

ID, FIRST, LAST, PARENT = range(4)
MAX_BYTES = 2**26
MAX_DIGITS = 9


def read_tracks(file: Path) -> Ints:
    """Read a man_track.txt. Frames keep the numbers that they have in the file."""
    if file.stat().st_size > MAX_BYTES:
        raise StreamtrackError(f"{file} is over {MAX_BYTES >> 20} MB, which is millions of tracks. Check the file.")
    rows = []
    for line_number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
        fields = re.findall(r"[^\s,;\"]+", line)
        if not fields:
            continue
        if len(fields) != 4 or not all(field.isdecimal() and len(field) <= MAX_DIGITS for field in fields):
            raise StreamtrackError(
                f"Line {line_number} of {file} reads {line[:60]!r}. Each line must be four whole numbers in UTF-8: "
                "label, first frame, last frame and parent."
            )
        rows.append([int(field) for field in fields])

    tracks = np.array(rows, np.int64).reshape(-1, 4)
    ids_are_distinct = len(set(tracks[:, ID])) == len(tracks)
    parents_are_listed = np.isin(tracks[:, PARENT], [0, *tracks[:, ID]]).all()
    if not (ids_are_distinct and parents_are_listed):
        raise StreamtrackError(f"{file} lists a label twice, or a parent that has no line of its own. Correct it.")
    return tracks


def tracks_of(cells: Cells, parents: dict[int, int]) -> Ints:
    """Make the table of tracks for these cells, given each track's parent. A parent without cells is dropped."""
    by_track = np.lexsort((cells.frame, cells.track_id))
    frames = cells.frame[by_track]
    ids, first_row, row_count = np.unique(cells.track_id[by_track], return_index=True, return_counts=True)
    parent = np.array([parents.get(track, 0) for track in ids.tolist()], np.int64)
    parent[~np.isin(parent, ids)] = 0
    return np.column_stack([ids, frames[first_row], frames[first_row + row_count - 1], parent])


def shift_frames(tracks: Ints, offset: int) -> Ints:
    """Return the table with `offset` added to its first and last frames."""
    shifted = tracks.copy()
    shifted[:, [FIRST, LAST]] += offset
    return shifted


def born_in_division(tracks: Ints) -> Ints:
    """Return the rows of the tracks that have a sister. An only child is its parent again, after a gap."""
    parents, child_count = np.unique(tracks[:, PARENT], return_counts=True)
    mothers = parents[(child_count > 1) & (parents > 0)]
    return tracks[np.isin(tracks[:, PARENT], mothers)]


def parent_by_track(tracks: Ints) -> dict[int, int]:
    """Return the table's parents, by the id of the child."""
    return dict(tracks[:, [ID, PARENT]].tolist())
