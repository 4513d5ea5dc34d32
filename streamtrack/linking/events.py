"""Announces each division as provisional, and then confirms or retracts it once."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from streamtrack.columns import Columns, Floats, Ints, where
from streamtrack.linking.hypotheses import Joins
from streamtrack.linking.ilp.problem import Solution
from streamtrack.linking.nodes import Nodes
from streamtrack.updates import Division


@dataclass(frozen=True, eq=False)
class Announcements(Columns):
    """Divisions as they were last described."""

    event_id: Ints
    frame: Ints
    track_ids: Ints
    """(N, 3): the mother and her daughters."""
    centre_px: Floats
    confidence: Floats

    @classmethod
    def of(cls, nodes: Nodes, joins: Joins, divisions: Ints, confidence: Floats) -> Self:
        """Describe those of the joins that `divisions` indexes."""
        first = joins.first[divisions]
        second = joins.second[divisions]
        family = np.array([joins.end[divisions], first, second]).T
        centre_px = (nodes.centres(first) + nodes.centres(second)) * 0.5
        event_id = joins.event_id[divisions]
        return cls(event_id, nodes.frame[first], nodes.track_id[family], centre_px, confidence[divisions])

    def events(self, index: Ints, status: Literal["provisional", "confirmed", "retracted"]) -> list[Division]:
        """Make events of some of the rows."""
        if not len(index):
            return []
        columns = [column.take(index, axis=0).tolist() for column in vars(self).values()]
        return [
            Division(event_id, status, frame, mother, (first, second), tuple(centre), confidence)
            for event_id, frame, (mother, first, second), centre, confidence in zip(*columns, strict=True)
        ]


def announce(
    solved: Nodes, joins: Joins, solution: Solution, frontier: int, were_open: Announcements, next_id: int
) -> tuple[list[Division], Announcements, int]:
    """Return this step's events, the divisions that are still provisional after it, and the next unused event id.

    A division is confirmed once its mother's last frame is before `frontier`. `joins.event_id` is brought up to date.
    """
    divisions = where(solution.join_is_chosen & joins.is_division)
    if not len(were_open) and not len(divisions):
        return [], were_open, next_id
    event_ids = joins.event_id[divisions]
    new = where(event_ids == 0)
    event_ids[new] = np.arange(next_id, next_id + len(new))
    joins.event_id[:] = 0
    joins.event_id[divisions] = event_ids
    chosen = Announcements.of(solved, joins, divisions, solution.join_confidence)

    events = []
    upheld_count = len(divisions) - len(new)
    if upheld_count < len(were_open):
        by_id = were_open.event_id.argsort()
        is_upheld = np.isin(were_open.event_id[by_id], event_ids)
        events += were_open.events(by_id[~is_upheld], "retracted")
    events += chosen.events(new, "provisional")
    is_due = joins.end[divisions] < solved.first_of(frontier)
    events += chosen.events(where(is_due), "confirmed")
    return events, chosen[~is_due], next_id + len(new)
