"""Finds the tracker's committed decisions that may be wrong, and says how likely each is to lie at a mistake.

    division or link:  chance = weight · (1 - confidence)^power
    start or end:      chance = weight · (size / usual size)^power,   since a speck is likely debris

The weights and powers were tuned on the mistakes in simulated movies of every kind, and in one movie of HeLa cells.
`benchmarks.review_answers` measures the result on other simulated movies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from streamtrack.columns import Bools, Columns, Floats, Ints
from streamtrack.ellipses import ellipse_area, equivalent_diameter
from streamtrack.runs.corrections.overlay import Record
from streamtrack.runs.position import Position
from streamtrack.updates import Rows


class Kind(IntEnum):
    """What the tracker decided. A start or an end counts only in mid-field."""

    DIVISION = 0
    LINK = 1
    START = 2
    END = 3


WEIGHT = np.array([0.45, 0.3, 1.0, 0.15])
POWER = np.array([0.8, 0.4, 1.0, 0.75])
"""Both have one entry for each kind."""
AT_EDGE = 0.5
EDGE_DIAMETERS = 0.7
"""The chance is multiplied by AT_EDGE within this distance of the frame's edge, where cells do come and go."""
AFTER_GAP = 0.5
"""A link across a gap is right more often than its confidence says."""
OF_DEATH = 0.25
"""An end that the tracker has recognised as a death is seldom a mistake."""
SURE_LINK = 0.99
"""A link with this confidence is not asked about, unless it crosses a gap."""
MID_FIELD_ENDS = ("lost", "died", "fused")
MOST_KEPT = 50_000
"""Of the decisions of a long run, only this many of the least sure are kept."""
BATCH_ROWS = 200_000
BATCH_FRAMES = 1000


@dataclass(frozen=True, eq=False)
class Decisions(Columns):
    """One entry for each decision. It goes with a table of rows: the row that it leads to, or an end's last."""

    kind: Ints
    chance: Floats
    """That there is a mistake at it."""
    centre_px: Floats
    """(y, x). A division's is midway between the daughters."""


class DecisionScan:
    """The uncertain decisions of a stored position. Each frame is read once, so it keeps up with a growing run."""

    def __init__(self, stored: Position) -> None:
        self._stored = stored
        self.last_frame = -1
        """The last that has been read."""
        self.rows = stored.rows(0, 0)
        self.decisions = Decisions(np.zeros(0, int), np.zeros(0), np.zeros((0, 2)))

    def catch_up(self) -> None:
        """Read the frames that have been committed since the last call."""
        metadata = self._stored.metadata()
        # Whether a track ends in a frame is known once the next is committed.
        stop = metadata.frontier + 1 if metadata.finished else metadata.frontier
        if self.last_frame + 1 >= stop:
            return
        boundaries = _Boundaries.of(self._stored.records())
        batch_frames = 1
        while self.last_frame + 1 < stop:
            start = self.last_frame + 1
            self.last_frame = min(start + batch_frames, stop) - 1
            rows = self._stored.rows(start, self.last_frame + 1)
            follows_gap = _follow_estimates(rows, self._stored.rows(max(0, start - 1), start))
            self._keep(*_decisions_in(rows, follows_gap, boundaries, metadata.shape, self._stored.scale_px(start)))
            batch_frames = min(BATCH_FRAMES, BATCH_ROWS * batch_frames // (len(rows) + 1) + 1)

    def _keep(self, rows: Rows, decisions: Decisions) -> None:
        rows = Rows.concat([self.rows, rows]) if len(self.rows) else rows
        decisions = Decisions.concat([self.decisions, decisions])
        kept = np.sort(np.argsort(-decisions.chance, kind="stable")[:MOST_KEPT])
        self.rows = rows[kept]
        self.decisions = decisions[kept]


@dataclass(frozen=True, eq=False)
class _Boundaries(Columns):
    """How each stored track starts and ends, in the order of the ids."""

    track_id: Ints
    first_frame: Ints
    is_born: Bools
    appears: Bools
    lost_frame: Ints
    """The track's last frame if it ends in mid-field, and else -1."""
    dies: Bools

    @classmethod
    def of(cls, records: Sequence[Record]) -> "_Boundaries":
        """Gather the columns from a table of tracks."""
        lost_frames = [record.last_frame if record.end_reason in MID_FIELD_ENDS else -1 for record in records]
        return cls(
            track_id=np.array([record.track_id for record in records], np.int64),
            first_frame=np.array([record.first_frame for record in records], np.int64),
            is_born=np.array([record.start_reason == "born" for record in records], bool),
            appears=np.array([record.start_reason == "appeared" for record in records], bool),
            lost_frame=np.array(lost_frames, np.int64),
            dies=np.array([record.end_reason == "died" for record in records], bool),
        )


def loose_end_chance(kind: Ints, rows: Rows, diameter_px: float) -> Floats:
    """The chance of a mistake at starts or ends in mid-field, given their rows."""
    sizes_px = equivalent_diameter(ellipse_area(rows.covariance_px2), rows.covariance_px2.shape[-1])
    return np.asarray(WEIGHT[kind] * np.minimum(1, sizes_px / diameter_px) ** POWER[kind])


def _decisions_in(
    rows: Rows, follows_gap: Bools, boundaries: _Boundaries, shape: tuple[int, ...] | None, diameter_px: float
) -> tuple[Rows, Decisions]:
    """The uncertain decisions among some frames' rows, and the row of each."""
    tracks = boundaries[boundaries.track_id.searchsorted(rows.track_id)]
    is_first = rows.frame == tracks.first_frame
    is_detected = rows.detections[:, 0] >= 0
    is_unsure = rows.confidence < np.where(follows_gap, 1, SURE_LINK)
    newborns = np.flatnonzero(is_first & tracks.is_born)
    daughters, sisters = newborns[np.argsort(rows.parent_id[newborns], kind="stable")].reshape(-1, 2).T
    by_kind = {
        Kind.DIVISION: daughters,
        Kind.LINK: np.flatnonzero(~is_first & is_detected & is_unsure),
        Kind.START: np.flatnonzero(is_first & tracks.appears),
        Kind.END: np.flatnonzero(rows.frame == tracks.lost_frame),
    }
    index = np.concatenate(list(by_kind.values()))
    kind = np.repeat(list(by_kind), [len(members) for members in by_kind.values()])
    centres_px = rows.centre_px[index, -2:]
    centres_px[kind == Kind.DIVISION] = (rows.centre_px[daughters, -2:] + rows.centre_px[sisters, -2:]) / 2

    chance = WEIGHT[kind] * (1 - rows.confidence[index].clip(0, 1)) ** POWER[kind]
    is_loose_end = np.isin(kind, (Kind.START, Kind.END))
    chance[is_loose_end] = loose_end_chance(kind[is_loose_end], rows[index[is_loose_end]], diameter_px)
    chance[(kind == Kind.LINK) & follows_gap[index]] *= AFTER_GAP
    chance[(kind == Kind.END) & tracks.dies[index]] *= OF_DEATH
    if shape:
        to_edge_px = np.minimum(centres_px, np.array(shape[-2:]) - 1 - centres_px).min(axis=1)
        chance[to_edge_px < EDGE_DIAMETERS * diameter_px] *= AT_EDGE
    return rows[index], Decisions(kind, chance, centres_px)


def _follow_estimates(rows: Rows, frame_before: Rows) -> Bools:
    """For each row, whether its track was only estimated in the previous frame."""
    estimates = [table[table.estimated] for table in (frame_before, rows)]
    successors = np.concatenate([((table.frame + 1) << 32) + table.track_id for table in estimates])
    return np.isin((rows.frame << 32) + rows.track_id, successors)
