"""For a doubtful decision, the few edits that would put it right if it is wrong."""

from typing import Any, NamedTuple

import numpy as np

from streamtrack.columns import Ints
from streamtrack.runs.position import Position
from streamtrack.updates import Rows

REACH_FRAMES, REACH_DIAMETERS = 6, 3.0


class Fix(NamedTuple):
    words: str
    edit: dict[str, Any]
    """As the page would send it."""
    other: int
    """The further track that it involves, or 0."""


def fixes_for(position: Position, tracks: Ints, kind: str, track: int, frame: int) -> list[Fix]:
    """`tracks` are rows of id, parent, first frame and last frame. `frame` is the doubt's."""
    stop = min(frame + REACH_FRAMES, position.facts()["frontier"] + 1)
    rows = position.rows(max(0, frame - REACH_FRAMES), stop)
    own = rows[(rows.track_id == track) & (rows.frame == frame - (kind == "end"))]
    if not len(own):
        return []
    apart = np.linalg.norm(rows.centre_px - own.centre_px, axis=1)
    order = np.argsort(apart, kind="stable")[: np.count_nonzero(apart < REACH_DIAMETERS * position.scale_px(frame))]
    rows = rows[order[(rows.track_id[order] != track) & np.isin(rows.track_id[order], tracks[:, 0])]]
    _, parent, first, last = tracks[tracks[:, 0].searchsorted(rows.track_id)].T
    daughters = np.bincount(tracks[:, 0].searchsorted(tracks[tracks[:, 1] > 0, 1]), minlength=len(tracks))
    childless = daughters[tracks[:, 0].searchsorted(rows.track_id)] == 0
    ended = _nearest(rows[(rows.frame == last) & (last < frame) & childless])
    delete = Fix("It is no cell: delete the track", {"do": "delete", "track": track}, 0)
    if kind == "division":
        mother = int(own.parent_id[0])
        sisters = tracks[tracks[:, 1] == mother, 0].tolist()
        family = Fix("These are no cells: delete them", {"do": "delete", "track": mother, "descendants": True}, 0)
        return [*(Fix(f"No division: {mother} goes on as {k}", _join(mother, k), 0) for k in sisters), family]
    if kind == "link":
        cut = Fix("These are two cells: cut here", {"do": "cut", "track": track, "frame": frame}, 0)
        before = _nearest(rows[(rows.frame == frame - 1) & (childless | (last >= frame))])
        return [
            cut,
            *(Fix(f"It comes from {k} instead", _join(k, track) | {"frame": frame}, k) for k in ended or before),
            delete,
        ]
    if kind == "start":
        mothers = _nearest(rows[(rows.frame == frame - 1) & (last >= frame)])
        return [
            *(Fix(f"It is {k}, which was lost", _join(k, track), k) for k in ended),
            *(Fix(f"It is born from {k}", {"do": "set_parent", "track": track, "parent": k}, k) for k in mothers),
            delete,
        ]
    later = _nearest(rows[(rows.frame == first) & (first >= frame) & (parent == 0)])
    return [*(Fix(f"It goes on as {k}", _join(track, k), k) for k in later), delete]


def _nearest(rows: Rows) -> list[int]:
    return [int(track) for track in rows.track_id[:1]]


def _join(track: int, later: int) -> dict[str, Any]:
    return {"do": "join", "track": track, "later": later}
