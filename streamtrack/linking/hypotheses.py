"""Proposes what may have happened at the loose ends of tracklets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import cKDTree

from streamtrack.columns import Columns, Floats, Ints, ranks_within
from streamtrack.linking.motion import Motion
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.weights import Weights

ENDS_PER_START = 6
STARTS_PER_MOTHER = 5
"""Together these keep the hypotheses in proportion to the cells, however far a cell may move."""


@dataclass(frozen=True, eq=False)
class Joins(Columns):
    """Links, with or without a gap, and divisions. `end`, `first` and `second` index the window's nodes."""

    end: Ints
    first: Ints
    second: Ints
    """The other daughter, never seen earlier than the first; NONE for a link."""
    weight: Floats
    event_id: Ints
    """Of a division that stands announced; else 0."""

    @classmethod
    def of(cls, end: Ints, first: Ints, second: Ints, weight: Floats) -> Self:
        return cls(end, first, second, weight, np.zeros(len(end), np.int64))

    @classmethod
    def none(cls) -> Self:
        index = np.zeros(0, np.int64)
        return cls.of(index, index, index, np.zeros(0))

    def shifted(self, by: int) -> Self:
        second = np.maximum(self.second - by, NONE)
        return type(self)(self.end - by, self.first - by, second, self.weight, self.event_id)


def propose_links(
    nodes: Nodes,
    ends: Ints,
    starts: Ints,
    log_unseen: float,
    motion: Motion,
    weights: Weights,
    max_step: float,
) -> Joins:
    """From loose ends to the newest frame's starts. `log_unseen` is the running sum before that frame."""
    if not len(ends) or not len(starts):
        return Joins.none()
    frames = nodes.frame[starts[0]] - nodes.frame[ends]
    # An older end is set back along one more axis, so that it cannot crowd out the recent ones.
    setback = (frames - 1)[:, None] * 0.6 * motion.diameter_px
    tree = cKDTree(np.hstack([nodes.position_px.take(ends, axis=0), setback]), balanced_tree=False)
    position = nodes.position_px.take(starts, axis=0)
    ranks = np.arange(min(ENDS_PER_START, len(ends))) + 1
    near = tree.query(np.hstack([position, np.zeros((len(starts), 1))]), ranks)[1]
    squared = ((tree.data[near, :-1] - position[:, None]) ** 2).sum(axis=2)
    row, rank = np.nonzero(squared <= (max_step * motion.diameter_px) ** 2 * frames[near])
    end, start = ends[near[row, rank]], starts[row]
    weight = weights.link(nodes, end, start, motion) + (log_unseen - nodes.log_unseen[end])
    return Joins.of(end, start, np.full(len(end), NONE), weight)


def propose_divisions(
    nodes: Nodes, joins: Joins, newest: int, log_unseen: float, motion: Motion, weights: Weights
) -> Joins:
    """Pairs of links from one end, of which at least one reaches a node at index `newest` or beyond."""
    reached = np.zeros(len(nodes), bool)
    reached[joins.end[joins.first >= newest]] = True
    links = np.flatnonzero(reached[joins.end] & (joins.second == NONE))
    links = links[np.lexsort((-joins.weight[links], joins.end[links]))]
    end, start = joins.end[links], joins.first[links]
    rank = np.arange(len(links)) - end.searchsorted(end)
    better = np.where(rank < STARTS_PER_MOTHER, rank, 0)
    one = np.repeat(np.arange(len(links)), better)
    other = one - 1 - ranks_within(better)
    first, second = np.minimum(start[one], start[other]), np.maximum(start[one], start[other])
    fresh = (second >= newest) & (nodes.frame[second] - nodes.frame[first] <= 1)
    end, first, second = end[one][fresh], first[fresh], second[fresh]
    if not len(end):
        return Joins.none()
    weight = weights.division(nodes, end, first, second, motion) + (log_unseen - nodes.log_unseen[end])
    return Joins.of(end, first, second, weight)
