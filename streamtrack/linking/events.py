"""Announces each division as provisional, and then confirms or retracts it once."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from streamtrack.columns import Columns, Floats, Ints, where
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.problem import Choice
from streamtrack.linking.window import Joins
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
        family = np.array([joins.end[divisions], joins.first[divisions], joins.second[divisions]])
        daughters, track_ids = nodes.centre_px.take(family[1:], axis=0), nodes.track_id.take(family.T)
        centre = (daughters[0] + daughters[1]) * 0.5
        return cls(joins.event_id[divisions], nodes.frame[family[1]], track_ids, centre, confidence[divisions])

    def events(self, index: Ints, status: Literal["provisional", "confirmed", "retracted"]) -> list[Division]:
        if not len(index):
            return []
        columns = [column.take(index, axis=0).tolist() for column in vars(self).values()]
        return [
            Division(event_id, status, frame, mother, (first, second), tuple(centre), confidence)
            for event_id, frame, (mother, first, second), centre, confidence in zip(*columns, strict=True)
        ]


def announce(
    imagined: Nodes, joins: Joins, choice: Choice, frontier: int, standing: Announcements, next_id: int
) -> tuple[list[Division], Announcements, int]:
    """This step's events, what stands announced after it, and the next unused event id.

    A division is confirmed once its mother's last frame is before `frontier`. `joins.event_id` is brought up to date.
    """
    divisions = where(choice.joined & (joins.second != NONE))
    if not len(standing) and not len(divisions):
        return [], standing, next_id
    ids = joins.event_id[divisions]
    new = where(ids == 0)
    ids[new] = np.arange(next_id, next_id + len(new))
    joins.event_id[:] = 0
    joins.event_id[divisions] = ids
    now = Announcements.of(imagined, joins, divisions, choice.join_confidence)
    events = []
    if len(ids) - len(new) < len(standing):
        order, upheld = standing.event_id.argsort(), set(ids.tolist())
        events = standing.events(order[[k not in upheld for k in standing.event_id[order].tolist()]], "retracted")
    due = joins.end[divisions] < imagined.first_of(frontier)
    confirmed = now.events(where(due), "confirmed")
    return events + now.events(new, "provisional") + confirmed, now[~due] if confirmed else now, next_id + len(new)
