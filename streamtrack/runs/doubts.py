"""The review queue: the committed decisions that are likeliest to be wrong.

    doubt = weight(kind) · (1 - confidence)^power(kind),   a tenth of that at the frame's edge

One mistake of the detector leaves several doubtful decisions around it. So the worst of them stands for its neighbours,
and is ranked by the sum of their doubts.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Columns, Floats, Ints
from streamtrack.runs.corrected import CorrectedPosition
from streamtrack.runs.overlay import MID_FIELD_ENDS, Record
from streamtrack.updates import Rows

KINDS = ("division", "link", "start", "end")
DIVISION, LINK, START, END = range(4)
WEIGHT, POWER = np.array([1.5, 0.25, 0.3, 0.5]), np.array([0.25, 0.3, 0, 0])
"""A track that starts or ends in mid-field is suspect however sure the linker was."""
AT_EDGE = 0.1
NEAR_FRAMES, NEAR_DIAMETERS = 1, 1.0
MOST_KEPT, MOST_RANKED, SCAN_ROWS = 50_000, 5000, 200_000


class Doubt(NamedTuple):
    kind: str
    frame: int
    """Of the daughters, of the sighting that a link leads to, of a start, or the first after an end."""
    track_id: int
    parent_id: int
    y_px: float
    x_px: float
    confidence: float


@dataclass(frozen=True, eq=False)
class _Weighed(Columns):
    kind: Ints
    doubt: Floats
    centre_px: Floats
    """(y, x). A division's is midway between the daughters."""


class Doubts:
    """Each frame is read once, so it can be asked again and again while the run grows."""

    def __init__(self, position: CorrectedPosition) -> None:
        self._position, self._frontier = position, -1
        self._rows, self._weighed = (
            position.original.rows(0, 0),
            _Weighed(np.zeros(0, int), np.zeros(0), np.zeros((0, 2))),
        )

    def first(self, most: int) -> list[Doubt]:
        self._catch_up()
        if not len(self._rows):
            return []
        overlay, ends = self._position.overlay(), self._weighed.kind == END
        rows, standing = overlay.follow(self._rows)
        unsettled = np.where(ends, overlay.heirs(self._rows.track_id) > 0, ~overlay.decided(self._rows))
        standing &= (self._weighed.kind != DIVISION) | (rows.parent_id > 0)  # the mother may have been deleted
        left = np.flatnonzero(standing & unsettled)
        left = np.sort(left[np.argsort(-self._weighed.doubt[left], kind="stable")[: max(MOST_RANKED, 10 * most)]])
        rows, weighed = rows[left], self._weighed[left]
        frames = rows.frame + (weighed.kind == END)
        reach = NEAR_DIAMETERS * self._position.scale_px(self._frontier)
        places = np.column_stack([frames / (NEAR_FRAMES + 0.5), weighed.centre_px / reach])
        near, told, heads = KDTree(places).query_ball_point(places, 1, np.inf), np.zeros(len(rows), bool), []
        for k in np.argsort(-weighed.doubt, kind="stable"):
            if not told[k]:
                heads.append((-weighed.doubt[near[k]][~told[near[k]]].sum(), k))
                told[near[k]] = True
        first, kinds = [k for _, k in sorted(heads)[:most]], np.array(KINDS)[weighed.kind]
        columns = kinds, frames, rows.track_id, rows.parent_id, *weighed.centre_px.round(1).T, rows.confidence
        return list(map(Doubt._make, zip(*(column[first].tolist() for column in columns), strict=True)))

    def _catch_up(self) -> None:
        stored = self._position.original
        facts = stored.facts()
        # Whether a track ends in a frame is known once the next is committed.
        stop = facts["frontier"] + facts["finished"]
        records = stored.records() if self._frontier + 1 < stop else []
        tracks = np.array([_told(record) for record in records], np.int64).reshape(-1, 4).T
        count = 1
        while (start := self._frontier + 1) < stop:
            rows = stored.rows(start, min(start + count, stop))
            self._frontier, count = min(start + count, stop) - 1, min(1000, SCAN_ROWS * count // (len(rows) + 1) + 1)
            new, weighed = _weigh(rows, tracks, facts["shape"], stored.diameter_px(start) or 0)
            self._rows = Rows.concat([self._rows, new]) if len(self._rows) else new
            self._weighed = _Weighed.concat([self._weighed, weighed])
            kept = np.sort(np.argsort(-self._weighed.doubt, kind="stable")[:MOST_KEPT])
            self._rows, self._weighed = self._rows[kept], self._weighed[kept]


def _told(record: Record) -> tuple[int, int, int, int]:
    """Its id, its first frame, the kind of doubt there or -1, and the frame in which it is lost or -1."""
    kind = {"born": DIVISION, "appeared": START}.get(record.start_reason, -1)
    lost_frame = (record.last_frame or 0) if record.end_reason in MID_FIELD_ENDS else -1
    return record.track_id, record.first_frame, kind, lost_frame


def _weigh(rows: Rows, tracks: Ints, shape: list[int] | None, diameter_px: float) -> tuple[Rows, _Weighed]:
    _, first, start_kind, lost = tracks[:, tracks[0].searchsorted(rows.track_id)]
    linked = (rows.confidence < 1) & (rows.detections[:, 0] >= 0)
    kind = np.where(rows.frame == first, start_kind, np.where(linked, LINK, -1))
    centre, born = rows.centre_px[:, -2:].copy(), np.flatnonzero(kind == DIVISION)
    one, other = born[np.argsort(rows.parent_id[born], kind="stable")].reshape(-1, 2).T
    centre[one], kind[other] = (centre[one] + centre[other]) / 2, -1
    index = np.concatenate([np.flatnonzero(kind >= 0), np.flatnonzero(rows.frame == lost)])
    kind, centre = np.append(kind[kind >= 0], np.full((rows.frame == lost).sum(), END)), centre[index]
    doubt = WEIGHT[kind] * (1 - rows.confidence[index].clip(0, 1)) ** POWER[kind]
    if shape:
        doubt[((centre < diameter_px) | (centre > np.array(shape[-2:]) - 1 - diameter_px)).any(axis=1)] *= AT_EDGE
    return rows[index], _Weighed(kind, doubt, centre)
