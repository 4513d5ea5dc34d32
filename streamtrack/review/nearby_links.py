"""How the cells around a question cross from the frames before it to the frames from it on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamtrack.columns import Floats
from streamtrack.ellipses import ellipse_area
from streamtrack.runs.corrections.overlay import Record
from streamtrack.updates import Rows

GAP_SIDES = 0.2
"""What a frame of a gap counts as in a distance, in sides of a square with the cell's area."""
FLOW_CELLS = 8
"""The local flow is the median step of this many cells."""


class Seen(NamedTuple):
    """A track's nearest detected row on one side of the question's frame."""

    track: int
    frame: int
    centre_px: Floats
    area_px: float


@dataclass(frozen=True, eq=False)
class Step:
    """How one cell crosses into the question's frame. A start or an end has only one side."""

    before: Seen | None
    after: Seen | None
    is_birth: bool = False

    @property
    def track(self) -> int:
        """The track to name in an edit of this step."""
        seen = self.after or self.before
        assert seen
        return seen.track


def steps_around(rows: Rows, records: Mapping[int, Record], track: int, frame: int, reach_px: float) -> list[Step]:
    """The steps of a track, and of the cells within reach of it, among the rows of the frames around `frame`.

    Places are moved along with the local flow, to where they would be in `frame`.
    """
    rows = rows[~rows.estimated | (rows.detections[:, 0] >= 0)]
    rows = rows[np.isin(rows.track_id, list(records))]
    asked = rows[rows.track_id == track]
    if not len(asked):
        return []
    centre_px = asked.centre_px[np.abs(asked.frame - frame + 0.25).argmin()]
    near_ids = rows.track_id[np.linalg.norm(rows.centre_px - centre_px, axis=1) < reach_px]
    rows = rows[np.isin(rows.track_id, near_ids)]
    before = _last_of_each_track(rows[rows.frame < frame])
    after = _last_of_each_track(rows[rows.frame >= frame][::-1])
    flow_px = _local_flow_px(before, after, centre_px)
    for side in (before, after):
        for track_id, seen in side.items():
            side[track_id] = seen._replace(centre_px=seen.centre_px + (frame - seen.frame) * flow_px)

    mothers = {record.parent_id for record in records.values()}
    steps = []
    for track_id in sorted({*before, *after}):
        record = records[track_id]
        has_ended = record.last_frame is not None and record.last_frame < frame
        if track_id in before and track_id in after:
            steps.append(Step(before[track_id], after[track_id]))
        elif track_id in before and has_ended and track_id not in mothers:
            steps.append(Step(before[track_id], None))
        elif track_id in after and record.parent_id in before and record.first_frame <= frame:
            steps.append(Step(before[record.parent_id], after[track_id], is_birth=True))
        elif track_id in after and record.first_frame >= frame and not record.parent_id:
            steps.append(Step(None, after[track_id]))
    return steps


def distance_px(first: Seen, second: Seen) -> float:
    """How far apart two rows are. Frames in which a cell would have gone unseen between them add to it."""
    unseen_frames = max(0, abs(first.frame - second.frame) - 1)
    side_px = float(first.area_px ** (1 / len(first.centre_px)))
    return math.dist(first.centre_px, second.centre_px) + GAP_SIDES * side_px * unseen_frames


def _last_of_each_track(rows: Rows) -> dict[int, Seen]:
    """For each track, the row that comes last in `rows`."""
    columns = rows.track_id.tolist(), rows.frame.tolist(), rows.centre_px, ellipse_area(rows.covariance_px2).tolist()
    return {seen.track: seen for seen in map(Seen._make, zip(*columns, strict=True))}


def _local_flow_px(before: dict[int, Seen], after: dict[int, Seen], centre_px: Floats) -> Floats:
    """The median step in one frame of the cells nearest to a place. It is zero where they are too few to tell."""
    continuing = sorted(before.keys() & after.keys(), key=lambda track: math.dist(after[track].centre_px, centre_px))
    steps_px = [
        (after[track].centre_px - before[track].centre_px) / (after[track].frame - before[track].frame)
        for track in continuing[:FLOW_CELLS]
    ]
    return np.asarray(np.median(steps_px, axis=0)) if len(steps_px) > 2 else np.zeros_like(centre_px)
