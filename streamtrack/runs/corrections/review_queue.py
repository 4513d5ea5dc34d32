"""The review queue: the committed decisions, ranked by the whole cell cycles that an answer is expected to put right.

    doubt = weight(kind) · (1 - confidence)^power(kind),   less at the frame's edge and for specks
    gain  = doubt · cycles at stake

One mistake of the detector leaves several doubtful decisions around it. So the worst of them stands for its neighbours,
and is ranked by the sum of their gains. The loose ends that the last edit has left come before all others.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Bools, Columns, Floats, Ints
from streamtrack.ellipses import ellipse_area, equivalent_diameter
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.overlay import MID_FIELD_ENDS, Record
from streamtrack.runs.corrections.stakes import Stakes
from streamtrack.updates import Rows

KINDS = ("division", "link", "start", "end")
DIVISION, LINK, START, END = range(4)
WEIGHT, POWER = np.array([0.8, 0.35, 0.3, 0.12]), np.array([0.65, 0.65, 0, 0])
"""A track that starts or ends in mid-field is suspect however sure the linker was."""
AT_EDGE = 0.1
SURE_LINK = 0.999
"""A link with this confidence is not asked about, unless it crosses a gap."""
WHOLE_CELL_DIAMETERS = 0.85
SIZE_POWER = 4
"""A start or an end that is smaller than a whole cell is likely debris, so its doubt falls steeply with its size."""
NEAR_FRAMES, NEAR_DIAMETERS = 1, 1.0
MOST_KEPT, MOST_RANKED, SCAN_ROWS = 50_000, 5000, 200_000
KEPT_FRAMES = 200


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
        self._rows = position.original.rows(0, 0)
        self._weighed = _Weighed(np.zeros(0, int), np.zeros(0), np.zeros((0, 2)))
        self._stored_rows = functools.lru_cache(KEPT_FRAMES)(lambda frame: position.original.rows(frame, frame + 1))
        self.count = 0
        """How many items the whole queue had when it was last asked for."""

    def first(self, most: int) -> list[Doubt]:
        """The first items of the queue as it stands now."""
        self._catch_up()
        rows, weighed, follows_edit = self._unanswered()
        if not len(rows):
            self.count = 0
            return []
        frames = rows.frame + (weighed.kind == END)
        kinds = np.array(KINDS)[weighed.kind]
        gain = weighed.doubt * self._stakes(rows, weighed)
        # A doubt that follows from the last edit stands for its neighbours, whatever their gains.
        ranked = np.lexsort((-gain, ~follows_edit))[: max(MOST_RANKED, 10 * most)]
        reach_px = NEAR_DIAMETERS * self._position.scale_px(self._frontier)
        places = np.column_stack([frames / (NEAR_FRAMES + 0.5), weighed.centre_px / reach_px])[ranked]
        is_told = np.zeros(len(ranked), bool)
        heads = []
        for place, near in enumerate(KDTree(places).query_ball_point(places, 1, np.inf)):
            if not is_told[place]:
                total_gain = gain[ranked[near]][~is_told[near]].sum()
                heads.append((not follows_edit[ranked[place]], -total_gain, ranked[place]))
                is_told[near] = True
        self.count = len(heads)
        first = [index for *_, index in sorted(heads)[:most]]
        columns = kinds, frames, rows.track_id, rows.parent_id, *weighed.centre_px.round(1).T, rows.confidence
        return list(map(Doubt._make, zip(*(column[first].tolist() for column in columns), strict=True)))

    def _stakes(self, rows: Rows, weighed: _Weighed) -> Floats:
        """The cycles that hang on each doubt."""
        is_link = weighed.kind == LINK
        records = self._position.records()
        stakes = Stakes(records, self._frontier, rows.track_id[is_link], weighed.doubt[is_link])
        return np.select(
            [weighed.kind == DIVISION, is_link],
            [stakes.of_divisions(rows.parent_id), stakes.of_links(rows.track_id)],
            stakes.of_loose_ends(rows.track_id),
        )

    def _unanswered(self) -> tuple[Rows, _Weighed, Bools]:
        """The tracker's doubts that still stand, then the loose ends of edits, and which of all the last edit left."""
        edition = self._position.journal.read()
        overlay = self._position.overlay(edition)
        rows, is_standing = overlay.follow(self._rows)
        is_open_end = overlay.heirs(self._rows.track_id) == rows.track_id
        is_standing &= np.where(self._weighed.kind == END, is_open_end, ~overlay.decided(self._rows))
        is_standing &= (self._weighed.kind != DIVISION) | (rows.parent_id > 0)  # the mother may have been deleted
        all_rows = [rows[is_standing]]
        all_weighed = [self._weighed[is_standing]]
        follows_edit = [False] * len(all_rows[0])
        first_frame = self._position.first_frame()
        for name, track in overlay.tracks.items():
            if not track:
                continue
            loose_ends = []
            if track.open_start and track.parts[0].first > first_frame:
                loose_ends.append((START, track.parts[0].first))
            if track.open_end and track.parts[-1].last < self._frontier:
                loose_ends.append((END, track.parts[-1].last))
            for kind, frame in loose_ends:
                row = overlay.rows(self._stored_rows(frame), frame, frame + 1)
                row = row[row.track_id == name]
                all_rows.append(row)
                all_weighed.append(_Weighed(np.array([kind]), WEIGHT[[kind]], row.centre_px[:, -2:]))
                follows_edit.append(name in edition.standing[-1].tracks)
        rows = Rows.concat([part for part in all_rows if len(part)] or all_rows)
        return rows, _Weighed.concat(all_weighed), np.array(follows_edit, bool)

    def _catch_up(self) -> None:
        stored = self._position.original
        metadata = stored.metadata()
        # Whether a track ends in a frame is known once the next is committed.
        stop = metadata.frontier + metadata.finished
        records = stored.records() if self._frontier + 1 < stop else []
        tracks = np.array([_told(record) for record in records], np.int64).reshape(-1, 4).T
        count = 1
        while (start := self._frontier + 1) < stop:
            rows = stored.rows(start, min(start + count, stop))
            self._frontier, count = min(start + count, stop) - 1, min(1000, SCAN_ROWS * count // (len(rows) + 1) + 1)
            follows_gap = _follow_estimates(rows, stored.rows(max(0, start - 1), start))
            new, weighed = _weigh(rows, follows_gap, tracks, metadata.shape, stored.diameter_px(start) or 0)
            self._rows = Rows.concat([self._rows, new]) if len(self._rows) else new
            self._weighed = _Weighed.concat([self._weighed, weighed])
            kept = np.sort(np.argsort(-self._weighed.doubt, kind="stable")[:MOST_KEPT])
            self._rows, self._weighed = self._rows[kept], self._weighed[kept]


def _told(record: Record) -> tuple[int, int, int, int]:
    """Its id, its first frame, the kind of doubt there or -1, and the frame in which it is lost or -1."""
    kind = {"born": DIVISION, "appeared": START}.get(record.start_reason, -1)
    lost_frame = (record.last_frame or 0) if record.end_reason in MID_FIELD_ENDS else -1
    return record.track_id, record.first_frame, kind, lost_frame


def _follow_estimates(rows: Rows, frame_before: Rows) -> Bools:
    """For each row, whether its track was only estimated in the previous frame."""
    estimates = [part[part.estimated] for part in (frame_before, rows)]
    successors = np.concatenate([((part.frame + 1) << 32) + part.track_id for part in estimates])
    return np.isin((rows.frame << 32) + rows.track_id, successors)


def _weigh(
    rows: Rows, follows_gap: Bools, tracks: Ints, shape: tuple[int, ...] | None, diameter_px: float
) -> tuple[Rows, _Weighed]:
    _, first, start_kind, lost = tracks[:, tracks[0].searchsorted(rows.track_id)]
    linked = (rows.confidence < np.where(follows_gap, 1, SURE_LINK)) & (rows.detections[:, 0] >= 0)
    kind = np.where(rows.frame == first, start_kind, np.where(linked, LINK, -1))
    centre, born = rows.centre_px[:, -2:].copy(), np.flatnonzero(kind == DIVISION)
    one, other = born[np.argsort(rows.parent_id[born], kind="stable")].reshape(-1, 2).T
    centre[one], kind[other] = (centre[one] + centre[other]) / 2, -1
    index = np.concatenate([np.flatnonzero(kind >= 0), np.flatnonzero(rows.frame == lost)])
    kind, centre = np.append(kind[kind >= 0], np.full((rows.frame == lost).sum(), END)), centre[index]
    doubt = WEIGHT[kind] * (1 - rows.confidence[index].clip(0, 1)) ** POWER[kind]
    if diameter_px:
        covariances = rows.covariance_px2[index]
        sizes = equivalent_diameter(ellipse_area(covariances), covariances.shape[-1]) / diameter_px
        is_loose_end = np.isin(kind, (START, END))
        doubt[is_loose_end] *= np.minimum(1, sizes[is_loose_end] / WHOLE_CELL_DIAMETERS) ** SIZE_POWER
    if shape:
        doubt[((centre < diameter_px) | (centre > np.array(shape[-2:]) - 1 - diameter_px)).any(axis=1)] *= AT_EDGE
    return rows[index], _Weighed(kind, doubt, centre)
