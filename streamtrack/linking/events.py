"""Announces each division as provisional, and then confirms or retracts it once."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamtrack.columns import Columns, Floats, Ints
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
    def of(cls, nodes: Nodes, divisions: Joins, confidence: Floats) -> Self:
        family = np.stack([divisions.end, divisions.first, divisions.second], axis=1)
        centre = (nodes.centre_px[divisions.first] + nodes.centre_px[divisions.second]) / 2
        return cls(divisions.event_id, nodes.frame[divisions.first], nodes.track_id[family], centre, confidence)

    def event(self, event_id: int) -> Division:
        k = self.event_id.tolist().index(event_id)
        mother, first, second = self.track_ids[k].tolist()
        centre, confidence = tuple(self.centre_px[k].tolist()), float(self.confidence[k])
        return Division(event_id, "provisional", int(self.frame[k]), mother, (first, second), centre, confidence)


def announce(
    imagined: Nodes, joins: Joins, choice: Choice, frontier: int, standing: Announcements, next_id: int
) -> tuple[list[Division], Announcements, int]:
    """This step's events, what stands announced after it, and the next unused event id.

    A division is confirmed once its mother's last frame is before `frontier`. `joins.event_id` is brought up to date.
    """
    divides = choice.joined & (joins.second != NONE)
    joins.event_id[~divides] = 0
    if not len(standing) and not divides.any():
        return [], standing, next_id
    due = imagined.frame[joins.end] < frontier
    new = np.flatnonzero(divides & (joins.event_id == 0))
    joins.event_id[new] = np.arange(next_id, next_id + len(new))
    now = Announcements.of(imagined, joins[divides], choice.join_confidence[divides])
    withdrawn = sorted(set(standing.event_id.tolist()) - set(now.event_id.tolist()))
    events = [replace(standing.event(event_id), status="retracted") for event_id in withdrawn]
    events += [now.event(event_id) for event_id in joins.event_id[new].tolist()]
    events += [replace(now.event(event_id), status="confirmed") for event_id in joins.event_id[divides & due].tolist()]
    return events, now[~due[divides]], next_id + len(new)
